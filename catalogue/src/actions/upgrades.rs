//! Upgrades that the host installs by itself.

mod apt;
mod dnf;

use super::prelude::*;
use super::service::systemd::{Unit, keep_running};
use crate::package_manager::Manager;

pub const ACTIONS: Registry = &[
    Action::read::<Status>,
    Action::change::<Enable>,
    Action::change::<Disable>,
];

/// What the host's own programs say that they will do.
#[derive(Serialize)]
struct Automatic {
    enabled: bool,
    reboot: bool,
    /// apt's origins, or dnf's type of upgrade.
    sources: Vec<String>,
}

impl Automatic {
    fn of(host: &dyn Host) -> Result<Self> {
        match Manager::of(host)? {
            Manager::Apt => apt::report(host),
            Manager::Dnf => dnf::report(host),
            Manager::Pacman => Err(unsupported()),
        }
    }
}

/// Show whether unattended upgrades are on, what they install, and whether they reboot the host.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {}

impl Read for Status {
    const NAME: &str = "upgrades.status";

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        Automatic::of(host)
    }
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Scope {
    #[default]
    Security,
    All,
}

/// Turn on unattended upgrades, so that the host installs updates automatically every day.
///
/// It needs the package `unattended-upgrades`, `dnf-automatic` or `dnf5-plugin-automatic`, which an earlier step may
/// install. Packages that are held or excluded stay so.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Enable {
    /// The distribution's security updates, or all updates of every repository. Default: security.
    #[serde(default)]
    scope: Scope,
    /// Reboot when an update needs it.
    #[serde(default)]
    reboot: bool,
}

impl Change for Enable {
    const NAME: &str = "upgrades.enable";
    const EXAMPLE: &str = r#"{"scope": "security"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let timers = match Manager::of(plan.host())? {
            Manager::Apt => apt::enable(plan, self)?,
            Manager::Dnf => dnf::enable(plan, self)?,
            Manager::Pacman => return Err(unsupported()),
        };
        for timer in timers {
            keep_running(plan, timer, false)?;
        }
        if plan.changes_anything() {
            plan.warn_of(
                Tag::RunsCode,
                "Updates are then installed as root with no approval, and undo does not take those back.",
            );
            if self.reboot {
                plan.note("The host reboots by itself when an update needs it.");
            }
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let found = Automatic::of(host)?;
        let sources = match Manager::of(host)? {
            Manager::Apt => apt::origins(self.scope),
            _ => vec![dnf::upgrade_type(self.scope)],
        };
        Ok(Goal::met_if(
            found.enabled && found.reboot == self.reboot && found.sources == sources,
            "automatic upgrades are not set as was asked",
            "see upgrades.status; their package may be missing, or a later file in /etc/apt/apt.conf.d may override this",
        ))
    }
}

/// Turn off unattended upgrades, so that the host no longer installs updates automatically.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Disable {}

impl Change for Disable {
    const NAME: &str = "upgrades.disable";
    const EXAMPLE: &str = "{}";

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        match Manager::of(plan.host())? {
            Manager::Apt => apt::disable(plan)?,
            Manager::Dnf => dnf::disable(plan)?,
            Manager::Pacman => return Err(unsupported()),
        }
        if plan.changes_anything() {
            plan.rate(Risk::Medium);
            plan.note("Security updates then wait until someone installs them.");
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        Ok(Goal::met_if(
            !Automatic::of(host)?.enabled,
            "automatic upgrades are still on",
            "a later file in /etc/apt/apt.conf.d, or another timer, turns them on; see timer.list",
        ))
    }
}

fn is_active(host: &dyn Host, timer: &str) -> Result<bool> {
    Ok(Unit::show(host, timer)?.is_active())
}

fn unsupported() -> Refusal {
    Refusal::unavailable(
        "Arch Linux does not support unattended upgrades",
        "use package.upgrade",
    )
}
