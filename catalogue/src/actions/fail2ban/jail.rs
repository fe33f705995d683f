//! Turning jails on and off.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Check, FOLDER, JailName, UNIT, action_property, actions, client};
use crate::ActionCall;
use crate::actions::network::Prefix;
use crate::actions::prelude::*;
use crate::actions::service::systemd::{activating, activity, systemctl};
use crate::actions::sshd;
use crate::step::ReadStep;
use crate::text::word;

validated!(
    FilterName,
    "a name such as \"sshd\": letters, digits and `._-`",
    is_plain
);

fn is_plain(name: &str) -> bool {
    is_token(name, "._-", 64) && !name.starts_with('.')
}

validated!(
    LogPath,
    "an absolute path in letters, digits and `/._-*`",
    |path| { path.starts_with('/') && is_token(path, "/._-*", 1024) && !path.contains("..") }
);

/// Turn a fail2ban jail on with these limits, and start fail2ban or restart it.
///
/// It takes the place of an earlier fail2ban.jail for the same jail; what is left out is as fail2ban's own files say.
/// The `sshd` jail guards the ports that sshd is on and reads the journal, which needs the package python3-systemd.
/// It is reverted unless a person confirms it.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Jail {
    /// One that fail2ban ships, such as `sshd` or `nginx-http-auth`, or a new name with `filter` and `log`.
    jail: JailName,
    /// Ban an address after this many failures.
    max_failures: Option<Within<1, 10_000>>,
    /// How long failures are counted for.
    within_seconds: Option<Within<1, 31_536_000>>,
    /// How long a ban lasts.
    ban_seconds: Option<Within<1, 315_360_000>>,
    /// Addresses and subnets that are never banned, such as the administrators' own.
    never_ban: Option<Several<Network>>,
    /// The ports that a ban closes.
    ports: Option<Several<Port>>,
    /// The name of a filter in /etc/fail2ban/filter.d. Default: the jail's name.
    filter: Option<FilterName>,
    /// The log file to watch, below /var/log; `*` matches several.
    log: Option<LogPath>,
}

impl Change for Jail {
    const NAME: &str = "fail2ban.jail";
    const EXAMPLE: &str =
        r#"{"jail": "sshd", "max_failures": 5, "ban_seconds": 3600, "never_ban": ["10.0.0.0/8"]}"#;
    const SETTLES_WITHIN: Duration = Duration::from_secs(10);

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        plan.require(Program::Fail2banClient)?;
        // fail2ban puts a jail's name into shell commands as it is.
        if !is_plain(&self.jail) && !self.jail.is_defined(plan)? {
            return Err(Refusal::invalid(
                format!("there is no jail {}", word(&self.jail)),
                "a new jail's name has only letters, digits and `._-`",
            ));
        }
        let settings = self.settings(plan)?;
        store(plan, &self.jail, &settings)?;
        let is_running = plan
            .fact(&self.jail.running())?
            .is_some_and(|state| state == "running");
        if is_running && !self.needs_applying(plan)? {
            return Ok(());
        }
        plan.warn_of(Tag::LocksOut, "Any address that fails too often is shut out, an administrator's too unless it is in `never_ban`.");
        plan.note("If the jail runs already, reverting lifts none of its bans.");
        plan.cuts_access();
        plan.run(Run::check(client(["--test"])))?;
        // Not a reload, which leaves a jail whose way of banning has changed with none. Bans outlast a restart.
        plan.run(Run::new(systemctl("reset-failed", &format!("{UNIT}*"))).reloading())?;
        plan.run(activating("restart", UNIT).reloading())?;
        // systemd reports success before fail2ban has read its files.
        let args = [("jail".to_owned(), json!(self.jail))]
            .into_iter()
            .collect();
        plan.read(ReadStep {
            call: ActionCall {
                action: Check::NAME.into(),
                args,
            },
            rights: Rights::Root,
            is_check: true,
        });
        plan.assume(self.jail.running(), "running");
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let jail = word(&self.jail);
        if self.jail.running().observe(host)? != "running" {
            return Ok(Goal::unmet(
                format!("the jail {jail} is not running"),
                "fail2ban's journal says why",
            ));
        }
        Ok(match self.differing_argument(host)? {
            Some(argument) => Goal::unmet(
                format!(
                    "the running jail {jail} does not have the `{argument}` that was asked for"
                ),
                format!(
                    "another file in {FOLDER} overrides it; `fail2ban-client -d` shows what they come to"
                ),
            ),
            None => Goal::Met,
        })
    }
}

