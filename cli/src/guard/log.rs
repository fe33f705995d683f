//! `sysknife log`.

mod selection;

use std::collections::{HashMap, HashSet, VecDeque};
use std::io::{self, Write};
use std::process::ExitCode;
use std::time::Duration;

use clap::Args;
use jiff::tz::TimeZone;
use serde::Serialize;
use serde_json::json;
use sysknife_base::Result;
use sysknife_base::text::{clipped, visible, word};
use sysknife_guard::history::{History, Row};
use sysknife_guard::journal::{Disposition, Ending, Entry, Event, Inspected, Report};
use sysknife_guard::{Folders, Verdict, absolute, real_path};
use sysknife_protocol::TxnId;

use self::selection::Selection;
use crate::output::Output;
use crate::terminal::{self, BAD, CAUTION, GOOD};

const POLL: Duration = Duration::from_millis(200);
const SEE_HISTORY: &str = "For the changes that were made as root, see `sysknife history`.";

#[derive(Args)]
pub struct Options {
    /// Stay open, and print rows as they are written; with --json, one a line
    #[arg(long, short)]
    follow: bool,
    /// Such as yesterday, "2 hours ago" or 2026-03-01
    #[arg(long, value_name = "TIME")]
    since: Option<String>,
    /// The latest so many. Default: 50, or all since --since
    #[arg(long, short = 'n', value_name = "COUNT")]
    limit: Option<usize>,
    /// Only calls and results that were denied or held
    #[arg(long)]
    stopped: bool,
    /// Only this conversation. The start of its id is enough
    #[arg(long, value_name = "ID")]
    session: Option<String>,
    /// Only what happened in this folder or below it
    #[arg(long, value_name = "FOLDER")]
    project: Option<String>,
}

pub fn run(options: &Options, output: Output) -> Result<ExitCode> {
    let since = options
        .since
        .as_ref()
        .map(|text| sysknife_client::since::parse(text, &jiff::ZonedDateTime::now()))
        .transpose()?;
    let limit = options
        .limit
        .unwrap_or(if since.is_some() { usize::MAX } else { 50 });
    let is_wanted = |row: &Row| match &row.event {
        Event::Call(Entry { outcome, .. }) | Event::Inspected(Inspected { outcome, .. })
            if options.stopped =>
        {
            matches!(outcome, Disposition::Denied | Disposition::Held)
        }
        Event::Inspected(inspected) => inspected.report.is_notable(),
        Event::SegmentStarted {} => false,
        _ => !options.stopped,
    };
    let mut history = History::of(&Folders::of_this_user(None)?);
    let project = match &options.project {
        Some(folder) => {
            let folder = absolute(Some(folder))?;
            Some(real_path(&folder).unwrap_or(folder))
        }
        None => None,
    };
    let mut selection = Selection::of(options.session.clone(), project);
    let is_recent = |row: &Row| since.is_none_or(|start| row.time >= start);
    let mut rows = if selection.is_everything() {
        latest(&mut history, limit, is_recent, is_wanted)?
    } else {
        let is_listed = |row: &Row| selection.has(row) && is_recent(row) && is_wanted(row);
        latest_of_all(&mut history, limit, is_listed)?
    };
    if options.follow && !output.json {
        terminal::progress(SEE_HISTORY);
    }
    if !options.follow {
        let for_people = || Some(lines(&rows).join("\n")).filter(|text| !text.is_empty());
        output.report(&json!({"events": rows}), |_| {
            for_people().unwrap_or_else(|| {
                "No calls. Those through `sysknife hook` and `sysknife proxy` are listed here."
                    .into()
            })
        });
        if !output.json {
            terminal::progress(SEE_HISTORY);
        }
        return Ok(ExitCode::SUCCESS);
    }
    loop {
        let lines = if output.json {
            rows.iter().map(terminal::json_line).collect()
        } else {
            lines(&rows)
        };
        if print_now(&lines).is_err() {
            return Ok(ExitCode::SUCCESS);
        }
        std::thread::sleep(POLL);
        rows = history.news()?;
        let replaced: HashSet<_> = rows.iter().filter_map(replaced_by).collect();
        rows.retain(|row| selection.has(row) && is_wanted(row) && !replaced.contains(&row.seq));
    }
}

