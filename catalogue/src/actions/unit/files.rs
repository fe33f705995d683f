//! Writing and deleting the files that make up a unit.

use super::syntax::{PlainPath, command_line, is_plain_path, line};
use crate::actions::prelude::*;
use crate::actions::service::systemd::*;
use crate::actions::user;
use crate::execution::unit_file::UnitFile;

/// A program for a service to run.
pub struct Execution<'a> {
    pub command: &'a [Line],
    pub user: &'a Option<Account>,
    pub working_folder: &'a Option<PlainPath>,
    pub environment_file: &'a Option<PlainPath>,
}

impl Execution<'_> {
    /// What `settings` writes, and a leftover drop-in could override.
    pub const KEYS: [&'static str; 4] = ["ExecStart", "User", "WorkingDirectory", "Type"];

    /// Its lines of the `[Service]` section. Tells the approver what will run, and as whom.
    pub fn settings(&self, plan: &mut Draft) -> Result<String> {
        if !is_plain_path(&self.command[0]) {
            return Err(Refusal::invalid(
                "the first item of `command` is not a program's absolute path",
                r#"give the program and each argument as separate items: ["/usr/bin/rsync", "-a", …]"#,
            ));
        }
        let paths = self
            .working_folder
            .iter()
            .chain(self.environment_file)
            .map(|path| &**path);
        for text in self.command.iter().map(|word| &**word).chain(paths) {
            refuse_mention_of_own(plan, text)?;
        }
        let user = self.user.as_deref().unwrap_or("root");
        user::refuse_own(plan, user)?;
        user::canonical_name(plan, "passwd", user)?;
        let command = command_line(self.command.iter().map(|word| &**word));
        if self.command.len() > 1 {
            plan.keep_private(&command);
        }
        plan.warn_of(
            Tag::RunsCode,
            format!("This runs new code as {user}: {command}"),
        );
        Ok([
            line("ExecStart", Some(command)),
            line("User", self.user.as_ref()),
            line("WorkingDirectory", self.working_folder.as_ref()),
            line("EnvironmentFile", self.environment_file.as_ref()),
        ]
        .concat())
    }
}

/// Refuses a setting or an argument that names one of sysknife's files, units or accounts.
pub fn refuse_mention_of_own(plan: &Draft, text: &str) -> Result<()> {
    for word in text.split([' ', '\t', '=', ':', ',', '"', '\'']) {
        let word = word.trim_start_matches(['-', '+', '!', '@', '|']);
        if word.starts_with('/') {
            plan.inspector().permit_reading(word)?;
        } else if own::is_unit(word) {
            return Err(Refusal::protected(word));
        }
    }
    Ok(())
}

/// Writes the file of a unit that is new, or is an administrator's own.
pub fn define(plan: &mut Draft, unit: &str, content: &str) -> Result<()> {
    let found = look_up(plan, unit)?;
    let path = local_path(unit);
    guard_definition(plan, unit)?;
    if found.is_masked {
        return Err(Refusal::invalid(
            format!("{unit} is masked"),
            "choose another name, or use service.unmask first",
        ));
    }
    if found.exists && found.file != path {
        return Err(Refusal::invalid(
            format!(
                "there is already a unit {} that is not defined by {path}",
                found.name
            ),
            "choose another name, or adjust that unit with unit.override or timer.reschedule",
        ));
    }
    write(plan, &path, content)
}

/// The caller says what the risk is, which it knows better than the path does.
pub fn write(plan: &mut Draft, path: &str, content: &str) -> Result<()> {
    match family_of(path) {
        // No slice can have such a name, so `user-.slice` can only mean all of them.
        Some((stem, "slice")) => plan.warn(format!("This applies to every {stem}-*.slice.")),
        Some((stem, kind)) => {
            return Err(Refusal::invalid(
                format!("systemd applies a drop-in for {stem}-.{kind} to every {stem}-*.{kind}"),
                "name one unit; to change them all, use file.write",
            ));
        }
        None => {}
    }
    // Reading it first settles that it is new, even after an install, so that later steps can build on it.
    plan.text(path)?;
    plan.write_setting(path, content)
}

/// The stem and the type of a drop-in in a folder such as `apt-.service.d`.
fn family_of(path: &str) -> Option<(&str, &str)> {
    let unit = path.rsplit_once(".d/")?.0.rsplit('/').next()?;
    unit.rsplit_once("-.")
        .filter(|(stem, kind)| !stem.is_empty() && !kind.contains('.'))
}

pub fn drop_in(unit: &str, name: &str) -> String {
    format!("{}.d/{name}.conf", local_path(unit))
}

