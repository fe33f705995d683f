//! Changes to a unit that leave its own file alone.

use super::syntax::Directive;
use super::{environment, files};
use crate::actions::prelude::*;
use crate::actions::service::systemd::*;
use crate::actions::user;
use crate::execution::unit_file::UnitFile;

validated!(
    DropInName,
    "a drop-in's name of up to 128 letters, digits and `._@+:-`",
    |name| { is_token(name, "._@+:-", 128) && !name.starts_with('.') }
);

/// Change settings of a unit with a drop-in, which survives upgrades of its package.
///
/// A drop-in of the same name is replaced. A running service sees most settings when it is next started.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Override {
    /// Such as `nginx` or `ssh.socket`.
    unit: UnitName,
    /// Lines for the section of the unit's type, such as `[Service]`. To replace a list, empty it first: `ExecStart=`.
    #[serde(default)]
    settings: Vec<Directive>,
    /// Lines for the section `[Unit]`, such as `After=postgresql.service`.
    #[serde(default)]
    unit_settings: Vec<Directive>,
    /// The drop-in's name, without `.conf`. Default: override.
    name: Option<DropInName>,
}

impl Change for Override {
    const NAME: &str = "unit.override";
    const EXAMPLE: &str =
        r#"{"unit": "nginx", "settings": ["Restart=always", "LimitNOFILE=65536"]}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let unit = resolve(plan, &self.unit)?;
        guard_definition(plan, &unit)?;
        let kind = unit.rsplit('.').next().unwrap_or_default();
        let mut letters = kind.chars();
        let Some(initial) = letters.next() else {
            return Err(Refusal::unavailable(
                format!("systemd does not say what kind of unit {} is", self.unit),
                "see service.status",
            ));
        };
        let own_section = format!("{}{}", initial.to_ascii_uppercase(), letters.as_str());
        let mut sections = Vec::new();
        for (section, lines) in [
            ("Unit", &self.unit_settings),
            (&own_section, &self.settings),
        ] {
            for line in lines.iter() {
                refuse_own(plan, line)?;
            }
            if !lines.is_empty() {
                sections.push(
                    lines
                        .iter()
                        .fold(format!("[{section}]\n"), |text, line| text + line + "\n"),
                );
            }
        }
        if sections.is_empty() {
            return Err(Refusal::invalid(
                "no setting is given",
                "give `settings`, or use unit.remove_override",
            ));
        }
        let mut drop_in = UnitFile::default();
        drop_in.read(&sections.concat());
        // systemd would drop such a word, and write it to its journal.
        if drop_in.variables().iter().any(|word| !word.contains('=')) {
            return Err(Refusal::invalid(
                "a word in `Environment=` is not of the form NAME=value",
                "put an assignment with blanks in double quotes, or use unit.set_environment",
            ));
        }
        plan.warn_of(
            Tag::RunsCode,
            "A unit's settings can make new code run as root.",
        );
        files::write(plan, &path(&unit, &self.name), &sections.join("\n"))?;
        reload_if_stale(plan, &unit)
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let unit = Unit::show(host, &self.unit)?.get("Id").to_owned();
        let path = path(&unit, &self.name);
        // systemd only warns of a line that it does not understand, and its checker then still succeeds.
        let verdict =
            host.query(&Program::SystemdAnalyze.with(["verify", "--man=no", "--", &unit]))?;
        let mut complaints = verdict
            .stderr
            .lines()
            .filter_map(|line| line.strip_prefix(&format!("{path}:")));
        if let Some(complaint) =
            complaints.find(|complaint| complaint.to_lowercase().contains("ignoring"))
        {
            let line = complaint.split(':').next().unwrap_or_default();
            let refusal = Refusal::invalid(
                format!("systemd ignores line {line} of {path}"),
                "correct the setting",
            );
            return Ok(Goal::Unmet(refusal.with_detail(complaint)));
        }
        let lines = self.unit_settings.iter().chain(&self.settings);
        let keys: Vec<_> = lines
            .filter_map(|line| Some(line.split_once('=')?.0))
            .collect();
        files::is_in_force(host, &unit, &path, &keys)
    }
}

fn refuse_own(plan: &mut Draft, line: &str) -> Result<()> {
    files::refuse_mention_of_own(plan, line)?;
    let (database, value) = match line.split_once('=') {
        Some(("User" | "SocketUser", value)) => ("passwd", value),
        Some(("Group" | "SupplementaryGroups" | "SocketGroup", value)) => ("group", value),
        _ => return Ok(()),
    };
    for given in value.split([' ', '\t', '"', '\'']) {
        let name = match given.parse::<u32>() {
            Ok(id) => user::canonical_name(plan, database, &id.to_string())?,
            Err(_) => given.to_owned(),
        };
        user::refuse_own(plan, &name)?;
    }
    Ok(())
}

fn path(unit: &str, name: &Option<DropInName>) -> String {
    files::drop_in(
        unit,
        name.as_deref().map_or("override", |name| {
            name.strip_suffix(".conf").unwrap_or(name)
        }),
    )
}

/// Delete one of a unit's drop-ins.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct RemoveOverride {
    /// Such as `nginx` or `ssh.socket`.
    unit: UnitName,
    /// The drop-in's name, without `.conf`; see unit.show. Default: override.
    name: Option<DropInName>,
}

