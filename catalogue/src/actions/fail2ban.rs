//! Banning addresses that guess passwords.

use std::time::Duration;

use super::network::Address;
use super::prelude::*;
use super::service::systemd::{activating, activity, systemctl};
use super::sshd;
use crate::Call;
use crate::step::ReadStep;

pub const ACTIONS: Registry = &[
    Action::read::<Status>,
    Action::read::<Check>,
    Action::change::<Jail>,
    Action::change::<RemoveJail>,
    Action::change::<Ban>,
    Action::change::<Unban>,
];

const UNIT: &str = "fail2ban.service";
pub(super) const FOLDER: &str = "/etc/fail2ban";

validated!(JailName, "a name such as \"sshd\": lower-case letters, digits and `_-`", |name| {
    // Capitals would allow DEFAULT and INCLUDES, which are not jails.
    is_token(name, "_-", 64) && !name.contains(|character: char| character.is_ascii_uppercase())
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
        let drop_ins = plan.host().list(&format!("{FOLDER}/jail.d")).unwrap_or_default();
        let drop_ins = drop_ins.iter().map(|entry| format!("jail.d/{}", entry.name));
        let heading = format!("[{self}]");
        Ok(["jail.conf", "jail.local"].map(String::from).into_iter().chain(drop_ins).any(|file| {
            let path = format!("{FOLDER}/{file}");
            plan.depends_on(&path);
            plan.host().text(&path).is_ok_and(|text| text.lines().any(|line| line.starts_with(&heading)))
        }))
    }

    fn running(&self) -> Fact {
        Fact::succeeds(format!("the jail {self}"), client(["status", self]), "running", "not running")
    }
}

validated!(LogPath, "an absolute path in letters, digits and `/._-*`", |path| {
    path.starts_with('/') && is_token(path, "/._-*", 1024) && !path.contains("..")
});

/// Show fail2ban's running jails, their limits, and the addresses that they have banned.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {}

impl Read for Status {
    const NAME: &str = "fail2ban.status";
    const RIGHTS: Rights = Rights::Root;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let Some(names) = running_jails(host)? else { return Ok(json!({"running": false, "jails": []})) };
        let describe = |name: &String| {
            let report = host.query(&client(["status", name]))?.text()?;
            let count = |label| field(&report, label).parse::<u64>().ok();
            let limit = |key| Ok(host.query(&client(["get", name, key]))?.stdout.trim().parse::<i64>().ok());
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
        Ok(json!({"running": true, "jails": names.iter().map(describe).collect::<Result<Vec<_>>>()?}))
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
    filter: Option<JailName>,
    /// The log file to watch, below /var/log; `*` matches several.
    log: Option<LogPath>,
}

impl Change for Jail {
    const NAME: &str = "fail2ban.jail";
    const EXAMPLE: &str = r#"{"jail": "sshd", "max_failures": 5, "ban_seconds": 3600, "never_ban": ["10.0.0.0/8"]}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        plan.require(Program::Fail2banClient)?;
        let text = self.text(plan)?;
        plan.write_setting(&self.jail.file(), &text)?;
        if !plan.changes_anything() && plan.fact(&self.jail.running())?.is_some_and(|it| it == "running") {
            return Ok(());
        }
        plan.warn("Any address that fails too often is shut out, an administrator's too unless it is in `never_ban`.");
        plan.note("If the jail runs already, reverting lifts none of its bans.");
        plan.cuts_access();
        plan.run(Run::check(client(["--test"])))?;
        // Not a reload, which leaves a jail whose way of banning has changed with none. Bans outlast a restart.
        plan.run(Run::new(systemctl("reset-failed", &format!("{UNIT}*"))).reloading())?;
        plan.run(activating("restart", UNIT).reloading())?;
        // systemd reports success before fail2ban has read its files.
        let args = [("jail".to_owned(), json!(self.jail))].into_iter().collect();
        plan.read(ReadStep { call: Call { action: Check::NAME.into(), args }, rights: Rights::Root, is_check: true });
        plan.assume(self.jail.running(), "running");
        Ok(())
    }
}

