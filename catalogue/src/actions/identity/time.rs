//! The time zone, and keeping the clock right.

use std::collections::HashSet;
use std::time::Duration;

use super::chrony::Chrony;
use crate::actions::drop_ins;
use crate::actions::network::installs;
use crate::actions::prelude::*;
use crate::actions::service::systemd::*;
use crate::actions::unit::files;
use crate::lines::setting;
use crate::systemd::Unit;
use crate::text::word;

const TIMESYNCD: &str = "systemd-timesyncd.service";
const SERVERS_FILE: &str = "/etc/systemd/timesyncd.conf.d/zz-servers.conf";
const DECIDE_THE_TIME: &str =
    "These servers decide this host's time, and so which certificates it takes for valid.";
const OTHER_TIME_SERVICES: [&str; 5] = [
    "chrony.service",
    "chronyd.service",
    "ntpsec.service",
    "ntpd.service",
    "openntpd.service",
];

/// Show the time, the time zone, and whether and from where the clock is synchronised.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Status {}

impl Read for Status {
    const NAME: &str = "time.status";

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let report = host.query(&Program::Timedatectl.with(["show"]))?.text()?;
        let text = |key| setting(&report, key, '=');
        let files = host
            .query(&Program::SystemdAnalyze.with(["cat-config", "systemd/timesyncd.conf"]))?
            .stdout;
        let mut servers = Vec::new();
        for (_, list) in files
            .lines()
            .filter_map(|line| line.split_once('='))
            .filter(|(key, _)| key.trim() == "NTP")
        {
            if list.trim().is_empty() {
                servers.clear();
            }
            servers.extend(list.split_whitespace());
        }
        let chrony_servers = match Chrony::of(host)? {
            // chrony may be set to answer only root.
            Some(chrony) => chrony.servers(host).ok(),
            None => None,
        };
        Ok(json!({
            "time": text("TimeUSec"),
            "zone": text("Timezone"),
            "ntp_installed": text("CanNTP") == Some("yes"),
            "ntp_running": text("NTP") == Some("yes"),
            "synchronised": text("NTPSynchronized") == Some("yes"),
            "timesyncd_servers": servers,
            "chrony_servers": chrony_servers,
        }))
    }
}

validated!(
    Zone,
    "a time zone such as \"Europe/Berlin\" or \"UTC\"",
    |zone| {
        zone.len() <= 64
            && zone.split('/').all(|name| is_token(name, "_+-", 32))
            && zone != "localtime"
    }
);

/// Set the time zone.
///
/// Timers follow at once; other running services may keep the old zone until they are restarted.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetZone {
    /// As in /usr/share/zoneinfo, such as `Europe/Berlin`.
    zone: Zone,
}

impl Change for SetZone {
    const NAME: &str = "time.set_zone";
    const EXAMPLE: &str = r#"{"zone": "Europe/Berlin"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        const LINK: &str = "/etc/localtime";
        let target = format!("/usr/share/zoneinfo/{}", self.zone);
        match plan.host().read(&target, 0, 4) {
            Ok(magic) if magic == b"TZif" => {}
            Err(_) if plan.is_uncertain() => {
                plan.run(Run::check(Program::Test.with(["-f", &target])))?
            }
            _ => {
                return Err(Refusal::invalid(
                    format!("this host knows no time zone {}", self.zone),
                    "find the name, with its capitals, with file.list of /usr/share/zoneinfo, from the package tzdata",
                ));
            }
        }
        if !matches!(plan.file(LINK)?, Some(Node::Link { target: old, .. }) if old.trim_start_matches("..") == target)
        {
            let owner = plan.inspector().default_owner().clone();
            plan.edit(LINK, Edit::Become(Node::link(target, owner)))?;
        }
        // Debian's older tools and Java read the name from here.
        if matches!(plan.file("/etc/timezone")?, Some(Node::File { .. }))
            && plan.text("/etc/timezone")?.trim() != &*self.zone
        {
            plan.write_setting("/etc/timezone", &format!("{}\n", self.zone))?;
        }
        if !self.needs_applying(plan)? {
            return Ok(());
        }
        // timedated reads the link only as it starts.
        plan.run(Run::new(systemctl("try-restart", "systemd-timedated.service")).reloading())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let zone = host
            .query(&Program::Timedatectl.with(["show", "--value", "--property=Timezone"]))?
            .text()?;
        let cause = format!("timedatectl does not show the zone {}", self.zone);
        Ok(Goal::met_if(
            zone.trim() == &*self.zone,
            cause,
            "see time.status, and what /etc/localtime is",
        ))
    }
}

