//! The SSH server.

mod config;
mod report;
mod units;

use std::time::Duration;

pub(super) use self::config::followed;
use self::config::{Config, Setting};
pub(super) use self::report::Report;
use super::prelude::*;
use super::selinux;
use super::service::systemd::activity;
use super::user;

pub const ACTIONS: Registry = &[Action::read::<Settings>, Action::change::<Configure>];

/// Show the SSH server's ports and ways to log in, as sshd itself works them out from all its files.
///
/// These are the settings outside `Match` blocks. Where a socket unit listens for sshd, `ports` are that unit's.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Settings {}

impl Read for Settings {
    const NAME: &str = "sshd.settings";
    const RIGHTS: Rights = Rights::Root;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let report = Report::global(host)?;
        let all = |keyword| report.all(keyword);
        let is_on = |keyword| report.all(keyword) == ["yes"];
        let source = |keyword| report.get(keyword);
        let socket = units::Socket::listening(host)?;
        let (ports, addresses) = match &socket {
            Some(socket) => (
                socket.ports(),
                socket.addresses.iter().map(String::as_str).collect(),
            ),
            None => (units::ports_of(all("listenaddress")), all("listenaddress")),
        };
        let service = units::service(host)?;
        Ok(json!({
            "unit": socket.as_ref().map_or(service, |socket| socket.unit),
            "running": socket.is_some() || activity(service).observe(host)? == "active",
            "ports": ports,
            "addresses": addresses,
            "root_login": match source("permitrootlogin") {
                Some("without-password" | "prohibit-password") => Some("keys_only"),
                Some("forced-commands-only") => Some("forced_commands_only"),
                other => other,
            },
            "password_login": is_on("passwordauthentication"),
            "keyboard_interactive_login": is_on("kbdinteractiveauthentication"),
            "key_login": is_on("pubkeyauthentication"),
            "allow_users": all("allowusers"),
            "allow_groups": all("allowgroups"),
            "deny_users": all("denyusers"),
            "deny_groups": all("denygroups"),
            "key_files": source("authorizedkeysfile").unwrap_or_default().split_whitespace().collect::<Vec<_>>(),
            "keys_from_a_command": source("authorizedkeyscommand").is_some(),
            "trusts_certificates": source("trustedusercakeys").is_some(),
        }))
    }
}

#[derive(Clone, Copy, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum RootLogin {
    No,
    KeysOnly,
    ForcedCommandsOnly,
    Yes,
}

/// Set the SSH server's ports and who may log in how, and restart it without ending open logins.
///
/// What is left out stays as it is. Lines in any of sshd's files that would override or add to a setting are commented
/// out; those in `Match` blocks stay, and the preview names them. Open a new port with firewall.allow in an earlier step.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Configure {
    /// All the ports to listen on, at most 8.
    ports: Option<Several<Port>>,
    /// Whether root may log in.
    root_login: Option<RootLogin>,
    /// Whether a password is enough to log in.
    password_login: Option<bool>,
    /// Whether PAM may ask questions, such as a password or a one-time code. Default: off if `password_login` is false.
    keyboard_interactive_login: Option<bool>,
    /// The only users who may log in. An empty list lifts the limit.
    allow_users: Option<Vec<Account>>,
    /// The only groups whose members may log in; with `allow_users`, both must hold. An empty list lifts the limit.
    allow_groups: Option<Vec<Account>>,
}

impl Change for Configure {
    const NAME: &str = "sshd.configure";
    const EXAMPLE: &str = r#"{"root_login": "no", "password_login": false}"#;
    const SETTLES_WITHIN: Duration = Duration::from_secs(5);

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let ports = self.ports()?;
        let settings = self.settings(ports.as_deref());
        if settings.is_empty() {
            return Err(Refusal::invalid(
                "no setting is given",
                "give at least one; sshd.settings shows them all",
            ));
        }
        plan.require(Program::Sshd)?;
        for name in self.allow_users.iter().flatten() {
            user::require(plan, name)?;
        }
        for name in self.allow_groups.iter().flatten() {
            user::canonical_name(plan, "group", name)?;
        }

        let mut config = Config::load(plan)?;
        if let Some(ports) = &ports {
            vet_ports(plan, &config, ports)?;
        }
        for setting in &settings {
            config.set(setting);
            for exception in config.exceptions(setting) {
                plan.warn(exception);
            }
        }
        config.save(plan)?;
        let is_stale = plan.is_idle()
            && units::predates_its_files(plan.host(), config.paths(), ports.as_deref())?;
        units::take_up(plan, ports.as_deref(), is_stale)?;
        if plan.changes_anything() {
            self.warn(plan);
            plan.cuts_access();
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let ports = self.ports()?;
        let report = Report::global(host)?;
        if let Some(setting) = self
            .settings(ports.as_deref())
            .iter()
            .find(|setting| !setting.is_in(&report))
        {
            let cause = format!(
                "`sshd -T` does not show {} as it was asked for",
                setting.keyword
            );
            return Ok(Goal::unmet(
                cause,
                "see sshd.settings; a file that sshd includes may set it otherwise",
            ));
        }
        units::listens(host, ports.as_deref())
    }
}

impl Configure {
    fn ports(&self) -> Result<Option<Vec<u32>>> {
        let Some(ports) = &self.ports else {
            return Ok(None);
        };
        let ports: std::collections::BTreeSet<_> = ports.iter().map(|port| port.get()).collect();
        // sshd dies at its 17th socket, and opens one for each port and address family.
        if ports.len() > 8 {
            return Err(Refusal::limit(
                format!("{} ports are more than sshd can open", ports.len()),
                "give at most 8",
            ));
        }
        Ok(Some(ports.into_iter().collect()))
    }

