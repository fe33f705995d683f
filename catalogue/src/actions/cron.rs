//! Users' crontabs, read and installed through the `crontab` program.

use std::ops::Range;

use super::prelude::*;
use super::user;
use crate::checker::cron;
use crate::{lines, text};

pub const ACTIONS: Registry = &[
    Action::read::<List>,
    Action::change::<Add>,
    Action::change::<ChangeJob>,
    Action::change::<Remove>,
];

/// Only root can look into it, as into cronie's /var/spool/cron.
const SPOOL: &str = "/var/spool/cron/crontabs";

validated!(
    Schedule,
    "a schedule such as \"30 2 * * *\" or \"@daily\"",
    |schedule| is_line(schedule, 200)
);

// Debian's cron takes no longer command.
validated!(JobCommand, logged: Program, "one line of 1 to 998 bytes", |command| {
    is_line(command, 998) && !command.trim().is_empty()
});

validated!(Passage, logged: Never, "a part of one line", |passage| {
    is_line(passage, 1200) && !passage.trim().is_empty()
});

/// List the cron jobs in a user's crontab.
///
/// Callers can list their own. Another user's can be listed as a step of an approved plan. The system's tables,
/// /etc/crontab and those in /etc/cron.d, are read with file.read.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {
    /// Whose crontab.
    user: Account,
}

impl Read for List {
    const NAME: &str = "cron.list";
    const EXAMPLE: &str = r#"{"user": "root"}"#;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let caller = host
            .query(&Program::Id.with(["--user", "--name"]))?
            .text()?;
        if !["root", &*self.user].contains(&caller.trim()) {
            return Err(Refusal::forbidden(
                format!("only {} and root can read that crontab", self.user),
                "send it as a step of a plan, which a person approves",
            ));
        }
        let table = installed(host, &self.user)?.unwrap_or_default();
        let jobs =
            jobs(&table).map(|job| json!({"schedule": job.schedule, "command": job.command}));
        let is_variable = |line: &&str| {
            !line.is_empty() && !line.starts_with('#') && cron::user_job(line).is_none()
        };
        let variables: Vec<_> = table.lines().map(str::trim).filter(is_variable).collect();
        Ok(json!({"user": self.user, "jobs": jobs.collect::<Vec<_>>(), "variables": variables}))
    }

    fn plan(&self, plan: &mut Draft) -> Result<Rights> {
        plan.require(Program::Crontab)?;
        user::require(plan, &self.user)?;
        plan.rate(Risk::Medium);
        plan.tag(Tag::ReadsPrivateData);
        plan.note(
            "The requester receives the jobs' commands and variables, which can hold passwords.",
        );
        Ok(Rights::Root)
    }
}

/// Add a cron job to a user's crontab.
///
/// The other lines stay as they are. It is refused if the requester could later change a program that the job runs as
/// someone else.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Add {
    /// Whose crontab, and so who runs the job.
    user: Account,
    /// Minute, hour, day, month and weekday, such as `30 2 * * 1-5`; or a word such as `@daily` or `@reboot`.
    schedule: Schedule,
    /// As it stands in a crontab, where a percent sign is written `\%`.
    command: JobCommand,
}

impl Change for Add {
    const NAME: &str = "cron.add";
    const EXAMPLE: &str =
        r#"{"user": "root", "schedule": "30 2 * * *", "command": "/usr/local/bin/backup"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let schedule = checked_schedule(&self.schedule)?;
        let command = checked_command(plan, &self.user, &self.command)?;
        edit(plan, &self.user, |table| {
            if jobs(table).any(|job| job.schedule == schedule && job.command == command) {
                return Ok(table.to_owned());
            }
            let gap = if table.is_empty() || table.ends_with('\n') {
                ""
            } else {
                "\n"
            };
            Ok(format!("{table}{gap}{schedule} {command}\n"))
        })
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        scheduled(host, &self.user, |job| {
            job.has(Some(&self.schedule), Some(&self.command))
        })
    }
}

/// Edit one line of a user's crontab: change a cron job's schedule, its command or both.
///
/// The other lines stay as they are. It is refused if the requester could later change a program that the job runs as
/// someone else.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ChangeJob {
    /// Whose crontab.
    user: Account,
    /// A part of the job's present line that no other job has, such as the name of its script.
    containing: Passage,
    /// As for cron.add. Default: as it is.
    schedule: Option<Schedule>,
    /// As for cron.add. Default: as it is.
    command: Option<JobCommand>,
}

