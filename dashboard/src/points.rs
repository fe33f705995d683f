//! `GET /api/points`: the files that calls changed, from their restore points.

use std::collections::{BTreeMap, HashSet};
use std::time::Duration;

use axum::Json;
use axum::extract::State;
use serde::{Deserialize, Serialize};
use similar::TextDiff;
use sysknife_base::text::prefix;
use sysknife_base::{Refusal, Result};
use sysknife_catalogue::privacy::Mask;
use sysknife_guard::Guard;
use sysknife_rewind::{ChangeKind, Content, Edit, Edits, Project};

use crate::events::Params;
use crate::{Answer, Dashboard, Shared, blocking, quoted};

const MAX_FILES: usize = 200;
const MAX_FILE_BYTES: u64 = 1 << 20;
const MAX_DIFF_BYTES: usize = 100 << 10;
/// After this, a diff is still right, and only longer than it need be.
const TIME_TO_COMPARE: Duration = Duration::from_millis(200);

#[derive(Deserialize)]
pub struct Wanted {
    /// With commas between them.
    ids: String,
    /// Also the diff of this file.
    diff: Option<String>,
}

#[derive(Serialize)]
pub struct Points {
    /// By id. One that is no longer kept is missing.
    points: BTreeMap<String, Point>,
}

#[derive(Serialize)]
struct Point {
    files: Vec<File>,
    /// How many paths changed, whatever the limit on `files`.
    total: usize,
    /// Nothing told of the call's end, so others may have made some of the changes.
    may_include_others: bool,
    rewind_with: String,
}

#[derive(Serialize)]
struct File {
    path: String,
    kind: ChangeKind,
    #[serde(flatten)]
    shown: Option<Shown>,
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
enum Shown {
    Diff(String),
    /// Why there is no diff.
    Note(String),
}

pub async fn list(
    State(dashboard): State<Shared>,
    Params(wanted): Params<Wanted>,
) -> Answer<Points> {
    let find = move |dashboard: &Dashboard| -> Result<Points> {
        let ids: HashSet<_> = wanted.ids.split(',').collect();
        let mut points = BTreeMap::new();
        for project in dashboard.guard.store().projects() {
            for edits in project.edits(&ids)? {
                let point = point(dashboard, &project, &edits, wanted.diff.as_deref())?;
                points.insert(edits.point, point);
            }
        }
        Ok(Points { points })
    };
    Ok(Json(blocking(&dashboard, find).await?))
}

fn point(
    dashboard: &Dashboard,
    project: &Project,
    edits: &Edits,
    diff_of: Option<&str>,
) -> Result<Point> {
    let root = project.root().to_string_lossy();
    let mut files = Vec::new();
    for edit in edits.files.iter().take(MAX_FILES) {
        let path = edit.change.path.to_string_lossy().into_owned();
        let mut shown = None;
        if diff_of == Some(&path) {
            // Which files are protected, and which values are secrets, is that project's own.
            let guard = Guard::load(dashboard.guard.folders.clone(), &root)?;
            shown = Some(compare(&guard, project, edit)?);
        }
        files.push(File {
            path,
            kind: edit.change.kind,
            shown,
        });
    }
    Ok(Point {
        files,
        total: edits.files.len(),
        may_include_others: edits.may_include_others,
        rewind_with: format!("cd {} && sysknife rewind {}", quoted(&root), edits.point),
    })
}

fn compare(guard: &Guard, project: &Project, edit: &Edit) -> Result<Shown, Refusal> {
    let note = |text: &str| Ok(Shown::Note(text.into()));
    if guard.is_secret(&project.root().join(&edit.change.path)) {
        return note("It is a protected file, so its content is not shown.");
    }
    let mut texts = Vec::new();
    let mut modes = Vec::new();
    for side in project.contents(edit, MAX_FILE_BYTES)? {
        texts.push(match side {
            Content::Absent => String::new(),
            Content::Link(target) => format!("a link to {target}\n"),
            Content::File { bytes, mode } => {
                modes.push(mode);
                match String::from_utf8(bytes) {
                    Ok(text) if !text.contains('\0') => text,
                    _ => return note("It is not text."),
                }
            }
            Content::Folder => return note("It is a folder."),
            Content::TooLarge => return note("It is over 1 MiB."),
            Content::NotKept(reason) => {
                return note(&format!("There is no copy: {}.", reason.explained()));
            }
        });
    }
    // Each side is masked whole, since a diff could show a part of a key without its first line.
    let masked = |text: &str| {
        Ok::<_, Refusal>(Mask::default().apply_to_output(&guard.without_secrets(text)?))
    };
    let old = masked(&texts[0])?;
    let new = masked(&texts[1])?;
    if old != new {
        let lines = TextDiff::configure()
            .timeout(TIME_TO_COMPARE)
            .diff_lines(&old, &new);
        let whole = lines.unified_diff().to_string();
        let start = prefix(&whole, MAX_DIFF_BYTES);
        let end = if start.len() < whole.len() {
            "\n\\ The rest is left out"
        } else {
            ""
        };
        return Ok(Shown::Diff(format!("{start}{end}")));
    }
    match modes[..] {
        _ if texts[0] != texts[1] => note("Only masked values have changed."),
        [before, after] if before != after => {
            note(&format!("Its mode went from {before:04o} to {after:04o}."))
        }
        [_, _] => note("Only its owner has changed."),
        _ => note("It is empty."),
    }
}
