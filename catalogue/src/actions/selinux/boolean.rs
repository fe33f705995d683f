//! The switches of the policy.

use super::{listing, require_enabled};
use crate::actions::prelude::*;

validated!(
    Name,
    "the name of an SELinux boolean, such as \"httpd_can_network_connect\"",
    |name| is_token(name, "_", 128)
);

/// Turn a boolean of the SELinux policy on or off, now and at every boot.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetBoolean {
    /// Such as `httpd_can_network_connect`.
    name: Name,
    /// True turns it on.
    value: bool,
}

impl Change for SetBoolean {
    const NAME: &str = "selinux.set_boolean";
    const EXAMPLE: &str = r#"{"name": "httpd_can_network_connect", "value": true}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        require_enabled(plan)?;
        let name = &*self.name;
        let wanted = spelled(self.value);
        let at_boot = self.at_boot(plan.host())?;
        let set = |value| Program::Setsebool.with([name, value]);
        let store = |value| Program::Setsebool.with(["-P", name, value]);
        let now = plan.fact(&self.state())?.unwrap_or("off".into());

        let switch = Run::new(set(wanted)).undone_by(set(spelled(!self.value)));
        plan.run(switch.sets(self.state(), wanted))?;
        if at_boot != self.value {
            // Storing a value also puts it in force.
            let undone = Run::new(store(wanted)).undone_by(store(spelled(at_boot)));
            plan.run(undone.undo_also(Run::new(Program::Setsebool.with([name, &now]))))?;
        }
        if plan.changes_anything() {
            plan.warn_of(
                Tag::GrantsAccess,
                "This changes what SELinux lets confined programs do.",
            );
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let wanted = spelled(self.value);
        Ok(Goal::met_if(
            self.state().observe(host)? == wanted && self.at_boot(host)? == self.value,
            format!("{} is not {wanted} both now and at boot", self.name),
            "see selinux.status",
        ))
    }
}

impl SetBoolean {
    fn state(&self) -> Fact {
        Fact::has_word(
            &*self.name,
            Program::Getsebool.with([&self.name]),
            "on",
            "on",
            "off",
        )
    }

    /// Rows read `name (now , at boot) description`.
    fn at_boot(&self, host: &dyn Host) -> Result<bool> {
        let rows = listing(host, "boolean")?;
        let Some(row) = rows
            .lines()
            .find(|row| row.split(' ').next() == Some(&self.name))
        else {
            return Err(Refusal::invalid(
                format!("the policy has no boolean {}", self.name),
                "the service's manual page, such as httpd_selinux(8), lists its booleans",
            ));
        };
        match row.split([',', ')']).nth(1).map(str::trim) {
            Some("on") => Ok(true),
            Some("off") => Ok(false),
            _ => Err(Program::Semanage.unexpected_report("upgrade its package")),
        }
    }
}

fn spelled(value: bool) -> &'static str {
    if value { "on" } else { "off" }
}