impl Change for ChangeJob {
    const NAME: &str = "cron.change";
    const EXAMPLE: &str =
        r#"{"user": "root", "containing": "/usr/local/bin/backup", "schedule": "0 4 * * *"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        if self.schedule.is_none() && self.command.is_none() {
            return Err(Refusal::invalid(
                "nothing is asked for",
                "give `schedule`, `command` or both",
            ));
        }
        let schedule = self.schedule.as_deref().map(checked_schedule).transpose()?;
        let command = self
            .command
            .as_deref()
            .map(|command| checked_command(plan, &self.user, command))
            .transpose()?;
        edit(plan, &self.user, |table| {
            let is_done = |job: &Job| job.has(schedule.as_deref(), command);
            let job = match only_job(table, &self.containing)? {
                Some(job) if is_done(&job) => return Ok(table.to_owned()),
                Some(job) => job,
                None if command.is_some() && jobs(table).any(|job| is_done(&job)) => {
                    return Ok(table.to_owned());
                }
                None => {
                    return Err(Refusal::invalid(
                        "no job's line has the text in `containing`",
                        "see cron.list",
                    ));
                }
            };
            let (times, old_command) = job.line.split_at(job.line.len() - job.command.len());
            let times = schedule
                .as_ref()
                .map_or(times.to_owned(), |schedule| format!("{schedule} "));
            let mut edited = table.to_owned();
            edited.replace_range(
                job.place,
                &format!("{times}{}\n", command.unwrap_or(old_command)),
            );
            Ok(edited)
        })
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        scheduled(host, &self.user, |job| {
            job.has(self.schedule.as_deref(), self.command.as_deref())
        })
    }
}

/// Remove a cron job from a user's crontab.
///
/// The other lines stay as they are. If no job matches, nothing changes.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Remove {
    /// Whose crontab.
    user: Account,
    /// A part of the job's line that no other job has, such as the name of its script.
    containing: Passage,
}

impl Change for Remove {
    const NAME: &str = "cron.remove";
    const EXAMPLE: &str = r#"{"user": "root", "containing": "/usr/local/bin/backup"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        edit(plan, &self.user, |table| {
            let mut edited = table.to_owned();
            if let Some(job) = only_job(table, &self.containing)? {
                edited.replace_range(job.place, "");
            }
            Ok(edited)
        })
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let table = installed(host, &self.user)?.unwrap_or_default();
        let is_gone = !jobs(&table).any(|job| job.contains(&self.containing));
        Ok(Goal::met_if(
            is_gone,
            format!("the crontab of {} still has the job", self.user),
            "see cron.list",
        ))
    }
}

/// One line of a crontab that runs something.
struct Job<'t> {
    /// Where in the table it is, with its line end.
    place: Range<usize>,
    line: &'t str,
    /// With single blanks.
    schedule: String,
    command: &'t str,
}

impl Job<'_> {
    fn contains(&self, passage: &str) -> bool {
        lines::single_spaced(self.line).contains(&lines::single_spaced(passage))
    }

    fn has(&self, schedule: Option<&str>, command: Option<&str>) -> bool {
        schedule.is_none_or(|schedule| lines::single_spaced(schedule) == self.schedule)
            && command.is_none_or(|command| command.trim() == self.command.trim_end())
    }
}

fn jobs(table: &str) -> impl Iterator<Item = Job<'_>> {
    let mut end = 0;
    table.split_inclusive('\n').filter_map(move |whole| {
        let place = end..end + whole.len();
        end = place.end;
        let line = whole.trim_end_matches('\n');
        let (schedule, command) = cron::user_job(line).filter(|_| !line.trim().is_empty())?;
        Some(Job {
            place,
            line,
            schedule,
            command,
        })
    })
}

fn only_job<'t>(table: &'t str, passage: &str) -> Result<Option<Job<'t>>> {
    let mut found: Vec<_> = jobs(table).filter(|job| job.contains(passage)).collect();
    if found.len() > 1 {
        return Err(Refusal::invalid(
            format!("{} jobs have the text in `containing`", found.len()),
            "see cron.list, and give more of the line, such as its schedule too",
        ));
    }
    Ok(found.pop())
}

fn checked_schedule(schedule: &str) -> Result<String> {
    let faults = cron::schedule_faults(schedule);
    if faults.is_empty() {
        return Ok(lines::single_spaced(schedule));
    }
    Err(Refusal::invalid(
        format!("cron would not take the schedule: {}", faults.join("; ")),
        "give minute, hour, day, month and weekday, such as `30 2 * * *`",
    ))
}

