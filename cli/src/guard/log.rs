//! `sysknife log`.

use std::collections::HashMap;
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
use sysknife_guard::{Folders, Verdict};
use sysknife_protocol::TxnId;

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
}

pub fn run(options: &Options, output: Output) -> Result<ExitCode> {
    let since = options
        .since
        .as_ref()
        .map(|text| sysknife_client::since::parse(text, &jiff::ZonedDateTime::now()))
        .transpose()?;
    let mut left = options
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
    let mut rows = Vec::new();
    history.back(|row| {
        let goes_on = left > 0 && since.is_none_or(|start| row.time >= start);
        if goes_on && is_wanted(&row) {
            left -= usize::from(!matches!(row.event, Event::CallEnded { .. }));
            rows.push(row);
        }
        goes_on
    })?;
    rows.reverse();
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
        rows = history.news()?.into_iter().filter(is_wanted).collect();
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
