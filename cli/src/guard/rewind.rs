//! `sysknife rewind`.

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use clap::Args;
use serde_json::{Value, json};
use sysknife_base::text::{visible, word};
use sysknife_base::{Refusal, Result};
use sysknife_guard::journal::{Event, Journal};
use sysknife_guard::{absolute, real_path};
use sysknife_rewind::{Call, ChangeKind, Gap, Project, Record, Rewind, Step};

use super::NamedPolicy;
use crate::output::Output;
use crate::{prompt, render};

/// For each point in the list. The JSON form, and the preview of a rewind, have them all.
const MAX_LISTED_PATHS: usize = 10;
const MAX_LISTED_POINTS: usize = 30;

#[derive(Args)]
pub struct Options {
    /// A restore point from --list, and then the files or folders to bring back. Without a point, it is the one before
    /// the latest call that changed them; without paths, the whole project
    #[arg(value_name = "ID|PATH")]
    words: Vec<String>,
    /// List this project's restore points, with what each call changed
    #[arg(long, conflicts_with_all = ["words", "yes"])]
    list: bool,
    /// Do not ask
    #[arg(long, short)]
    yes: bool,
    #[command(flatten)]
    policy: NamedPolicy,
}

pub fn run(options: &Options, output: Output) -> Result<ExitCode> {
    let guard = options.policy.guard(None)?;
    let project = guard.restore_points().ok_or_else(|| {
        Refusal::invalid(
            "this folder is no project, so it has no restore points",
            "change to the folder that the agent worked in",
        )
    })?;
    if options.list {
        let history = project.history()?;
        let points: Vec<_> = history.iter().map(record_as_json).collect();
        let answer = json!({"project": project.root().to_string_lossy(), "points": points});
        output.report(&answer, |_| listing(&project, &history));
        return Ok(ExitCode::SUCCESS);
    }

    let (id, paths) = id_and_paths(&options.words, &project)?;
    let rewind = project.plan_rewind(id, &paths)?;
    output.tell(&preview(&rewind));
    let mut answer = plan_as_json(&rewind);
    if rewind.steps.is_empty() {
        output.report(&answer, |_| "There is nothing to bring back.".into());
        return Ok(exit_code(rewind.lost.is_empty()));
    }
    if !options.yes && !is_confirmed(output)? {
        output.report(&answer, |_| "Nothing was changed.".into());
        return Ok(ExitCode::FAILURE);
    }

    let point = rewind.point.id.clone();
    let path_count = rewind.steps.len();
    let outcome = rewind.apply(Call {
        tool: "rewind".into(),
        summary: format!("sysknife rewind {point}"),
        key: point.clone(),
        ..Call::default()
    })?;
    let event = Event::Rewound {
        project: project.root().to_string_lossy().into(),
        to: point,
        restore_point: outcome.point.clone(),
        paths: path_count,
    };
    // The files matter more than the row: a damaged journal must not keep a person from them.
    if let Err(cause) = Journal::open(&guard.folders).and_then(|mut journal| journal.record(&event))
    {
        crate::terminal::progress(&format!(
            "note: the rewind is not in the journal: {}",
            cause.error
        ));
    }
    let mut lines = Vec::new();
    let mut failures = Vec::new();
    for (path, cause) in &outcome.failures {
        lines.push(format!(
            "Could not restore {}: {}",
            shown(path),
            visible(cause)
        ));
        failures.push(json!({"path": path.to_string_lossy(), "cause": cause}));
    }
    let verb = if failures.is_empty() {
        "Done"
    } else {
        "The rest is done"
    };
    lines.push(format!(
        "{verb}. `sysknife rewind {}` takes this back.",
        outcome.point
    ));
    answer["undo_with"] = outcome.point.into();
    answer["failures"] = failures.into();
    output.report(&answer, |_| lines.join("\n"));
    Ok(exit_code(outcome.failures.is_empty()))
}

fn exit_code(is_complete: bool) -> ExitCode {
    if is_complete {
        ExitCode::SUCCESS
    } else {
        ExitCode::FAILURE
    }
}

/// The first word is an id if the project has such a point. The paths become relative to the project.
fn id_and_paths<'a>(
    words: &'a [String],
    project: &Project,
) -> Result<(Option<&'a str>, Vec<PathBuf>)> {
    let points = project.points()?;
    let id = words
        .first()
        .filter(|first| points.iter().any(|point| point.id == **first));
    let mut paths = Vec::new();
    for path in &words[usize::from(id.is_some())..] {
        let whole = absolute(Some(path))?;
        // A link at the end is the thing to bring back, not the way to it.
        let (folder, name) = whole.rsplit_once('/').unwrap_or_default();
        let real = Path::new(&real_path(folder).unwrap_or_default()).join(name);
        let inside = real.strip_prefix(project.root()).map_err(|_| {
            Refusal::invalid(
                format!(
                    "{} is outside the project {}",
                    word(path),
                    shown(project.root())
                ),
                "restore points hold only a project's own files",
            )
        })?;
        paths.push(inside.to_owned());
    }
    Ok((id.map(String::as_str), paths))
}

fn is_confirmed(output: Output) -> Result<bool> {
    prompt::require_terminal().map_err(|_| {
        Refusal::forbidden(
            "nothing was changed, since nobody can be asked",
            "add --yes, or run it in a terminal",
        )
    })?;
    let answer = prompt::ask("Rewind? [y/N] ", output)?;
    Ok(matches!(&*answer.trim().to_lowercase(), "y" | "yes"))
}