/// Turn synchronisation of the clock on or off, and choose its servers.
///
/// It configures chrony if the host uses that, and otherwise systemd-timesyncd.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SetNtp {
    /// Default: true.
    enabled: Option<bool>,
    /// Names or addresses, in the place of those set so far. Default: no change.
    servers: Option<Several<HostName>>,
}

impl Change for SetNtp {
    const NAME: &str = "time.set_ntp";
    const EXAMPLE: &str = r#"{"servers": ["ntp1.example.org", "ntp2.example.org"]}"#;
    const SETTLES_WITHIN: Duration = Duration::from_secs(5);

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let enabled = self.enabled.unwrap_or(true);
        if let Some(chrony) = chrony_in_charge(plan.host())? {
            plan.rate(Risk::Medium);
            if self.servers.is_some() {
                plan.note(DECIDE_THE_TIME);
            }
            return chrony.plan(plan, enabled, self.servers().as_deref());
        }
        if installs(plan, Program::Chronyc) {
            return Err(Refusal::invalid(
                "chrony's files are not known until it is installed",
                "set its servers in a second plan",
            ));
        }
        for other in OTHER_TIME_SERVICES {
            if plan
                .fact(&activity(other))?
                .is_some_and(|state| state == "active")
            {
                return Err(Refusal::invalid(
                    format!("{other} keeps the time on this host"),
                    "edit its servers with file.replace and use service.restart, or stop and disable it first",
                ));
            }
        }
        let found = look_up(plan, TIMESYNCD)?;
        if !found.exists && !plan.is_uncertain() {
            return if enabled || self.servers.is_some() {
                Err(Refusal::unavailable(
                    "this host has neither chrony nor systemd-timesyncd",
                    plan.hint_to_install("systemd-timesyncd"),
                ))
            } else {
                Ok(())
            };
        }
        plan.rate(Risk::Medium);
        if let Some(servers) = self.servers() {
            if let Some(file) = self.overriding_file(plan.host())
                && drop_ins::is_untouched(plan, &file)?
            {
                return Err(overridden(&file));
            }
            files::write(
                plan,
                SERVERS_FILE,
                &format!("[Time]\nNTP=\nNTP={}\n", servers.join(" ")),
            )?;
            plan.note(DECIDE_THE_TIME);
        }
        if !enabled && found.is_masked {
            return plan.run(stopping(TIMESYNCD));
        }
        if !enabled {
            let disable = at_boot(plan, TIMESYNCD, "disable", "enable")?;
            plan.run(stopping(TIMESYNCD))?;
            return plan.run(disable);
        }
        let is_running = activity(TIMESYNCD).observe(plan.host())? == "active";
        if is_container(plan.host()) && !is_running {
            plan.note("This host is a container, where systemd-timesyncd does not run: the clock is its machine's.");
            let enable = at_boot(plan, TIMESYNCD, "enable", "disable")?;
            return plan.run(enable);
        }
        let must_restart =
            plan.changes_anything() || is_running && !self.uses_servers(plan.host())?;
        keep_running(plan, TIMESYNCD, must_restart)
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        const HINT: &str = "see service.status of systemd-timesyncd";
        if let Some(chrony) = chrony_in_charge(host)? {
            return chrony.goal(host, self.enabled != Some(false), self.servers().as_deref());
        }
        if let Some(file) = self.overriding_file(host) {
            return Ok(Goal::Unmet(overridden(&file)));
        }
        let timesyncd = Unit::show(host, TIMESYNCD)?;
        let starts_at_boot = timesyncd.get("UnitFileState") == "enabled";
        let other = other_time_service(host)?;
        if self.enabled == Some(false) {
            if !timesyncd.is_stopped() || starts_at_boot {
                return Ok(Goal::unmet(
                    "systemd-timesyncd still runs, or starts at boot",
                    HINT,
                ));
            }
            let Some(other) = other else {
                return Ok(Goal::Met);
            };
            return Ok(Goal::still_granted(
                format!("{other} still keeps the time from boot on"),
                "use service.disable",
            ));
        }
        if !starts_at_boot {
            return Ok(Goal::unmet(
                "systemd-timesyncd does not start at boot",
                HINT,
            ));
        }
        if !timesyncd.is_active() && is_container(host) {
            return Ok(Goal::MetBut(
                "systemd-timesyncd does not run in a container".into(),
            ));
        }
        if !timesyncd.is_active() || !self.uses_servers(host)? {
            return Ok(Goal::unmet(
                "systemd-timesyncd is not running, or has other servers",
                HINT,
            ));
        }
        Ok(other.map_or(Goal::Met, |other| {
            Goal::MetBut(format!("{other} also starts at boot, and may displace it"))
        }))
    }
}

