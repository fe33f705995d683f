//! cron has no checker of its own, and passes over a whole file for one fault, in silence.

use crate::Meta;
use crate::execution::Inputs;
use crate::execution::unit_file::Use;

const SHORTHANDS: [&str; 8] = [
    "@reboot",
    "@yearly",
    "@annually",
    "@monthly",
    "@weekly",
    "@daily",
    "@midnight",
    "@hourly",
];
const MONTHS: [&str; 12] = [
    "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec",
];
const WEEKDAYS: [&str; 7] = ["sun", "mon", "tue", "wed", "thu", "fri", "sat"];
/// Each field's name, its least and its greatest number, and the names that it takes too.
const FIELDS: [(&str, u32, u32, &[&str]); 5] = [
    ("minute", 0, 59, &[]),
    ("hour", 0, 23, &[]),
    ("day", 1, 31, &[]),
    ("month", 1, 12, &MONTHS),
    ("weekday", 0, 7, &WEEKDAYS),
];
const SCRIPT_FOLDERS: [&str; 5] = [
    "/etc/cron.hourly",
    "/etc/cron.daily",
    "/etc/cron.weekly",
    "/etc/cron.monthly",
    "/etc/cron.yearly",
];
const USER_FOLDERS: [&str; 2] = ["/var/spool/cron/crontabs", "/var/spool/cron"];

enum Kind<'p> {
    /// Each job names its user.
    SystemTable,
    UserTable(&'p str),
    Script,
}

fn kind_of(path: &str) -> Option<Kind<'_>> {
    let (folder, name) = path.rsplit_once('/')?;
    match folder {
        _ if path == "/etc/crontab" || folder == "/etc/cron.d" => Some(Kind::SystemTable),
        _ if USER_FOLDERS.contains(&folder)
            && !["crontabs", "atjobs", "atspool"].contains(&name) =>
        {
            Some(Kind::UserTable(name))
        }
        _ => SCRIPT_FOLDERS.contains(&folder).then_some(Kind::Script),
    }
}

/// Whether cron runs the file at `path`, or the jobs in it.
pub fn runs(path: &str) -> bool {
    kind_of(path).is_some()
}

/// Whether the file at `path` lists jobs, and is not a script.
pub fn is_table(path: &str) -> bool {
    matches!(kind_of(path), Some(Kind::SystemTable | Kind::UserTable(_)))
}

/// One reason for cron to pass over a file.
#[derive(PartialEq)]
pub struct Fault {
    /// Counted from 1; None for the file as a whole.
    pub line: Option<usize>,
    pub reason: String,
}

pub fn faults(path: &str, text: &str, meta: &Meta, is_user: &dyn Fn(&str) -> bool) -> Vec<Fault> {
    let Some(kind) = kind_of(path) else {
        return Vec::new();
    };
    if path.rsplit('/').next().is_some_and(super::is_parked) {
        return Vec::new();
    }
    let whole_file = match kind {
        Kind::Script => vec![(meta.mode & 0o111 == 0, "it is not executable")],
        Kind::SystemTable => vec![
            (meta.owner.user != "root", "it is not root's"),
            (
                meta.mode & 0o022 != 0,
                "its group or others can write to it",
            ),
        ],
        Kind::UserTable(_) => vec![(meta.mode != 0o600, "its mode is not 0600")],
    };
    let whole_file = whole_file.into_iter().filter(|(holds, _)| *holds);
    let mut faults: Vec<_> = whole_file
        .map(|(_, reason)| Fault {
            line: None,
            reason: reason.into(),
        })
        .collect();
    if let Kind::Script = kind {
        return faults;
    }
    for (index, line) in text.split('\n').enumerate() {
        let reasons = job(line, &kind).map_or_else(Vec::new, |job| job.faults(is_user));
        faults.extend(reasons.into_iter().map(|reason| Fault {
            line: Some(index + 1),
            reason,
        }));
    }
    if text
        .rsplit('\n')
        .next()
        .is_some_and(|last| !last.trim().is_empty() && !last.trim().starts_with('#'))
    {
        faults.push(Fault {
            line: None,
            reason: "its last line does not end with a newline".into(),
        });
    }
    faults
}

/// What the jobs of a table run. The commands of a script are its own affair.
pub fn uses(path: &str, text: &str) -> Vec<Use> {
    let Some(kind @ (Kind::SystemTable | Kind::UserTable(_))) = kind_of(path) else {
        return Vec::new();
    };
    let mut uses = Vec::new();
    let mut inputs = Inputs::starting_in("/");
    for line in text.lines() {
        let (user, found) = match job(line, &kind) {
            Some(job) => (
                job.user,
                inputs.of_one("/", |inputs| inputs.add_shell_text(job.command)),
            ),
            None if line.trim_start().starts_with('#') => continue,
            None => (
                "root",
                inputs.of_one("/", |inputs| inputs.add_variable(line)),
            ),
        };
        uses.extend(found.into_iter().map(|input| Use::by(user, input)));
    }
    uses
}