fn preview(rewind: &Rewind) -> String {
    let point = &rewind.point;
    let mut lines = vec![format!(
        "Back to {}, before `{}` ({}).",
        render::local(point.time),
        visible(&point.call.summary),
        point.id
    )];
    let line_of = |step: &Step| {
        let verb = match step.kind {
            ChangeKind::Created => "bring back",
            ChangeKind::Modified => "restore",
            ChangeKind::Deleted => "remove",
        };
        format!("  {verb:<10}  {}", shown(&step.path))
    };
    let (later, own): (Vec<_>, Vec<_>) = rewind
        .steps
        .iter()
        .partition(|step| step.overwrites_later_work);
    let sections = [
        (
            "This overwrites later work:",
            Vec::from_iter(later.into_iter().map(line_of)),
        ),
        (
            "This takes back what that call did:",
            own.into_iter().map(line_of).collect(),
        ),
        (
            "These cannot be brought back:",
            rewind.lost.iter().map(gap_line).collect(),
        ),
        (
            "These stay, since no copy of them can be kept:",
            rewind.left.iter().map(gap_line).collect(),
        ),
    ];
    for (heading, section) in sections
        .into_iter()
        .filter(|(_, section)| !section.is_empty())
    {
        lines.push(format!("\n{heading}"));
        lines.extend(section);
    }
    lines.join("\n") + "\n\n"
}

fn listing(project: &Project, history: &[Record]) -> String {
    let Some(latest) = history.first() else {
        return format!(
            "{} has no restore points yet. The hook takes one before each call that may write.",
            shown(project.root())
        );
    };
    let has_news = |record: &&Record| {
        !record.changes.is_empty() || !record.lost.is_empty() || record.damage.is_some()
    };
    let listed: Vec<_> = history
        .iter()
        .filter(has_news)
        .take(MAX_LISTED_POINTS)
        .collect();
    let mut lines = Vec::new();
    for record in &listed {
        let point = &record.point;
        lines.push(format!(
            "{}  {}  {}",
            point.id,
            render::local(point.time),
            visible(&point.call.summary)
        ));
        let changes = record.changes.iter();
        lines.extend(first_few(changes.map(|change| {
            format!("  {:<8}  {}", name_of(change.kind), shown(&change.path))
        })));
        lines.extend(first_few(
            record
                .lost
                .iter()
                .map(|gap| format!("  not kept{}", gap_line(gap))),
        ));
        lines.extend(
            record
                .damage
                .iter()
                .map(|cause| format!("  {}", visible(cause))),
        );
    }
    if listed.len() < history.len() {
        lines.push(format!(
            "{} more calls changed nothing or are older; --json lists them all.",
            history.len() - listed.len()
        ));
    }
    if !latest.not_kept.is_empty() {
        lines.push("\nThe latest point has no copy of:".into());
        lines.extend(first_few(latest.not_kept.iter().map(gap_line)));
    }
    lines.join("\n")
}

fn first_few(lines: impl ExactSizeIterator<Item = String>) -> Vec<String> {
    let others = lines.len().saturating_sub(MAX_LISTED_PATHS);
    let mut few: Vec<_> = lines.take(MAX_LISTED_PATHS).collect();
    if others > 0 {
        few.push(format!("  and {others} more"));
    }
    few
}

fn gap_line(gap: &Gap) -> String {
    format!("  {}: {}", shown(&gap.path), gap.reason.explained())
}

fn name_of(kind: ChangeKind) -> &'static str {
    match kind {
        ChangeKind::Created => "created",
        ChangeKind::Modified => "modified",
        ChangeKind::Deleted => "deleted",
    }
}

fn shown(path: &Path) -> String {
    word(&text_of(path))
}

/// The project's own path is empty.
fn text_of(path: &Path) -> String {
    match path.to_string_lossy() {
        text if text.is_empty() => ".".into(),
        text => text.into(),
    }
}

fn gaps_as_json(gaps: &[Gap]) -> Value {
    let one = |gap: &Gap| json!({"path": text_of(&gap.path), "reason": gap.reason});
    gaps.iter().map(one).collect()
}

fn record_as_json(record: &Record) -> Value {
    let point = &record.point;
    let changes = record.changes.iter();
    let mut answer = json!({
        "id": point.id,
        "time": point.time,
        "session": point.call.session,
        "tool": point.call.tool,
        "summary": point.call.summary,
        "changes": Value::from_iter(changes.map(|change| json!({"path": text_of(&change.path), "change": change.kind}))),
        "lost": gaps_as_json(&record.lost),
        "not_kept": gaps_as_json(&record.not_kept),
    });
    if let Some(cause) = &record.damage {
        answer["damage"] = cause.as_str().into();
    }
    answer
}

fn plan_as_json(rewind: &Rewind) -> Value {
    let one = |step: &Step| json!({"path": text_of(&step.path), "change": step.kind, "overwrites_later_work": step.overwrites_later_work});
    json!({
        "point": rewind.point.id,
        "changes": Value::from_iter(rewind.steps.iter().map(one)),
        "lost": gaps_as_json(&rewind.lost),
        "left": gaps_as_json(&rewind.left),
    })
}