impl Jail {
    /// The first argument that the running jail does not follow.
    fn differing_argument(&self, host: &dyn Host) -> Result<Option<&'static str>> {
        let get = |key| host.query(&client(["get", &self.jail, key]))?.text();
        for (argument, key, wanted) in [
            (
                "max_failures",
                "maxretry",
                self.max_failures.map(Within::get),
            ),
            (
                "within_seconds",
                "findtime",
                self.within_seconds.map(Within::get),
            ),
            ("ban_seconds", "bantime", self.ban_seconds.map(Within::get)),
        ] {
            if wanted.is_some() && get(key)?.trim().parse().ok() != wanted {
                return Ok(Some(argument));
            }
        }
        if let Some(never_ban) = &self.never_ban {
            let found: BTreeSet<_> = branches(&get("ignoreip")?).map(subnet).collect();
            if found != never_ban.iter().map(|network| subnet(network)).collect() {
                return Ok(Some("never_ban"));
            }
        }
        if let Some(log) = &self.log {
            // For a pattern, fail2ban lists the files that matched.
            let start = log.split('*').next().unwrap_or_default();
            let is_wanted = |path: &str| {
                if log.contains('*') {
                    path.starts_with(start)
                } else {
                    path == start
                }
            };
            if !branches(&get("logpath")?).any(is_wanted) {
                return Ok(Some("log"));
            }
        }
        Ok((!self.closes_its_ports(host)?).then_some("ports"))
    }

    /// Ports are a property of the jail's actions, and one that sends mail has none.
    fn closes_its_ports(&self, host: &dyn Host) -> Result<bool> {
        let Some(ports) = &self.ports else {
            return Ok(true);
        };
        let wanted = listed(ports.iter().map(|port| port.get()));
        let mut found = Vec::new();
        for action in actions(host, &self.jail)? {
            found.extend(action_property(host, &self.jail, &action, "port")?);
        }
        Ok(found.is_empty() || found.contains(&wanted))
    }

    fn settings(&self, plan: &mut Draft) -> Result<Vec<(&'static str, String)>> {
        // fail2ban reads it as root, and fail2ban.status would give away what a filter finds in it.
        if let Some(log) = self
            .log
            .as_ref()
            .filter(|log| !own::is_within(log, "/var/log"))
        {
            return Err(Refusal::invalid(
                format!("{log} is not below /var/log"),
                "to watch another file, write the jail with file.write",
            ));
        }
        let guards_sshd = self.filter.as_deref().unwrap_or(&self.jail) == "sshd";
        let ports = match &self.ports {
            Some(ports) => Some(ports.iter().map(|port| port.get()).collect()),
            None if guards_sshd => Some(sshd::ports(plan)?),
            None => None,
        };
        // Debian 12 expects /var/log/auth.log and iptables, and installs neither.
        let backend = if self.log.is_some() {
            Some("auto")
        } else {
            guards_sshd.then_some("systemd")
        };
        let only_nftables = plan.host().has(Program::Nft) && !has_iptables(plan.host());
        let never_ban = self
            .never_ban
            .as_ref()
            .map(|list| list.iter().map(Network::canonical).collect::<Vec<_>>());
        let settings = [
            ("enabled", Some("true".to_owned())),
            ("filter", self.filter.as_ref().map(FilterName::to_string)),
            ("backend", backend.map(str::to_owned)),
            ("logpath", self.log.as_ref().map(LogPath::to_string)),
            ("port", ports.map(listed::<Vec<_>>)),
            (
                "banaction",
                only_nftables.then(|| "nftables-multiport".into()),
            ),
            ("maxretry", self.max_failures.map(|count| count.to_string())),
            (
                "findtime",
                self.within_seconds.map(|seconds| seconds.to_string()),
            ),
            (
                "bantime",
                self.ban_seconds.map(|seconds| seconds.to_string()),
            ),
            ("ignoreip", never_ban.map(|list| list.join(" "))),
        ];
        Ok(settings
            .into_iter()
            .filter_map(|(key, value)| Some((key, value?)))
            .collect())
    }
}

fn listed<P: IntoIterator<Item = u32>>(ports: P) -> String {
    ports
        .into_iter()
        .map(|port| port.to_string())
        .collect::<Vec<_>>()
        .join(",")
}

/// The items of a list that fail2ban-client draws.
fn branches(report: &str) -> impl Iterator<Item = &str> {
    report
        .lines()
        .filter_map(|line| line.strip_prefix("|- ").or(line.strip_prefix("`- ")))
}