/// Stops and disables `units`, which must be an administrator's own, and deletes all their files.
pub fn remove(plan: &mut Draft, units: &[&str]) -> Result<()> {
    let mut present = Vec::new();
    for &unit in units {
        let found = look_up(plan, unit)?;
        guard_definition(plan, unit)?;
        match plan.file(&local_path(unit))? {
            Some(Node::File { .. }) => present.push(unit),
            // Its file was deleted by hand, and it runs on.
            None | Some(Node::Absent)
                if !Unit::show(plan.host(), unit)?.is_stopped() && found.file.is_empty() =>
            {
                stop(plan, unit)?
            }
            None | Some(Node::Absent) if !found.exists || found.file == local_path(unit) => {}
            _ => {
                return Err(Refusal::invalid(
                    format!("{unit} is not defined by a file in /etc/systemd/system"),
                    "use service.disable or service.mask, or remove its package",
                ));
            }
        }
    }
    // Steps are ordered so that undo has every file back before it starts anything.
    for unit in &present {
        stop(plan, unit)?;
        plan.run(Run::new(systemctl("reset-failed", unit)).only_if(failure(unit), "failed"))?;
        if plan
            .fact(&boot_state(unit))?
            .is_some_and(|state| state == "enabled")
        {
            let disable = at_boot(plan, unit, "disable", "enable")?;
            plan.run(disable)?;
        }
    }
    for unit in &present {
        let folder = format!("{}.d", local_path(unit));
        plan.delete_if_present(&local_path(unit))?;
        if plan.inspector().is_folder(&folder) {
            plan.depends_on(&folder);
        }
        for name in plan.names_in(&folder) {
            plan.delete_if_present(&format!("{folder}/{name}"))?;
        }
        plan.delete_if_present(&folder)?;
    }
    for unit in units.iter() {
        plan.delete_if_present(&environment_file(unit))?;
    }
    reload_if_changed(plan)
}

/// The goal of [`remove`].
pub fn is_removed(host: &dyn Host, unit: &str) -> Result<Goal> {
    let report = Unit::show(host, unit)?;
    if !report.is_stopped() {
        return Ok(Goal::unmet(
            format!("{unit} is still {}", report.get("ActiveState")),
            "stop it with service.stop",
        ));
    }
    Ok(match report.get("FragmentPath") {
        "" => Goal::Met,
        file if file == local_path(unit) => Goal::unmet(
            format!("systemd still has {unit}"),
            "use service.reload_units",
        ),
        file => Goal::still_granted(
            format!("{file} defines {unit} too"),
            "use service.mask, or remove its package",
        ),
    })
}

/// Whether systemd has taken up the file at `path` for `unit`, and no later drop-in sets any of `keys` otherwise.
pub fn is_in_force(host: &dyn Host, unit: &str, path: &str, keys: &[&str]) -> Result<Goal> {
    let report = Unit::show(host, unit)?;
    let mut files = [report.get("FragmentPath").to_owned()]
        .into_iter()
        .chain(report.names("DropInPaths"));
    let is_loaded = report.get("LoadState") == "loaded" && report.get("NeedDaemonReload") != "yes";
    if !is_loaded || !files.any(|file| file == path) {
        return Ok(Goal::unmet(
            format!(
                "systemd has not taken up {path}: {unit} is {}",
                report.get("LoadState")
            ),
            "see unit.show; the unit may be masked, or a file of the same name may come first",
        ));
    }
    let mut ours = UnitFile::default();
    ours.read(&host.text(path)?);
    for later in files {
        let mut theirs = UnitFile::default();
        theirs.read(&host.text(&later).unwrap_or_default());
        if let Some(key) = keys.iter().find(|key| theirs.overrides(&ours, key)) {
            return Ok(Goal::unmet(
                format!("{later} sets {key} otherwise, and wins over {path}"),
                "delete that drop-in with unit.remove_override in an earlier step, or change it instead",
            ));
        }
    }
    Ok(Goal::Met)
}

/// The line by which Podman learns which unit runs it.
pub const CONTAINER_MARK: &str = "Environment=PODMAN_SYSTEMD_UNIT=%n";

/// Whether container.run wrote `unit`.
pub fn is_container(plan: &mut Draft, unit: &str) -> Result<bool> {
    if !unit.starts_with("container-") {
        return Ok(false);
    }
    let file = plan.file(&local_path(unit))?;
    Ok(file.is_some_and(|file| String::from_utf8_lossy(file.content()).contains(CONTAINER_MARK)))
}

/// The file that holds the variables of `unit`.
pub fn environment_file(unit: &str) -> String {
    format!("/etc/unit-environment/{unit}.env")
}