    fn settings(&self, ports: Option<&[u32]>) -> Vec<Setting> {
        let switch = |keyword, on: bool| Setting::one(keyword, if on { "yes" } else { "no" });
        let root = ["no", "prohibit-password", "forced-commands-only", "yes"];
        // PAM would go on asking for the password that way.
        let interactive = self
            .keyboard_interactive_login
            .or(self.password_login.filter(|on| !on));
        let settings = [
            ports.map(|ports| Setting::list("Port", ports)),
            self.root_login
                .map(|choice| Setting::one("PermitRootLogin", root[choice as usize])),
            self.password_login
                .map(|on| switch("PasswordAuthentication", on)),
            interactive.map(|on| switch("KbdInteractiveAuthentication", on)),
            self.allow_users.as_ref().map(|names| {
                Setting::list(
                    "AllowUsers",
                    &names.iter().map(user_pattern).collect::<Vec<_>>(),
                )
            }),
            self.allow_groups
                .as_ref()
                .map(|names| Setting::list("AllowGroups", names)),
        ];
        settings.into_iter().flatten().collect()
    }

    fn warn(&self, plan: &mut Draft) {
        if self.root_login == Some(RootLogin::Yes) {
            plan.warn_of(
                Tag::GrantsAccess,
                "This grants access: root can log in over SSH in any way that others can.",
            );
        }
        match self.password_login {
            Some(true) => plan.warn_of(
                Tag::GrantsAccess,
                "This grants access: anyone who knows or guesses a password can log in.",
            ),
            Some(false) => plan.warn_of(
                Tag::LocksOut,
                "Whoever has no SSH key can no longer log in.",
            ),
            None => {}
        }
        for (names, kind) in [(&self.allow_users, "users"), (&self.allow_groups, "groups")] {
            match names.as_deref() {
                Some([]) => plan.warn_of(
                    Tag::GrantsAccess,
                    format!("This grants access: logins are no longer limited to certain {kind}."),
                ),
                Some(_) => plan.warn_of(
                    Tag::LocksOut,
                    format!("Only these {kind} can log in over SSH."),
                ),
                None => {}
            }
        }
        for name in self
            .allow_users
            .iter()
            .flatten()
            .filter(|name| name.contains('@'))
        {
            plan.warn(format!("sshd cannot match an `@`, so {name} is listed with `?`, which matches any character."));
        }
    }
}

/// sshd takes what follows an `@` for the client's host, and has no way to escape one.
fn user_pattern(name: &Account) -> String {
    name.replace('@', "?")
}

/// For a setting that was just written to the file at `path`: refuses it if sshd would take another line's value.
pub(super) fn refuse_overridden(
    plan: &mut Draft,
    path: &str,
    keyword: &str,
    value: &str,
) -> Result<()> {
    if !plan.host().has(Program::Sshd) {
        return Ok(());
    }
    match Config::load(plan)?.rival_of(path, keyword, value) {
        None => Ok(()),
        Some(place) => Err(Refusal::invalid(
            format!(
                "sshd takes {keyword} from {place}, so the line in {path} would have no effect"
            ),
            "use sshd.configure, or set it in that file",
        )),
    }
}

/// Whether `sshd -T` shows `keyword` with `value`. It respells all values but `yes`, `no` and numbers.
pub(super) fn has_setting(host: &dyn Host, keyword: &str, value: &str) -> Result<Goal> {
    let value = value.trim().to_lowercase();
    let is_comparable = ["yes", "no"].contains(&&*value) || value.parse::<u32>().is_ok();
    let report = match Report::global(host) {
        Ok(report) if is_comparable => report,
        _ => return Ok(Goal::ShownBySteps),
    };
    let found = report.all(keyword);
    let cause = format!("`sshd -T` shows another value for {keyword}");
    Ok(Goal::met_if(
        found.is_empty() || found.contains(&&*value),
        cause,
        "use sshd.configure; see sshd.settings",
    ))
}

/// Where a `Match` block, which [`Report::for_user`] cannot try, names other files of keys for some logins.
pub(super) fn conditional_key_files(plan: &mut Draft) -> Result<Vec<String>> {
    Ok(Config::load(plan)?.values_by_address("authorizedkeysfile"))
}

fn vet_ports(plan: &mut Draft, config: &Config, ports: &[u32]) -> Result<()> {
    if let Some(place) = config.address_with_port() {
        return Err(Refusal::invalid(
            format!(
                "the ListenAddress at {place} has a port of its own, and sshd would keep to that"
            ),
            "take the port off that line in an earlier step",
        ));
    }
    let present = present_ports(plan, config)?;
    let mut new = ports.to_vec();
    new.retain(|port| !present.contains(port));
    for port in &new {
        plan.note(format!(
            "Every firewall on the way must let port {port} through."
        ));
        let listeners = Program::Ss.with([
            "--no-header",
            "--listening",
            "--tcp",
            "--numeric",
            &format!("sport = :{port}"),
        ]);
        if plan.host().has(Program::Ss) && !plan.host().query(&listeners)?.stdout.trim().is_empty()
        {
            plan.warn_of(
                Tag::LocksOut,
                format!("Something listens on port {port} now, and sshd cannot share it."),
            );
        }
    }
    selinux::port::open_to_sshd(plan, &new)
}

/// The ports that SSH is on when this step's turn comes.
pub(super) fn ports(plan: &mut Draft) -> Result<Vec<u32>> {
    let config = Config::load(plan)?;
    present_ports(plan, &config)
}

fn present_ports(plan: &mut Draft, config: &Config) -> Result<Vec<u32>> {
    match units::Socket::listening(plan.host())? {
        Some(socket) => socket.planned_ports(plan),
        None => Ok(config.ports()),
    }
}