/// In one spelling. fail2ban also takes host names, which stay as they are.
fn subnet(text: &str) -> String {
    Prefix::parse_subnet(text).map_or(text.to_owned(), |subnet| subnet.to_string())
}

/// Writes the jail's own file, unless one that is read after it would override `settings`.
fn store(plan: &mut Draft, jail: &JailName, settings: &[(&str, String)]) -> Result<()> {
    let own = jail.file();
    for entry in plan
        .host()
        .list(&format!("{FOLDER}/jail.d"))
        .unwrap_or_default()
    {
        let path = format!("{FOLDER}/jail.d/{}", entry.name);
        if path <= own || !path.ends_with(".local") {
            continue;
        }
        let text = match plan.file(&path)? {
            Some(Node::File { .. }) => plan.text(&path)?,
            _ => String::new(),
        };
        if let Some(key) = overridden(&text, jail, settings) {
            return Err(Refusal::invalid(
                format!(
                    "{} sets `{key}` for this jail, and is read last",
                    word(&path)
                ),
                "edit it with file.replace or delete it, which may be an earlier step",
            ));
        }
    }
    let lines: String = settings
        .iter()
        .map(|(key, value)| format!("{key} = {value}\n"))
        .collect();
    plan.write_setting(&own, &format!("[{jail}]\n{lines}"))
}

/// The first of `settings` to which `text` gives another value.
fn overridden<'s>(text: &str, jail: &str, settings: &[(&'s str, String)]) -> Option<&'s str> {
    let heading = format!("[{jail}]");
    let mut is_in_jail = false;
    for line in text.lines() {
        if line.starts_with('[') {
            is_in_jail = line.starts_with(&heading);
        }
        if !is_in_jail {
            continue;
        }
        let Some((key, value)) = line.split_once(['=', ':']) else {
            continue;
        };
        let value = value.split(" ;").next().unwrap_or_default().trim();
        let setting = settings
            .iter()
            .find(|(name, _)| name.eq_ignore_ascii_case(key.trim()));
        if let Some((name, _)) = setting.filter(|(_, wanted)| !wanted.eq_ignore_ascii_case(value)) {
            return Some(name);
        }
    }
    None
}

/// Turn a fail2ban jail off, whichever file turned it on, and lift its bans.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveJail {
    /// Such as `sshd`.
    jail: JailName,
}

impl Change for RemoveJail {
    const NAME: &str = "fail2ban.remove_jail";
    const EXAMPLE: &str = Check::EXAMPLE;
    const SETTLES_WITHIN: Duration = Duration::from_secs(5);

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let jail = &self.jail;
        plan.require(Program::Fail2banClient)?;
        if !jail.is_defined(plan)? {
            return Err(Refusal::invalid(
                format!("there is no jail {jail}"),
                "fail2ban.status lists the running ones",
            ));
        }
        // Merely deleting the file would leave on a jail that the distribution turns on.
        store(plan, jail, &[("enabled", "false".into())])?;
        if plan
            .fact(&jail.running())?
            .is_some_and(|state| state == "running")
        {
            plan.run(
                Run::new(client(["reload"]))
                    .sets(activity(UNIT), "active")
                    .reloading(),
            )?;
        } else if plan.changes_anything() && plan.is_uncertain() {
            plan.run(Run::new(systemctl("try-restart", UNIT)).of_unit(UNIT))?;
        }
        if plan.changes_anything() {
            plan.warn_of(Tag::GrantsAccess, "This grants access: the addresses that it has banned are let in, and no more are banned.");
        }
        plan.assume(jail.running(), "not running");
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let jail = word(&self.jail);
        let hint = format!("another file in {FOLDER} turns it on");
        if self.jail.running().observe(host)? == "running" {
            return Ok(Goal::unmet(
                format!("the jail {jail} is still running"),
                hint,
            ));
        }
        let commands_at_start = host.query(&client(["-d"]))?.stdout;
        let start = format!("['start', '{}']", self.jail);
        let starts = commands_at_start.lines().any(|command| command == start);
        Ok(Goal::met_if(
            !starts,
            format!("fail2ban would start the jail {jail} again"),
            hint,
        ))
    }
}

fn has_iptables(host: &dyn Host) -> bool {
    ["/usr/sbin/iptables", "/usr/bin/iptables", "/sbin/iptables"]
        .iter()
        .any(|path| host.read(path, 0, 0).is_ok())
}
