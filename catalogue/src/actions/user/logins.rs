//! Who is logged in.

use super::{refuse_own, require, uid_of, uses_sysknife};
use crate::actions::prelude::*;
use crate::lines::setting;

/// List the logins that are open now: who, since when and from where.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {
    /// Only those of this login name.
    name: Option<Account>,
}

impl Read for List {
    const NAME: &str = "user.logins";

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let table = host
            .query(&Program::Loginctl.with(["list-sessions", "--no-legend"]))?
            .text()?;
        let mut logins = Vec::new();
        for id in table
            .lines()
            .filter_map(|line| line.split_whitespace().next())
        {
            // A login that has ended since it was listed gives an empty report.
            let report = host
                .query(&Program::Loginctl.with(["show-session", "--", id]))?
                .stdout;
            let text = |key| setting(&report, key, '=').filter(|value| !value.is_empty());
            let wanted = text("Name")
                .is_some_and(|name| self.name.as_deref().is_none_or(|wanted| wanted == name));
            // Since systemd 256, each user's service manager counts as a session too.
            if wanted && !text("Class").is_some_and(|class| class.starts_with("manager")) {
                logins.push(json!({
                    "name": text("Name"),
                    "since": text("Timestamp"),
                    "from": text("RemoteHost"),
                    "through": text("Service"),
                    "terminal": text("TTY"),
                    "state": text("State"),
                    "pid": text("Leader").and_then(|pid| pid.parse::<u32>().ok()),
                }));
            }
        }
        Ok(json!({"logins": logins}))
    }
}

/// End a person's logins, and kill every process that runs as them.
///
/// They can log in again unless user.lock comes first. Root and system accounts are refused.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct End {
    /// The login name.
    name: Account,
}

impl Change for End {
    const NAME: &str = "user.end_logins";
    const EXAMPLE: &str = r#"{"name": "deploy"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let name = &*self.name;
        refuse_own(plan, name)?;
        require(plan, name)?;
        let Some(uid) = uid_of(plan, name)? else {
            return Ok(());
        };
        // The second range is systemd's dynamic users, and `nobody`.
        if uid < 1000 || (61_184..=65_535).contains(&uid) {
            return Err(Refusal::invalid(
                format!("{name} is a system account, and the host's services run as such accounts"),
                "stop the service with service.stop",
            ));
        }
        let owner = format!("--uid={uid}");
        let processes = Fact::succeeds(
            format!("processes of {name}"),
            Program::Pgrep.with([&owner]),
            "some",
            "none",
        );
        // First, because pkill fails if the last process ends just before it looks.
        let kill = Run::new(Program::Pkill.with(["--signal=KILL", &owner])).sets(processes, "none");
        plan.run(kill.irreversible(format!(
            "whatever {name} is running is killed, and unsaved work is lost"
        )))?;
        // What they started through sudo has another owner, but is still in their slice.
        let slice = format!("user-{uid}.slice");
        let systemctl = |verb| Program::Systemctl.with([verb, "--", &slice]);
        let logins = Fact::succeeds(
            format!("logins of {name}"),
            systemctl("is-active"),
            "some",
            "none",
        );
        let stop = Run::new(systemctl("stop")).sets(logins, "none");
        plan.run(stop.irreversible(format!(
            "whatever was started from a login of {name} is stopped"
        )))?;

        plan.rate(Risk::Medium);
        if plan.changes_anything() && uses_sysknife(plan, name)? {
            plan.warn_of(Tag::LocksOut, format!(
                "{name} can use sysknife. If this is their request or their approval, their own agent and terminal are \
                 killed too, and the plan goes on without them."
            ));
        }
        Ok(())
    }

    fn goal(&self, _: &dyn Host) -> Result<Goal> {
        Ok(Goal::ShownBySteps)
    }
}
