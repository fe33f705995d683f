//! Kernel parameters.

mod key;
mod value;

use self::key::{Key, Parameter};
use self::value::is_numbers;
use super::drop_ins::{self, DropIn};
use super::prelude::*;
use crate::lines::single_spaced;
use crate::text::word;

pub const ACTIONS: Registry = &[Action::read::<Get>, Action::change::<Set>];

/// What a parameter reads as while it is empty.
const EMPTY: &str = "not set";

validated!(Setting, logged: Numbers, "one line of at most 256 bytes", |value| is_line(value, 256));

/// Show a kernel parameter.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Get {
    /// Dotted name, such as `vm.swappiness`.
    key: Key,
}

impl Read for Get {
    const NAME: &str = "sysctl.get";
    const EXAMPLE: &str = r#"{"key": "vm.swappiness"}"#;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        Ok(
            json!({"key": self.key, "value": single_spaced(&host.text(&self.key.parameter().path())?)}),
        )
    }
}

/// Set a kernel parameter now and at every boot.
///
/// A change below `net.` can cut access, so it is reverted unless a person confirms it. A file that sets another value
/// later in the boot is named, and is left as it is.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Set {
    /// Dotted name, such as `vm.swappiness`. An interface may be written `eth0.103` or `eth0/103`.
    key: Key,
    /// As a string, such as "10". It may be empty.
    value: Setting,
}

impl Change for Set {
    const NAME: &str = "sysctl.set";
    const EXAMPLE: &str = r#"{"key": "vm.swappiness", "value": "10"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let parameter = self.key.parameter();
        let value = single_spaced(&self.value);
        plan.require(Program::Sysctl)?;
        plan.depends_on(&parameter.path());
        let fact = Fact::output(
            parameter.to_string(),
            Program::Sysctl.with(["--values", &parameter.to_string()]),
            EMPTY,
        );
        let present = parameter.read(plan.host())?;
        let old = plan.assumed(&fact).map_or(present, |forecast| {
            if forecast == EMPTY { "" } else { forecast }.into()
        });
        if value.is_empty() && is_numbers(&old) && !parameter.is_port_list() {
            return Err(Refusal::invalid(
                format!("{parameter} cannot be empty"),
                "give a number",
            ));
        }
        let new = value::as_read_back(&parameter, &value, &old);
        if !parameter.only_tunes() {
            plan.warn_of(Tag::RunsCode, "Parameters like this one can make new code run as root, or weaken the kernel's defences.");
        }
        // Even harmless-looking ones can: forwarding stops router advertisements, and a small buffer stalls logins.
        if parameter.is_below(&["net."]) {
            plan.cuts_access();
        }

        let line = format!("{parameter} = {value}\n");
        if !is_numbers(&value) && parameter.is_private(plan.host()) {
            plan.write(
                &parameter.file(),
                &line,
                Access {
                    mode: Some(0o600),
                    ..Access::default()
                },
            )?;
        } else {
            plan.write_setting(&parameter.file(), &line)?;
        }
        if ![&value, &old]
            .iter()
            .all(|value| value.is_empty() || is_numbers(value))
        {
            keep_private(plan, &parameter, [&value, &old, &new]);
        }
        let set = |to: &str| Program::Sysctl.with(["--write".into(), format!("{parameter}={to}")]);
        plan.run(
            Run::new(set(&value))
                .sets(fact, shown(&new))
                .undone_by(set(&old)),
        )?;

        let Some((file, winning)) = last_word(plan.host(), &parameter) else {
            return Ok(());
        };
        if !drop_ins::is_untouched(plan, &file)?
            || value::as_read_back(&parameter, &winning, &new) == new
        {
            return Ok(());
        }
        let overridden = overridden(&parameter, &file);
        if !plan.changes_anything() {
            return Err(overridden);
        }
        plan.warn(format!("{overridden}."));
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let parameter = self.key.parameter();
        let present = parameter.read(host)?;
        let is_present = |value: &str| {
            value::as_read_back(&parameter, &single_spaced(value), &present) == present
        };
        if !is_present(&self.value) {
            return Ok(Goal::unmet(
                format!("the kernel has another value for {parameter}"),
                "see sysctl.get",
            ));
        }
        Ok(match last_word(host, &parameter) {
            Some((file, winning)) if !is_present(&winning) => {
                Goal::StillGranted(overridden(&parameter, &file))
            }
            _ => Goal::Met,
        })
    }
}

fn shown(value: &str) -> &str {
    if value.is_empty() { EMPTY } else { value }
}

/// Anything but a number may be a key. These are the passages in which a preview, or that of the undo, shows one.
fn keep_private(plan: &mut Draft, parameter: &Parameter, [asked, old, new]: [&str; 3]) {
    for value in [asked, old] {
        plan.keep_private(&word(&format!("{parameter}={value}")));
    }
    for [from, to] in [[old, new], [new, old]] {
        plan.keep_private(&format!("{} → {}", shown(from), shown(to)));
    }
    for value in [old, new] {
        plan.keep_private(&format!("→ {}", shown(value)));
        plan.keep_private(&format!("already {}", shown(value)));
    }
}

/// The last file to set `parameter` at boot, and its value, unless that is the action's own file.
fn last_word(host: &dyn Host, parameter: &Parameter) -> Option<(String, String)> {
    let mut files = drop_ins::read(host, "sysctl.d");
    files.retain(|file| file.follows(&parameter.file()));
    files.extend(settings_of_ufw(host));
    let value_in = |file: &DropIn| {
        let mut assignments = file.text.lines().filter_map(|line| line.split_once('='));
        // A dash says that an error is to be ignored. A pattern never overrides a parameter that is set by name.
        let (_, value) = assignments
            .rfind(|(key, _)| Parameter::of(key.trim().trim_start_matches('-')) == *parameter)?;
        Some(single_spaced(value))
    };
    files
        .iter()
        .rev()
        .find_map(|file| Some((file.path.clone(), value_in(file)?)))
}

/// ufw applies a file of its own as it starts, which is after all the others.
fn settings_of_ufw(host: &dyn Host) -> Option<DropIn> {
    const PATH: &str = "/etc/ufw/sysctl.conf";
    let is_enabled = host
        .text("/etc/ufw/ufw.conf")
        .ok()?
        .lines()
        .any(|line| line.trim() == "ENABLED=yes");
    let text = host.text(PATH).ok()?;
    is_enabled.then(|| DropIn {
        path: PATH.into(),
        text,
    })
}

fn overridden(parameter: &Parameter, file: &str) -> Refusal {
    Refusal::invalid(
        format!(
            "{} sets {parameter} to another value, and wins at the next boot",
            word(file)
        ),
        "change or remove its line there, with file.set_line or file.replace",
    )
}