/// It goes by the request alone, so the requester can be told.
fn checked_command<'c>(plan: &mut Draft, user: &str, command: &'c str) -> Result<&'c str> {
    if command.replace("\\\\", "").replace("\\%", "").contains('%') {
        return Err(Refusal::invalid(
            "cron would end the command at its first `%`",
            "write each percent sign as `\\%`",
        ));
    }
    plan.require_fixed(cron::uses(
        &format!("{SPOOL}/{user}"),
        &format!("@daily {command}"),
    ))?;
    Ok(command.trim())
}

/// Adds the step that installs what `change` makes of the user's crontab.
fn edit(plan: &mut Draft, user: &str, change: impl FnOnce(&str) -> Result<String>) -> Result<()> {
    plan.require(Program::Crontab)?;
    user::require(plan, user)?;
    plan.depends_on_private_state();
    // It is never observed, and only carries the text from one step of the plan to the next.
    let forecast = Fact::output("the crontab", crontab(user, "-l"), "");
    let old = match plan.assumed(&forecast) {
        Some(table) => Some(table.to_owned()),
        None if plan.inspector().user_id(user).is_none() || !plan.host().has(Program::Crontab) => {
            None
        }
        None => installed(plan.host(), user)?,
    };
    let old_text = old.as_deref().unwrap_or_default();
    let new = change(old_text)?;
    if new == old_text {
        return Ok(());
    }
    weigh(plan, user, old_text, &new)?;

    let state = Fact::digest(
        format!("the crontab of {user}"),
        crontab(user, "-l"),
        "none",
    );
    let mut step = Run::new(crontab(user, "-"))
        .with_input(&new)
        .sets(state.clone(), Fact::digest_of(&new))
        .undone_by(crontab(user, if old.is_some() { "-" } else { "-r" }))
        .undone_with(old_text);
    step.extra.replaces_text = true;
    if !plan.is_idle() {
        // The whole table is replaced, which must not lose a job that an earlier step has added unseen.
        let expected = old
            .as_deref()
            .map_or(state.absent().into(), Fact::digest_of);
        step = step.only_if(state, expected);
    }
    plan.assume(forecast, new);
    plan.run(step)
}

fn weigh(plan: &mut Draft, user: &str, old: &str, new: &str) -> Result<()> {
    let path = format!("{SPOOL}/{user}");
    let old_uses = cron::uses(&path, old);
    let new_uses = cron::uses(&path, new);
    plan.require_fixed(new_uses.into_iter().filter(|used| !old_uses.contains(used)))?;
    plan.rate(Risk::Medium);
    if jobs(new).any(|job| !jobs(old).any(|known| known.command == job.command)) {
        plan.tag(Tag::RunsCode);
        if !plan.is_requester(user) || plan.inspector().requester_is_confined() {
            plan.warn(format!(
                "cron hands this command to a shell, as {}.",
                text::word(user)
            ));
        }
    }
    Ok(())
}

fn crontab(user: &str, verb: &str) -> Command {
    Program::Crontab.with(["-u", user, verb])
}

/// None if the user has no crontab. The program is set-gid, which counts for nothing with a caller's borrowed rights.
fn installed(host: &dyn Host, user: &str) -> Result<Option<String>> {
    let output = host.query_as_root(&crontab(user, "-l"))?;
    if output.succeeded() {
        return Ok(Some(output.exact_stdout()));
    }
    if output.stderr.contains("no crontab for") {
        return Ok(None);
    }
    output.text().map(Some)
}

fn scheduled(host: &dyn Host, user: &str, is_wanted: impl Fn(&Job) -> bool) -> Result<Goal> {
    let table = installed(host, user)?.unwrap_or_default();
    if !jobs(&table).any(|job| is_wanted(&job)) {
        return Ok(Goal::unmet(
            format!("the crontab of {user} does not have the job"),
            "another program may have changed it; see cron.list, and plan this again",
        ));
    }
    let daemon = Program::Pgrep.with(["--exact", "crond?"]);
    if host.has(Program::Pgrep) && !host.query(&daemon)?.succeeded() {
        return Ok(Goal::MetBut(
            "cron is not running, so the job does not run until its service is started".into(),
        ));
    }
    Ok(Goal::Met)
}