/// Reads back from the end only as far as it must. Oldest first.
fn latest(
    history: &mut History,
    mut left: usize,
    is_recent: impl Fn(&Row) -> bool,
    is_wanted: impl Fn(&Row) -> bool,
) -> Result<Vec<Row>> {
    let mut rows = Vec::new();
    let mut replaced = HashSet::new();
    history.back(|row| {
        let goes_on = left > 0 && is_recent(&row);
        replaced.extend(replaced_by(&row));
        if goes_on && !replaced.remove(&row.seq) && is_wanted(&row) {
            left -= usize::from(counts(&row));
            rows.push(row);
        }
        goes_on
    })?;
    rows.reverse();
    Ok(rows)
}

/// Reads the whole journal, oldest first.
fn latest_of_all(
    history: &mut History,
    limit: usize,
    mut is_listed: impl FnMut(&Row) -> bool,
) -> Result<Vec<Row>> {
    let mut rows: VecDeque<Row> = VecDeque::new();
    let mut count = 0;
    history.onwards(|row| {
        if !is_listed(&row) {
            return;
        }
        if let Some(Ok(at)) =
            replaced_by(&row).map(|seq| rows.binary_search_by_key(&seq, |row| row.seq))
        {
            rows.remove(at);
            count -= 1;
        }
        count += usize::from(counts(&row));
        rows.push_back(row);
        while count > limit || rows.front().is_some_and(|first| !counts(first)) {
            count -= usize::from(rows.pop_front().is_some_and(|first| counts(&first)));
        }
    })?;
    Ok(rows.into())
}

/// A call's end is part of its line.
fn counts(row: &Row) -> bool {
    !matches!(row.event, Event::CallEnded { .. })
}

/// The hook's row for the same call as `row`.
fn replaced_by(row: &Row) -> Option<u64> {
    match &row.event {
        Event::Call(entry) => entry.replaces,
        _ => None,
    }
}

fn print_now(lines: &[String]) -> io::Result<()> {
    let mut stdout = anstream::stdout();
    for line in lines {
        writeln!(stdout, "{line}")?;
    }
    io::stdout().flush()
}

/// A call and its end are one line, if both are among `rows`.
fn lines(rows: &[Row]) -> Vec<String> {
    let ending = |row: &Row| {
        if let Event::CallEnded { call, outcome, .. } = row.event {
            Some((call, outcome))
        } else {
            None
        }
    };
    let endings: HashMap<u64, Ending> = rows.iter().filter_map(ending).collect();
    let zone = TimeZone::system();
    let line = |row: &Row| {
        let (state, about) = match &row.event {
            Event::Call(entry) => (state_of(entry, endings.get(&row.seq)), described(entry)),
            Event::CallEnded { call, .. }
                if rows.binary_search_by_key(call, |other| other.seq).is_ok() =>
            {
                return None;
            }
            Event::CallEnded {
                call,
                outcome,
                milliseconds,
                ..
            } => (
                name_of(outcome),
                format!("call {call}, after {milliseconds} ms"),
            ),
            Event::Inspected(inspected) => {
                let is_masked = inspected.verdict == Verdict::Sanitize
                    && inspected.outcome == Disposition::Passed;
                let channel = word(inspected.server.as_ref().unwrap_or(&inspected.client));
                let what = name_of(&inspected.direction);
                let about = format!(
                    "{channel}: {what} of {}{}",
                    word(&inspected.tool),
                    reasons(&[], &inspected.report, inspected.txn.as_ref())
                );
                (
                    if is_masked {
                        "masked".into()
                    } else {
                        name_of(&inspected.outcome)
                    },
                    about,
                )
            }
            Event::FlowHistoryCleared {} => (
                "cleared".into(),
                "chains and fingerprints, by a person".into(),
            ),
            Event::JournalChecked {} => (
                "checked".into(),
                "that a row can be written, by doctor".into(),
            ),
            Event::ToolsPinned { server, sha256, .. } => (
                "pinned".into(),
                format!(
                    "{}: {}",
                    word(server),
                    clipped(&sha256.keys().cloned().collect::<Vec<_>>().join(", "), 100)
                ),
            ),
            Event::HoldApproved {
                txn,
                is_for_an_hour,
                ..
            } => (
                "approved".into(),
                format!(
                    "{txn}{}",
                    if *is_for_an_hour { ", for an hour" } else { "" }
                ),
            ),
            Event::AllowanceAdded {
                txn,
                project,
                outline,
                ..
            } => (
                "allowed".into(),
                format!("{txn}, always in {}: {outline}", word(project)),
            ),
            Event::AllowanceRemoved { txn } => {
                ("removed".into(), format!("{txn}, which was always allowed"))
            }
            Event::SegmentStarted {} => ("started".into(), "a new segment of the journal".into()),
            Event::JournalPruned { first_kept } => (
                "pruned".into(),
                format!("the rows before {first_kept}, by the journal's limits"),
            ),
            Event::HoldDenied { txn, reason } => {
                ("denied".into(), format!("{txn}, by a person {reason}"))
            }
            Event::Rewound {
                project, to, paths, ..
            } => (
                "rewound".into(),
                format!("{} to {to}, {paths} paths", word(project)),
            ),
            Event::Confined {
                project, program, ..
            } => (
                "confined".into(),
                format!("{} to {}", word(program), word(project)),
            ),
            Event::ChangeUndone {
                path,
                failure: None,
                ..
            } => ("undone".into(), word(path)),
            Event::ChangeUndone { path, .. } => ("not undone".into(), word(path)),
            Event::Planned { client, txn, .. } => (
                "planned".into(),
                format!("{}: {txn}, which `sysknife show {txn}` shows", word(client)),
            ),
            Event::Trusted { path, .. } => ("trusted".into(), word(path)),
            Event::Distrusted { path } => ("distrusted".into(), word(path)),
        };
        let style = match &*state {
            "denied" => BAD,
            "completed" | "passed" | "saved" | "rewound" | "released" | "pinned" | "approved"
            | "checked" => GOOD,
            _ => CAUTION,
        };
        let time = row.time.to_zoned_datetime(zone.clone()).strftime("%F %T");
        Some(format!(
            "{time} {:>6}  {style}{state:<10}{style:#} {}",
            row.seq,
            visible(about.trim_end())
        ))
    };
    rows.iter().filter_map(line).collect()
}