/// The schedule and the command of a line in a user's table. None for a comment, a variable or an empty line.
pub fn user_job(line: &str) -> Option<(String, &str)> {
    let job = job(line, &Kind::UserTable("root"))?;
    Some((job.times.join(" "), job.command))
}

/// Why cron would not take a job with this schedule.
pub fn schedule_faults(schedule: &str) -> Vec<String> {
    let times: Vec<_> = schedule.split_whitespace().collect();
    let count = if schedule.trim_start().starts_with('@') {
        1
    } else {
        FIELDS.len()
    };
    if times.len() != count {
        return vec!["it must be five fields, or one word such as `@daily`".into()];
    }
    let job = Job {
        times,
        user: "root",
        command: "true",
    };
    job.faults(&|_| true)
}

struct Job<'t> {
    times: Vec<&'t str>,
    user: &'t str,
    command: &'t str,
}

/// None for a comment, a variable or an empty line.
fn job<'t>(line: &'t str, kind: &Kind<'t>) -> Option<Job<'t>> {
    let mut rest = line.trim_start_matches([' ', '\t']);
    let is_variable = rest
        .split_once('=')
        .is_some_and(|(name, _)| !name.trim_end().contains([' ', '\t']));
    if rest.is_empty() || rest.starts_with('#') || is_variable {
        return None;
    }
    let count = if rest.starts_with('@') {
        1
    } else {
        FIELDS.len()
    };
    let mut next_word = || {
        let (word, after) = rest.split_once([' ', '\t']).unwrap_or((rest, ""));
        rest = after.trim_start_matches([' ', '\t']);
        word
    };
    let times = (0..count).map(|_| next_word()).collect();
    let user = if let Kind::UserTable(user) = kind {
        user
    } else {
        next_word()
    };
    Some(Job {
        times,
        user,
        command: rest,
    })
}

impl Job<'_> {
    /// They quote nothing, since a misplaced word may be a password.
    fn faults(&self, is_user: &dyn Fn(&str) -> bool) -> Vec<String> {
        let mut faults = Vec::new();
        if let [shorthand] = self.times[..] {
            faults.extend(
                (!SHORTHANDS.contains(&shorthand))
                    .then(|| "cron knows no such word after `@`".into()),
            );
        } else {
            for (time, (name, least, most, names)) in self.times.iter().zip(FIELDS) {
                if !time
                    .split(',')
                    .all(|range| is_range(range, least..=most, names))
                {
                    faults.push(format!("the {name} is not from {least} to {most}"));
                }
            }
        }
        if self.user.is_empty() || self.user.contains('/') || self.command.is_empty() {
            faults.push("it needs a user's name and then a command after the times".into());
        } else if !is_user(self.user) {
            faults.push("its user does not exist".into());
        }
        if self.command.ends_with('\r') {
            faults
                .push("it ends with a carriage return, which would be part of the command".into());
        }
        faults
    }
}

/// Such as `*`, `5`, `mon-fri` or `*/15`. cronie also takes `~` for a random time.
fn is_range(text: &str, numbers: std::ops::RangeInclusive<u32>, names: &[&str]) -> bool {
    let (range, step) = text.split_once('/').unwrap_or((text, "1"));
    let is_value = |value: &str| match value.parse() {
        Ok(number) => numbers.contains(&number),
        Err(_) => names
            .iter()
            .any(|name| value.to_ascii_lowercase().starts_with(name)),
    };
    let has_range = range == "*" || range.splitn(2, ['-', '~']).all(is_value);
    has_range && step.parse::<u32>().is_ok_and(|step| step > 0)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Owner;

    fn reasons(text: &str) -> Vec<String> {
        let meta = Meta::new(
            0o644,
            Owner {
                user: "root".into(),
                group: "root".into(),
            },
        );
        faults("/etc/cron.d/job", text, &meta, &|user| user == "root")
            .into_iter()
            .map(|fault| fault.reason)
            .collect()
    }

    #[test]
    fn a_table_as_people_write_it_has_no_fault() {
        let text = "# m h\nMAILTO = \"\"\n\n*/15 2-4,23\t1 Jan mon-FRI root A=1 true\n @daily root true\n0 0 * * 7 root true\n# end";
        assert_eq!(reasons(text), [""; 0]);
    }

    #[test]
    fn every_fault_is_named() {
        assert_eq!(reasons("61 25 * * * /usr/bin/true").len(), 4);
        for line in [
            "*/0 * * * * root true",
            "@often root true",
            "* * * * * nobody-here true",
            "* * * * * root true\r",
        ] {
            assert_eq!(reasons(&format!("{line}\n")).len(), 1, "{line}");
        }
    }
}
