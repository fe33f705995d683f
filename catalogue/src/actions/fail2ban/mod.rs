//! Banning addresses that guess passwords.

mod ban;
mod jail;

use std::time::Duration;

pub(super) use self::ban::weigh_ban;
use super::prelude::*;
use super::service::systemd::activity;

pub const ACTIONS: Registry = &[
    Action::read::<Status>,
    Action::read::<Check>,
    Action::change::<jail::Jail>,
    Action::change::<jail::RemoveJail>,
    Action::change::<ban::Ban>,
    Action::change::<ban::Unban>,
];

const UNIT: &str = "fail2ban.service";
pub(super) const FOLDER: &str = "/etc/fail2ban";

validated!(JailName, "the name of a jail, such as \"sshd\"", |name| {
    // These two sections of fail2ban's files are not jails.
    !["", "DEFAULT", "INCLUDES"].contains(&name)
        && is_line(name, 128)
        && name.trim() == name
        && !name.starts_with('-')
        && !name.contains(['/', '[', ']'])
});

impl JailName {
    /// fail2ban reads `jail.d/*.local` last, and the last value wins.
    fn file(&self) -> String {
        format!("{FOLDER}/jail.d/zz-sysknife-{self}.local")
    }

    fn is_defined(&self, plan: &mut Draft) -> Result<bool> {
        if plan.file(&self.file())? != Some(Node::Absent) {
            return Ok(true);
        }
        let drop_ins = plan
            .host()
            .list(&format!("{FOLDER}/jail.d"))
            .unwrap_or_default();
        let drop_ins = drop_ins
            .iter()
            .map(|entry| format!("jail.d/{}", entry.name));
        let heading = format!("[{self}]");
        Ok(["jail.conf", "jail.local"]
            .map(String::from)
            .into_iter()
            .chain(drop_ins)
            .any(|file| {
                let path = format!("{FOLDER}/{file}");
                plan.depends_on(&path);
                plan.host()
                    .text(&path)
                    .is_ok_and(|text| text.lines().any(|line| line.starts_with(&heading)))
            }))
    }

    fn running(&self) -> Fact {
        Fact::succeeds(
            format!("the jail {self}"),
            client(["status", self]),
            "running",
            "not running",
        )
    }
}

/// Show fail2ban's running jails, their limits, and the addresses that they have banned.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {}

impl Read for Status {
    const NAME: &str = "fail2ban.status";
    const RIGHTS: Rights = Rights::Root;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let Some(names) = running_jails(host)? else {
            return Ok(json!({"running": false, "jails": []}));
        };
        let describe = |name: &String| {
            let report = host.query(&client(["status", name]))?.text()?;
            let count = |label| field(&report, label).parse::<u64>().ok();
            let limit = |key| {
                Ok(host
                    .query(&client(["get", name, key]))?
                    .stdout
                    .trim()
                    .parse::<i64>()
                    .ok())
            };
            Ok(json!({
                "jail": name,
                "max_failures": limit("maxretry")?,
                "within_seconds": limit("findtime")?,
                "ban_seconds": limit("bantime")?,
                "total_failures": count("Total failed:"),
                "total_bans": count("Total banned:"),
                "banned": field(&report, "Banned IP list:").split_whitespace().collect::<Vec<_>>(),
            }))
        };
        Ok(
            json!({"running": true, "jails": names.iter().map(describe).collect::<Result<Vec<_>>>()?}),
        )
    }
}

/// Check that a fail2ban jail is running.
///
/// As a step it waits up to 30 seconds for that, and otherwise rolls the plan back.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Check {
    /// Such as `sshd`.
    jail: JailName,
}

impl Check {
    fn holds(&self, host: &dyn Host) -> Result<bool> {
        Ok(running_jails(host)?.is_some_and(|names| names.iter().any(|name| *name == *self.jail)))
    }
}

impl Read for Check {
    const NAME: &str = "fail2ban.check";
    const EXAMPLE: &str = r#"{"jail": "sshd"}"#;
    /// The argument only picks from a fixed summary.
    const RIGHTS: Rights = Rights::Root;
    const IS_CHECK: bool = true;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        Ok(json!({"jail": self.jail, "running": self.holds(host)?}))
    }

    fn run_as_step(&self, host: &dyn Host) -> Result<impl Serialize> {
        for _ in 0..60 {
            if self.holds(host)? {
                return Ok(json!({"jail": self.jail, "running": true}));
            }
            if activity(UNIT).observe(host)? != "active" {
                break;
            }
            host.pause(Duration::from_millis(500));
        }
        Err(Refusal::invalid(
            format!("the jail {} is not running", self.jail),
            "fail2ban's journal and /var/log/fail2ban.log say why; to read the journal it needs python3-systemd",
        ))
    }
}

/// None if the server does not answer.
fn running_jails(host: &dyn Host) -> Result<Option<Vec<String>>> {
    let report = host.query(&client(["status"]))?;
    let names = field(&report.stdout, "Jail list:")
        .split(", ")
        .filter(|name| !name.is_empty());
    if !report.succeeded() {
        return Ok(None);
    }
    Ok(Some(names.map(str::to_owned).collect()))
}

/// The names of a running jail's actions, which are what carries out a ban.
fn actions(host: &dyn Host, jail: &str) -> Result<Vec<String>> {
    const MAX_ACTIONS: usize = 20;
    let report = host.query(&client(["get", jail, "actions"]))?.text()?;
    let names = report
        .lines()
        .nth(1)
        .unwrap_or_default()
        .split(", ")
        .filter(|name| !name.is_empty());
    Ok(names.take(MAX_ACTIONS).map(str::to_owned).collect())
}

/// None if the action has no such property.
fn action_property(
    host: &dyn Host,
    jail: &str,
    action: &str,
    property: &str,
) -> Result<Option<String>> {
    let answer = host.query(&client(["get", jail, "action", action, property]))?;
    Ok(answer.succeeded().then(|| answer.stdout.trim().to_owned()))
}

/// What follows `label` in the tree that fail2ban-client draws.
fn field<'a>(report: &'a str, label: &str) -> &'a str {
    report
        .lines()
        .find_map(|line| line.split_once(label))
        .map_or("", |(_, value)| value.trim())
}

fn client<const N: usize>(args: [&str; N]) -> Command {
    Program::Fail2banClient.with(args)
}
