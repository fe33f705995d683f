//! Environment files that only root may read.

use super::files;
use crate::actions::prelude::*;
use crate::actions::service::systemd::*;
use crate::lines;

validated!(Name, "a variable's name such as \"API_TOKEN\"", is_name);

validated!(Variable, logged: Name, "one line such as \"PORT=8080\", without `«`", |line| {
    // That character opens the mark of a secret, which would be copied to wherever it stands.
    line.split_once('=').is_some_and(|(name, _)| is_name(name)) && is_line(line, 4096) && !line.contains('«')
});

fn is_name(name: &str) -> bool {
    is_token(name, "_", 128) && !name.starts_with(|first: char| first.is_ascii_digit())
}

/// Each name with its line. systemd reads quoted values; Podman takes a value as it stands.
pub fn lines<'a>(
    plan: &mut Draft,
    variables: &'a [Variable],
    secrets: &'a [Name],
    quoting: Quoting,
) -> Result<Vec<(&'a str, String)>> {
    let quoted = quoting == Quoting::DoubleQuoted;
    let plain = variables
        .iter()
        .filter_map(|variable| variable.split_once('='))
        .map(|(name, value)| (name, quoting.escaped(value)));
    let typed = secrets
        .iter()
        .map(|name| (&**name, plan.secret(name, quoting)));
    let mut lines: Vec<(&str, String)> = Vec::new();
    for (name, value) in plain.chain(typed) {
        if lines.iter().any(|(earlier, _)| *earlier == name) {
            return Err(Refusal::invalid(
                format!("the variable {name} is given twice"),
                "give each name once",
            ));
        }
        lines.push((
            name,
            if quoted {
                format!("{name}=\"{value}\"")
            } else {
                format!("{name}={value}")
            },
        ));
    }
    Ok(lines)
}

pub fn write(plan: &mut Draft, unit: &str, content: &str) -> Result<()> {
    plan.text(&files::environment_file(unit))?;
    plan.write(
        &files::environment_file(unit),
        content,
        Access {
            mode: Some(0o600),
            user: Some("root".into()),
            group: None,
        },
    )
}

/// Set a service's environment variables, in a file that only root may read.
///
/// The file is /etc/unit-environment/UNIT.env, and a drop-in makes the service read it. Variables that are not named
/// stay as they are. The service sees the change when it is next started.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetEnvironment {
    /// The service.
    unit: UnitName,
    /// Each as `NAME=value`, without quotes. The requester knows these; for a value that it must not know, use `secrets`.
    #[serde(default)]
    variables: Vec<Variable>,
    /// Names whose values the approver types.
    #[serde(default)]
    secrets: Vec<Name>,
    /// Names to take out of the file.
    #[serde(default)]
    remove: Vec<Name>,
}

