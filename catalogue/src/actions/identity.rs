//! Host name and time.

mod chrony;
mod names;
mod time;

use self::names::short;
use super::prelude::*;

pub const ACTIONS: Registry = &[
    Action::change::<SetName>,
    Action::read::<time::Status>,
    Action::change::<time::SetZone>,
    Action::change::<time::SetNtp>,
];

/// The kernel has room for no more.
const MAX_NAME_LENGTH: usize = 64;

pub(super) fn is_dns_name(name: &str) -> bool {
    name.len() <= 253
        && name
            .split('.')
            .all(|label| is_token(label, "-", 63) && !label.ends_with('-'))
        && name.parse::<std::net::IpAddr>().is_err()
}

validated!(
    Name,
    "a host name such as \"web1\" or \"web1.example.org\", of at most 64 bytes",
    |name| {
        is_dns_name(name)
            && name.len() <= MAX_NAME_LENGTH
            && !short(name).eq_ignore_ascii_case("localhost")
    }
);

/// Rename this host, now and at every boot, and keep /etc/hosts in step.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetName {
    /// Such as `web1` or `web1.example.org`.
    name: Name,
}

impl Change for SetName {
    const NAME: &str = "host.set_name";
    const EXAMPLE: &str = r#"{"name": "web1"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let name = self.name.to_lowercase();
        let fact = running_name();
        let old = plan.fact(&fact)?.unwrap_or_else(|| fact.absent().into());
        if old.len() > MAX_NAME_LENGTH {
            return Err(Program::Uname.unexpected_report("see system.info"));
        }
        let hosts = plan.text("/etc/hosts")?;
        plan.write_setting("/etc/hosts", &names::in_hosts(&hosts, &old, &name))?;
        let stored = plan.text("/etc/hostname")?;
        let renamed = names::in_hostname(&stored, &name);
        if renamed != stored {
            plan.write_setting("/etc/hostname", &renamed)?;
        }
        if old != name && plan.inspector().is_folder("/etc/cloud") {
            plan.note("cloud-init may set the name again at boot, unless its `preserve_hostname` is true.");
        }
        // Not every distribution installs `hostname`; hostnamectl, the other way, would rewrite the file.
        let set = |to: &str| {
            if plan.host().has(Program::Hostname) {
                Program::Hostname.with(["--", to])
            } else {
                Program::Sysctl.with(["--write".into(), format!("kernel.hostname={to}")])
            }
        };
        let step = Run::new(set(&name)).sets(fact, &name).undone_by(set(&old));
        plan.run(step)
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let name = self.name.to_lowercase();
        if running_name().observe(host)? != name {
            return Ok(Goal::unmet(
                format!("the kernel does not call this host {name}"),
                "see what renames it again",
            ));
        }
        let command_line = host.text("/proc/cmdline").unwrap_or_default();
        let at_boot = command_line
            .split_whitespace()
            .find_map(|option| option.strip_prefix("systemd.hostname="));
        if at_boot.is_some_and(|other| other != name) {
            return Ok(Goal::MetBut(
                "`systemd.hostname` on the kernel's command line wins at the next boot".into(),
            ));
        }
        Ok(Goal::Met)
    }
}

fn running_name() -> Fact {
    Fact::output(
        "the host name",
        Program::Uname.with(["--nodename"]),
        "localhost",
    )
}