impl Change for RemoveOverride {
    const NAME: &str = "unit.remove_override";
    const EXAMPLE: &str = r#"{"unit": "nginx"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let unit = look_up(plan, &self.unit)?.name;
        guard_definition(plan, &unit)?;
        plan.delete_if_present(&path(&unit, &self.name))?;
        reload_if_stale(plan, &unit)
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let report = Unit::show(host, &self.unit)?;
        let unit = report.get("Id");
        let path = path(unit, &self.name);
        let name = path.rsplit('/').next();
        Ok(
            match report
                .names("DropInPaths")
                .find(|other| other.rsplit('/').next() == name)
            {
                None => Goal::Met,
                Some(other) => Goal::still_granted(
                    format!("{other} still applies to {unit}"),
                    "delete it with file.delete",
                ),
            },
        )
    }
}

/// Cap the memory, processor time or number of tasks of a service, now and from then on.
///
/// No restart is needed. Limits that are not named stay as they are.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Limit {
    /// A service, or a slice such as `user-1000.slice` for all of one user's logins.
    unit: UnitName,
    /// In MiB; 0 lifts the limit.
    memory_mib: Option<Within<0, { 1 << 30 }>>,
    /// 100 is one whole core; 0 lifts the limit.
    cpu_percent: Option<Within<0, 1_000_000>>,
    /// Processes and threads; 0 lifts the limit.
    tasks: Option<Within<0, 4_000_000>>,
}

impl Change for Limit {
    const NAME: &str = "unit.limit";
    const EXAMPLE: &str = r#"{"unit": "shop", "memory_mib": 512, "cpu_percent": 50}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let unit = resolve(plan, &self.unit)?;
        guard_definition(plan, &unit)?;
        let section = match unit.rsplit('.').next() {
            Some("service") => "[Service]\n",
            Some("slice") => "[Slice]\n",
            _ => {
                return Err(Refusal::invalid(
                    format!("{unit} is neither a service nor a slice"),
                    "for a login's processes name the user's slice, such as user-1000.slice",
                ));
            }
        };
        let limits = [
            (
                "MemoryMax",
                self.memory_mib.map(Within::get),
                "M",
                "infinity",
            ),
            ("CPUQuota", self.cpu_percent.map(Within::get), "%", ""),
            ("TasksMax", self.tasks.map(Within::get), "", "infinity"),
        ];
        let lines = limits
            .into_iter()
            .filter_map(|(key, amount, suffix, lifted)| match amount? {
                0 => Some((key, format!("{key}={lifted}"))),
                amount => Some((key, format!("{key}={amount}{suffix}"))),
            });
        let lines: Vec<_> = lines.collect();
        if lines.is_empty() {
            return Err(Refusal::invalid(
                "no limit is given",
                "give `memory_mib`, `cpu_percent` or `tasks`",
            ));
        }
        // The last name wins, also over `override.conf` and what `systemctl set-property` writes.
        let path = files::drop_in(&unit, "zz-limits");
        let old = plan.text(&path)?;
        let old = if old.trim().is_empty() { section } else { &old };
        files::write(plan, &path, &environment::merged(old, &lines, &[]))?;
        if plan.changes_anything() && self.memory_mib.is_some_and(|limit| limit.get() > 0) {
            plan.note("If the unit needs more memory than this, the kernel kills its processes.");
        }
        // A reload applies control group settings to units that are running.
        reload_if_stale(plan, &unit)
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let report = Unit::show(host, &self.unit)?;
        let cpu_time = report
            .get("CPUQuotaPerSecUSec")
            .parse::<jiff::SignedDuration>()
            .ok();
        let limits = [
            (
                "memory",
                self.memory_mib.map(Within::get),
                report
                    .get("MemoryMax")
                    .parse::<u64>()
                    .ok()
                    .map(|bytes| bytes >> 20),
            ),
            (
                "cpu",
                self.cpu_percent.map(Within::get),
                cpu_time.map(|time| time.as_millis() as u64 / 10),
            ),
            (
                "pids",
                self.tasks.map(Within::get),
                report.get("TasksMax").parse().ok(),
            ),
        ];
        let controllers = host.text("/sys/fs/cgroup/cgroup.controllers").ok();
        let mut unenforced = Vec::new();
        for (controller, wanted, found) in limits {
            let Some(wanted) = wanted else { continue };
            if found.unwrap_or(0) != u64::from(wanted) {
                return Ok(Goal::unmet(
                    format!(
                        "systemd has another {controller} limit for {}",
                        report.get("Id")
                    ),
                    "unit.show lists the drop-ins, of which the last one wins",
                ));
            }
            if wanted > 0
                && controllers
                    .as_ref()
                    .is_some_and(|all| !all.split_whitespace().any(|one| one == controller))
            {
                unenforced.push(controller);
            }
        }
        if unenforced.is_empty() {
            return Ok(Goal::Met);
        }
        Ok(Goal::MetBut(format!(
            "systemd has the limit, but this host lacks the controller for {} that would enforce it",
            unenforced.join(" and ")
        )))
    }
}