impl Change for SetEnvironment {
    const NAME: &str = "unit.set_environment";
    const EXAMPLE: &str =
        r#"{"unit": "shop", "variables": ["PORT=8080"], "secrets": ["DATABASE_PASSWORD"]}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let unit = resolve(plan, &self.unit)?;
        guard_definition(plan, &unit)?;
        if !unit.ends_with(".service") {
            return Err(Refusal::invalid(
                format!("{unit} is not a service"),
                "name the service that it starts",
            ));
        }
        if files::is_container(plan, &unit)? {
            return Err(Refusal::invalid(
                format!("{unit} runs a container, which has an environment of its own"),
                "send container.run again, with `variables` and `secrets`",
            ));
        }
        let lines = lines(plan, &self.variables, &self.secrets, Quoting::DoubleQuoted)?;
        if lines.is_empty() && self.remove.is_empty() {
            return Err(Refusal::invalid(
                "no variable is named",
                "give `variables`, `secrets` or `remove`",
            ));
        }
        if let Some(name) = self
            .remove
            .iter()
            .find(|name| lines.iter().any(|(set, _)| *set == &***name))
        {
            return Err(Refusal::invalid(
                format!("{name} is both set and removed"),
                "give each name once",
            ));
        }
        self.variables
            .iter()
            .try_for_each(|variable| files::refuse_mention_of_own(plan, variable))?;
        // Before the file is read, which would seal the step and so keep the reason from the requester.
        let variables: Vec<_> = self
            .variables
            .iter()
            .map(|variable| variable.to_string())
            .collect();
        let unit_file = plan.unit_file(&unit);
        let old_uses = unit_file.uses(&[]);
        plan.require_fixed(
            unit_file
                .uses(&variables)
                .into_iter()
                .filter(|one| !old_uses.contains(one)),
        )?;
        plan.warn_of(
            Tag::RunsCode,
            "Variables can make the service load new code, with all of its rights.",
        );
        // The drop-in comes first, so that nothing about it depends on the file that the requester cannot read.
        let path = files::environment_file(&unit);
        files::write(
            plan,
            &files::drop_in(&unit, "environment"),
            &format!("[Service]\nEnvironmentFile={path}\n"),
        )?;
        reload_if_stale(plan, &unit)?;
        let old = plan.text(&path)?;
        if self
            .secrets
            .iter()
            .any(|name| old.contains(&format!("«{name}»")))
        {
            return Err(Refusal::invalid(
                format!("{path} already holds the mark of one of these secrets"),
                "set each secret once in a plan, or take the mark out of the file",
            ));
        }
        write(plan, &unit, &merged(&old, &lines, &self.remove))
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let report = Unit::show(host, &self.unit)?;
        let unit = report.get("Id");
        let ours = files::environment_file(unit);
        let files: Vec<_> = report
            .all("EnvironmentFiles")
            .filter_map(|file| file.split(" (").next())
            .collect();
        let Some(place) = files.iter().rposition(|file| *file == ours) else {
            return Ok(Goal::unmet(
                format!("{unit} does not read {ours}"),
                "unit.show lists the drop-in that clears its files",
            ));
        };
        let sets = |file: &str, name: &str| {
            let text = host.text(file).unwrap_or_default();
            lines::statements(&text)
                .iter()
                .any(|statement| name_of(statement) == name)
        };
        let set = self
            .variables
            .iter()
            .map(|variable| name_of(variable))
            .chain(self.secrets.iter().map(|name| &**name));
        for name in set {
            if let Some(later) = files[place + 1..].iter().find(|file| sets(file, name)) {
                let cause = format!("{later} sets {name} too, and wins over {ours}");
                return Ok(Goal::unmet(cause, "change it there, with file.set_line"));
            }
        }
        for name in &self.remove {
            let is_in_unit = report
                .get("Environment")
                .split([' ', '"'])
                .any(|word| word.contains('=') && name_of(word) == &**name);
            let source = files
                .iter()
                .copied()
                .find(|file| sets(file, name))
                .or(is_in_unit.then_some("an Environment= line"));
            if let Some(source) = source {
                return Ok(Goal::still_granted(
                    format!("{source} still sets {name} for {unit}"),
                    "take it out there",
                ));
            }
        }
        Ok(Goal::Met)
    }
}

fn name_of(statement: &str) -> &str {
    statement
        .split_once('=')
        .map_or("", |(name, _)| name.trim())
}

/// `old` with each of `lines` in the place of its name's first assignment, or at the end.
pub(super) fn merged(old: &str, lines: &[(&str, String)], remove: &[Name]) -> String {
    let mut pending: Vec<_> = lines.iter().collect();
    let mut kept = Vec::new();
    for statement in lines::statements(old) {
        let name = name_of(statement);
        if let Some(index) = pending.iter().position(|(set, _)| *set == name) {
            kept.push(&*pending.remove(index).1);
        } else if !lines.iter().any(|(set, _)| *set == name)
            && !remove.iter().any(|removed| **removed == *name)
        {
            kept.extend(statement.lines());
        }
    }
    lines::joined(
        kept.into_iter()
            .chain(pending.iter().map(|(_, line)| &**line)),
        old,
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_kept_by_hand_loses_only_what_is_named() {
        let lines = [("A", "A=\"2\"".to_owned()), ("NEW", "NEW=\"3\"".to_owned())];
        let remove = [Name::try_from("GONE".to_owned()).unwrap()];
        assert_eq!(
            merged(
                "# A=0\r\n A = 1 \\\r\n 2\r\n\r\nGONE='x\r\ny'\r\nB=b\nA=again",
                &lines,
                &remove
            ),
            "# A=0\r\nA=\"2\"\r\n\r\nB=b\nNEW=\"3\"\r\n"
        );
    }
}
