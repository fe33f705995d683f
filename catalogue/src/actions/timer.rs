//! Timers.

use super::prelude::*;
use super::service::systemd::*;
use super::unit::files::{self, Execution};
use super::unit::syntax::{Description, PlainPath, Stem, line};
use crate::lines::setting;

pub const ACTIONS: Registry = &[
    Action::read::<List>,
    Action::change::<Create>,
    Action::change::<Reschedule>,
    Action::change::<Delete>,
];

/// It sorts after other drop-ins, and so wins.
const SCHEDULE_DROP_IN: &str = "zz-schedule";

validated!(
    Calendar,
    "a calendar expression such as \"daily\", \"02:30\" or \"Mon..Fri 18:00\"",
    |text| { is_token(text, " *:,./~+_-", 200) }
);

impl Calendar {
    /// As systemd writes it, so that two spellings of one time are the same change.
    fn normalized(&self, host: &dyn Host) -> Result<String> {
        let report = host.query(&Program::SystemdAnalyze.with(["calendar", "--", self.trim()]))?;
        let value = |key| {
            report
                .stdout
                .lines()
                .find_map(|line| setting(line.trim_start(), key, ':'))
        };
        match (value("Normalized form"), value("Next elapse")) {
            (Some(_), Some("never")) => {
                Err(Refusal::invalid(format!("the time \"{self}\" never comes"), "give a time in the future"))
            }
            (Some(form), _) => Ok(form.into()),
            (None, _) => Err(Refusal::invalid(
                format!("systemd does not understand the schedule \"{self}\""),
                "write it as `[weekday] [year-month-day] hour:minute`, such as `Sun 03:00`, `*-*-01 04:00` or `*:0/15`",
            )
            .with_detail(&report.stderr)),
        }
    }
}

/// Whether systemd has `timer` fire at `schedule`, and at no other time.
fn fires_at(host: &dyn Host, timer: &str, schedule: &Calendar) -> Result<Goal> {
    let report = Unit::show(host, timer)?;
    let times = report
        .all("TimersCalendar")
        .chain(report.all("TimersMonotonic"));
    let times: Vec<_> = times
        .filter_map(|time| time.strip_prefix("{ ")?.split(" ;").next())
        .collect();
    // A time that comes only once may have passed since the plan was made.
    let is_as_asked = match schedule.normalized(host) {
        Ok(wanted) => times == [format!("OnCalendar={wanted}")],
        Err(_) => times.len() == 1,
    };
    let cause = format!("systemd has {timer} fire at: {}", times.join(", "));
    Ok(Goal::met_if(
        is_as_asked,
        cause,
        "unit.show lists its drop-ins, one of which sets other times",
    ))
}

/// List the timers, with their schedules and their last and next runs.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {}

impl Read for List {
    const NAME: &str = "timer.list";

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        const PROPERTIES: &str = "--property=Id,Unit,ActiveState,UnitFileState,TimersCalendar,TimersMonotonic,\
            LastTriggerUSec,NextElapseUSecRealtime";
        // A pattern would match only loaded units, and a timer that is off is seldom loaded.
        let mut names = std::collections::BTreeSet::new();
        for verb in ["list-unit-files", "list-units"] {
            let table = host
                .query(&Program::Systemctl.with([verb, "--type=timer", "--plain", "--no-legend"]))?
                .stdout;
            let listed = table
                .lines()
                .filter_map(|line| line.split_whitespace().next());
            names.extend(
                listed
                    .filter(|name| !name.ends_with("@.timer"))
                    .map(str::to_owned),
            );
        }
        let reports = if names.is_empty() {
            String::new()
        } else {
            host.query(
                &Program::Systemctl
                    .with(["show", PROPERTIES, "--"])
                    .args(names),
            )?
            .text()?
        };
        let timers = reports.split_terminator("\n\n").map(|report| {
            let text = |key| setting(report, key, '=').filter(|value| !["", "n/a"].contains(value));
            let triggers = report.lines().filter_map(|line| line.split_once("={ ")?.1.split(" ;").next());
            json!({
                "timer": text("Id"),
                "starts": text("Unit"),
                "schedule": triggers.map(|trigger| trigger.trim_start_matches("OnCalendar=")).collect::<Vec<_>>(),
                "active": text("ActiveState"),
                "at_boot": text("UnitFileState"),
                "last": text("LastTriggerUSec"),
                "next": text("NextElapseUSecRealtime"),
            })
        });
        Ok(json!({"timers": timers.collect::<Vec<_>>()}))
    }
}

/// Run a program on a schedule, from now on.
///
/// This writes NAME.service and NAME.timer, or replaces them. To run it once now, use service.start on NAME. A
/// program or a script that the requester can change is refused, unless it runs as the requester: copy it with file.copy
/// first.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Create {
    /// Such as `backup`.
    name: Stem,
    /// A systemd calendar expression in the host's time zone, such as `daily`, `02:30` or `Mon..Fri 18:00`.
    schedule: Calendar,
    /// The program's absolute path, then each argument. Nothing is expanded.
    command: Several<Line>,
    /// Default: root.
    user: Option<Account>,
    /// Default: /.
    working_folder: Option<PlainPath>,
    /// A file of `NAME=value` lines. unit.set_environment needs none.
    environment_file: Option<PlainPath>,
    /// Make up for a run that was missed while the host was off. Default: true.
    catch_up: Option<bool>,
    /// Delay each run by a random time up to this.
    random_delay_seconds: Option<Within<1, 86_400>>,
    /// Shown by service.status.
    description: Option<Description>,
}