impl Jail {
    fn text(&self, plan: &mut Draft) -> Result<String> {
        // fail2ban reads it as root, and fail2ban.status would give away what a filter finds in it.
        if let Some(log) = self.log.as_ref().filter(|log| !own::is_within(log, "/var/log")) {
            return Err(Refusal::invalid(
                format!("{log} is not below /var/log"),
                "to watch another file, write the jail with file.write",
            ));
        }
        let guards_sshd = &**self.filter.as_ref().unwrap_or(&self.jail) == "sshd";
        let ports = match &self.ports {
            Some(ports) => Some(ports.iter().map(|port| port.get()).collect()),
            None if guards_sshd => Some(sshd::ports(plan)?),
            None => None,
        };
        // Debian 12 expects /var/log/auth.log and iptables, and installs neither.
        let backend = if self.log.is_some() { Some("auto") } else { guards_sshd.then_some("systemd") };
        let only_nftables = plan.host().has(Program::Nft) && !has_iptables(plan.host());
        let never_ban = self.never_ban.as_ref().map(|list| list.iter().map(Network::canonical).collect::<Vec<_>>());
        let settings = [
            ("filter", self.filter.as_ref().map(JailName::to_string)),
            ("backend", backend.map(str::to_owned)),
            ("logpath", self.log.as_ref().map(LogPath::to_string)),
            ("port", ports.map(|ports: Vec<u32>| ports.iter().map(u32::to_string).collect::<Vec<_>>().join(","))),
            ("banaction", only_nftables.then(|| "nftables-multiport".into())),
            ("maxretry", self.max_failures.map(|it| it.to_string())),
            ("findtime", self.within_seconds.map(|it| it.to_string())),
            ("bantime", self.ban_seconds.map(|it| it.to_string())),
            ("ignoreip", never_ban.map(|list| list.join(" "))),
        ];
        let lines = settings.into_iter().filter_map(|(key, value)| Some(format!("{key} = {}\n", value?)));
        Ok(format!("[{}]\nenabled = true\n{}", self.jail, lines.collect::<String>()))
    }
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

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let jail = &self.jail;
        plan.require(Program::Fail2banClient)?;
        if !jail.is_defined(plan)? {
            return Err(Refusal::invalid(format!("there is no jail {jail}"), "fail2ban.status lists the running ones"));
        }
        // Merely deleting the file would leave on a jail that the distribution turns on.
        plan.write_setting(&jail.file(), &format!("[{jail}]\nenabled = false\n"))?;
        if plan.fact(&jail.running())?.is_some_and(|it| it == "running") {
            plan.run(Run::new(client(["reload"])).sets(activity(UNIT), "active").reloading())?;
        } else if plan.changes_anything() && plan.is_uncertain() {
            plan.run(Run::new(systemctl("try-restart", UNIT)).of_unit(UNIT))?;
        }
        if plan.changes_anything() {
            plan.warn("This grants access: the addresses that it has banned are let in, and no more are banned.");
        }
        plan.assume(jail.running(), "not running");
        Ok(())
    }
}

/// Ban an address now, for as long as the jail's bans last.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Ban {
    /// A running jail, such as `sshd`.
    jail: JailName,
    /// One IPv4 or IPv6 address. For a subnet, or for good, use firewall.deny.
    address: Address,
}

impl Change for Ban {
    const NAME: &str = "fail2ban.ban";
    const EXAMPLE: &str = r#"{"jail": "sshd", "address": "192.0.2.7"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        set_ban(plan, &self.jail, &self.address, true)
    }
}

/// Lift a jail's ban on an address.
///
/// Undo bans it again, for the jail's full time.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Unban {
    /// The jail that fail2ban.status shows it in.
    jail: JailName,
    /// One IPv4 or IPv6 address.
    address: Address,
}

impl Change for Unban {
    const NAME: &str = "fail2ban.unban";
    const EXAMPLE: &str = Ban::EXAMPLE;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        set_ban(plan, &self.jail, &self.address, false)
    }
}

fn set_ban(plan: &mut Draft, jail: &JailName, address: &Address, banned: bool) -> Result<()> {
    plan.require(Program::Fail2banClient)?;
    if plan.lacks(&jail.running())? {
        return Err(Refusal::invalid(
            format!("the jail {jail} is not running"),
            "see fail2ban.status, or turn it on with fail2ban.jail in an earlier step",
        ));
    }
    // As fail2ban prints it.
    let address = address.ip().to_canonical().to_string();
    let label = format!("{address} in the jail {jail}");
    let fact = Fact::has_word(label, client(["get", jail, "banip"]), &address, "banned", "not banned");
    let (verb, opposite, outcome) =
        if banned { ("banip", "unbanip", "banned") } else { ("unbanip", "banip", "not banned") };
    let set = |verb| client(["set", jail, verb, &address]);
    plan.run(Run::new(set(verb)).sets(fact, outcome).undone_by(set(opposite)))?;
    weigh_ban(plan, banned);
    Ok(())
}

pub(super) fn weigh_ban(plan: &mut Draft, banned: bool) {
    if plan.changes_anything() && banned {
        plan.warn("If an administrator connects from this address, this cuts their access.");
        plan.cuts_access();
    } else if plan.changes_anything() {
        plan.warn("This grants access: whoever is at this address can try to log in again.");
    }
}

/// None if the server does not answer.
fn running_jails(host: &dyn Host) -> Result<Option<Vec<String>>> {
    let report = host.query(&client(["status"]))?;
    let names = field(&report.stdout, "Jail list:").split(',').map(str::trim).filter(|name| !name.is_empty());
    Ok(report.succeeded().then(|| names.map(str::to_owned).collect()))
}

/// What follows `label` in the tree that fail2ban-client draws.
fn field<'a>(report: &'a str, label: &str) -> &'a str {
    report.lines().find_map(|line| line.split_once(label)).map_or("", |(_, value)| value.trim())
}

fn has_iptables(host: &dyn Host) -> bool {
    ["/usr/sbin/iptables", "/usr/bin/iptables", "/sbin/iptables"].iter().any(|path| host.read(path, 0, 0).is_ok())
}

fn client<const N: usize>(args: [&str; N]) -> Command {
    Program::Fail2banClient.with(args)
}
