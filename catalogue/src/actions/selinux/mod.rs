//! SELinux: its booleans, and the labels of ports and paths. The worker labels the files that it makes.

mod boolean;
pub(super) mod path;
pub(super) mod port;

use super::prelude::*;
use crate::lines::setting;

pub const ACTIONS: Registry = &[
    Action::read::<Status>,
    Action::change::<boolean::SetBoolean>,
    Action::change::<port::LabelPort>,
    Action::change::<path::LabelPath>,
];

validated!(
    Type,
    "an SELinux type such as \"httpd_sys_content_t\"",
    |name| is_token(name, "_", 128)
);

/// Show whether SELinux enforces its policy, the booleans that are on, and perhaps a path's label.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {
    /// Also show this path's label, and the one that the policy has for it.
    path: Option<AbsPath>,
}

impl Read for Status {
    const NAME: &str = "selinux.status";

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let mode = mode(host);
        if mode == Mode::Disabled {
            return Ok(json!({"mode": mode}));
        }
        let booleans = host.query(&Program::Getsebool.with(["-a"]))?.text()?;
        let on: Vec<_> = booleans
            .lines()
            .filter_map(|line| line.strip_suffix(" --> on"))
            .collect();
        let mut report = json!({"mode": mode, "policy": policy(host)?, "booleans_on": on});
        if let Some(path) = &self.path {
            report["type"] = path::present_type(path).observe(host)?.into();
            report["type_in_policy"] = path::type_in_policy(path).observe(host)?.into();
        }
        Ok(report)
    }
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    Disabled,
    Permissive,
    Enforcing,
}

pub fn mode(host: &dyn Host) -> Mode {
    match host
        .text(sysknife_base::SELINUX_MODE_FILE)
        .as_deref()
        .map(str::trim)
    {
        Ok("1") => Mode::Enforcing,
        Ok(_) => Mode::Permissive,
        Err(_) => Mode::Disabled,
    }
}

/// The name of the policy in use, such as `targeted`.
fn policy(host: &dyn Host) -> Result<String> {
    let settings = host.text("/etc/selinux/config")?;
    Ok(setting(&settings, "SELINUXTYPE", '=')
        .unwrap_or("targeted")
        .into())
}

/// What semanage lists of one kind. Each listing takes it about a second.
fn listing(host: &dyn Host, kind: &str) -> Result<String> {
    host.query(&Program::Semanage.with([kind, "--list", "--noheading"]))?
        .text()
}

fn require_enabled(plan: &Draft) -> Result<()> {
    if mode(plan.host()) == Mode::Disabled {
        return Err(Refusal::unavailable(
            "SELinux is not enabled on this host",
            "leave this step out",
        ));
    }
    Ok(())
}

/// The step that gives `subject` the type `new` in semanage's local records, where it now has `old`.
fn recording(
    kind: &str,
    subject: &[String],
    old: Option<&str>,
    new: &str,
    is_in_policy: bool,
) -> Run {
    let record = |verb, label: Option<&str>| {
        Program::Semanage
            .with([kind, verb])
            .option("--type", label)
            .args(subject)
    };
    let verb = if old.is_some() || is_in_policy {
        "--modify"
    } else {
        "--add"
    };
    let undo = match old {
        Some(_) => record("--modify", old),
        None => record("--delete", None),
    };
    Run::new(record(verb, Some(new))).undone_by(undo)
}