impl Change for Create {
    const NAME: &str = "timer.create";
    const EXAMPLE: &str =
        r#"{"name": "backup", "schedule": "02:30", "command": ["/usr/local/bin/backup", "/srv"]}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let Self {
            name,
            command,
            user,
            working_folder,
            environment_file,
            ..
        } = self;
        let service = format!("{name}.service");
        let timer = format!("{name}.timer");
        let schedule = self.schedule.normalized(plan.host())?;
        let execution = Execution {
            command,
            user,
            working_folder,
            environment_file,
        }
        .settings(plan)?;
        if !look_up(plan, &timer)?.exists && look_up(plan, &service)?.exists {
            return Err(Refusal::invalid(
                format!("there is already a service {service}, which no timer of that name starts"),
                "choose another name",
            ));
        }
        let heading = self
            .description
            .as_ref()
            .map_or_else(String::new, |description| {
                format!("[Unit]\nDescription={description}\n\n")
            });
        let delay = line("RandomizedDelaySec", self.random_delay_seconds);
        let catch_up = self.catch_up.unwrap_or(true);
        let timing = format!("OnCalendar={schedule}\nPersistent={catch_up}\n{delay}");
        files::define(
            plan,
            &service,
            &format!("{heading}[Service]\nType=oneshot\n{execution}"),
        )?;
        files::define(
            plan,
            &timer,
            &format!("{heading}[Timer]\n{timing}\n[Install]\nWantedBy=timers.target\n"),
        )?;
        plan.delete_if_present(&files::drop_in(&timer, SCHEDULE_DROP_IN))?;
        let changed = plan.changes_anything();
        reload_if_stale(plan, &timer)?;
        keep_running(plan, &timer, changed)
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let service = format!("{}.service", self.name);
        match files::is_in_force(host, &service, &local_path(&service), &Execution::KEYS)? {
            Goal::Met => fires_at(host, &format!("{}.timer", self.name), &self.schedule),
            other => Ok(other),
        }
    }
}

/// Change when a timer fires, whether it is an administrator's or a package's.
///
/// A drop-in named zz-schedule replaces all of the timer's own times.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Reschedule {
    /// Such as `backup` or `apt-daily.timer`.
    name: UnitName,
    /// A systemd calendar expression in the host's time zone, such as `daily`, `02:30` or `Mon..Fri 18:00`.
    schedule: Calendar,
    /// Delay each run by a random time up to this. Default: as the timer's own file says.
    random_delay_seconds: Option<Within<0, 86_400>>,
}

impl Change for Reschedule {
    const NAME: &str = "timer.reschedule";
    const EXAMPLE: &str = r#"{"name": "backup", "schedule": "04:15"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let timer = resolve(plan, &format!("{}.timer", stem(&self.name)))?;
        let schedule = self.schedule.normalized(plan.host())?;
        let delay = line("RandomizedDelaySec", self.random_delay_seconds);
        let content = format!("[Timer]\nOnCalendar=\nOnCalendar={schedule}\n{delay}");
        files::write(plan, &files::drop_in(&timer, SCHEDULE_DROP_IN), &content)?;
        if !plan.changes_anything() {
            return reload_if_stale(plan, &timer);
        }
        plan.vet_start(&timer)?;
        weigh_instance(plan, &timer);
        plan.note(
            "If the new time has come round since the timer last fired, it may fire at once.",
        );
        plan.run(reloading_units())?;
        // A timer whose times have all passed waits for a new one only once it is restarted.
        plan.run(
            Run::new(systemctl("try-restart", &timer))
                .reloading()
                .of_unit(&timer),
        )
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let timer = format!("{}.timer", stem(&self.name));
        Ok(match fires_at(host, &timer, &self.schedule)? {
            Goal::Met if !Unit::show(host, &timer)?.is_active() => {
                Goal::MetBut(format!("{timer} is not active, so it does not fire"))
            }
            goal => goal,
        })
    }
}

/// Stop a timer that is defined in /etc/systemd/system, and delete it with the service of the same name.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Delete {
    /// Such as `backup`.
    name: UnitName,
}

impl Change for Delete {
    const NAME: &str = "timer.delete";
    const EXAMPLE: &str = r#"{"name": "backup"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let timer = format!("{}.timer", stem(&self.name));
        let service = format!("{}.service", stem(&self.name));
        let mut is_local = |unit| {
            Ok(matches!(
                plan.file(&local_path(unit))?,
                Some(Node::File { .. })
            ))
        };
        // Without the timer, a service of that name is something else.
        if is_local(&timer)? && is_local(&service)? {
            files::remove(plan, &[&timer, &service])
        } else {
            files::remove(plan, &[&timer])
        }
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        files::is_removed(host, &format!("{}.timer", stem(&self.name)))
    }
}

fn stem(name: &str) -> &str {
    name.strip_suffix(".timer").unwrap_or(name)
}