impl SetNtp {
    fn servers(&self) -> Option<Vec<&str>> {
        Some(
            self.servers
                .as_ref()?
                .iter()
                .map(|server| &**server)
                .collect(),
        )
    }

    /// The last file that is read after the action's own, and leaves other servers than those asked for.
    fn overriding_file(&self, host: &dyn Host) -> Option<String> {
        let wanted: HashSet<_> = self.servers()?.into_iter().map(str::to_owned).collect();
        let mut servers = wanted.clone();
        let mut last = None;
        for file in drop_ins::read(host, "systemd/timesyncd.conf.d")
            .iter()
            .filter(|file| file.follows(SERVERS_FILE))
        {
            for list in file.values("[Time]", "NTP") {
                if list.is_empty() {
                    servers = HashSet::new();
                }
                servers.extend(list.split_whitespace().map(str::to_owned));
                last = Some(file.path.clone());
            }
        }
        if servers == wanted { None } else { last }
    }

    /// Asks the running service.
    fn uses_servers(&self, host: &dyn Host) -> Result<bool> {
        let Some(servers) = self.servers() else {
            return Ok(true);
        };
        let show =
            Program::Timedatectl.with(["show-timesync", "--value", "--property=SystemNTPServers"]);
        let in_use = host.query(&show)?.text()?;
        Ok(in_use.split_whitespace().collect::<HashSet<_>>() == servers.into_iter().collect())
    }
}

fn overridden(file: &str) -> Refusal {
    Refusal::invalid(
        format!("{} is read later, and sets other servers", word(file)),
        "change or remove its `NTP` lines in an earlier step",
    )
}

/// One that runs, or starts at boot.
fn other_time_service(host: &dyn Host) -> Result<Option<&'static str>> {
    for name in OTHER_TIME_SERVICES {
        let unit = Unit::show(host, name)?;
        if unit.is_active() || unit.get("UnitFileState") == "enabled" {
            return Ok(Some(name));
        }
    }
    Ok(None)
}

fn is_container(host: &dyn Host) -> bool {
    host.read("/run/systemd/container", 0, 0).is_ok()
}

/// None if the action is about systemd-timesyncd. With both installed and neither in use, it is about chrony.
fn chrony_in_charge(host: &dyn Host) -> Result<Option<Chrony>> {
    let timesyncd = Unit::show(host, TIMESYNCD)?;
    let uses_timesyncd = timesyncd.is_active() || timesyncd.get("UnitFileState") == "enabled";
    let chrony = Chrony::of(host)?;
    Ok(chrony.filter(|chrony| chrony.is_running() || !uses_timesyncd))
}