fn state_of(entry: &Entry, ending: Option<&Ending>) -> String {
    match (ending, entry.outcome) {
        (Some(ending), _) => name_of(ending),
        // It is still running, or its proxy was killed.
        (None, Disposition::Passed | Disposition::Released)
            if entry.run.is_some() && !entry.continues =>
        {
            "unanswered".into()
        }
        (None, outcome) => name_of(&outcome),
    }
}

fn name_of(outcome: &impl Serialize) -> String {
    json!(outcome)
        .as_str()
        .unwrap_or_default()
        .replace('_', " ")
}

fn described(entry: &Entry) -> String {
    let channel = entry
        .server
        .iter()
        .zip(&entry.run)
        .map(|(server, run)| format!("{} (run {run})", word(server)))
        .next();
    let paths = || {
        entry
            .paths
            .iter()
            .take(3)
            .map(|path| word(path))
            .chain((entry.paths.len() > 3).then(|| "…".into()))
            .collect::<Vec<_>>()
            .join(" ")
    };
    let what = entry
        .command
        .clone()
        .or(entry.subject.clone())
        .unwrap_or_else(paths);
    let reasons = reasons(&entry.rules, &entry.report, entry.txn.as_ref());
    let point = match &entry.kept.restore_point {
        Some(point) => format!(" (rewind {point})"),
        None => String::new(),
    };
    format!(
        "{}: {} {what}{reasons}{point}",
        channel.unwrap_or_else(|| word(&entry.client)),
        word(&entry.tool)
    )
}

fn reasons(rules: &[String], report: &Report, txn: Option<&TxnId>) -> String {
    let found = report
        .findings
        .iter()
        .map(|finding| &finding.rule)
        .filter(|rule| !rules.contains(rule));
    let would = report
        .would
        .map(|verdict| format!("would {}", verdict.name()));
    let tier = report
        .decided_by
        .filter(|tier| !tier.is_patterns())
        .map(|tier| format!("decided by the {}", tier.name()));
    let tiers = tier.into_iter().chain(
        report
            .unheard
            .iter()
            .map(|missing| format!("without the {}", missing.tier.name())),
    );
    let reasons: Vec<_> = rules
        .iter()
        .chain(found)
        .cloned()
        .chain(would)
        .chain(tiers)
        .chain(txn.map(TxnId::to_string))
        .collect();
    if reasons.is_empty() {
        String::new()
    } else {
        format!(" [{}]", reasons.join(", "))
    }
}
