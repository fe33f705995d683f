//! Which project a call is recorded in, and taking its restore point.

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use sha2::{Digest, Sha256};
use sysknife_base::text::{clipped, word};
use sysknife_rewind::{self as rewind, Project, Reason, Retention, Snapshot, Store};
use sysknife_shell::Effect;

use crate::Folders;
use crate::call::ToolCall;
use crate::conversations::stored_session;
use crate::flow::{CallTraits, Impact, Target};
use crate::guard::Guard;
use crate::journal::{Event, Journal, Kept};
use crate::judgement::Judgement;
use crate::links::real_path;

/// With a dry-run's 10 s, this stays within the hook's deadline.
const TIME_TO_RECORD: Duration = Duration::from_secs(6);

/// What came of recording the project for one call.
#[derive(Default)]
pub(crate) struct Recorded {
    pub kept: Kept,
    /// For the user, if the point lacks more than it should.
    pub notice: Option<String>,
}

/// A call, as far as its restore point needs it.
#[derive(Clone, Copy)]
pub(crate) struct Subject<'a> {
    pub call: &'a ToolCall,
    pub session: Option<&'a str>,
    pub judgement: &'a Judgement,
}

impl Guard {
    /// The restore points that `sysknife rewind` works with here. None outside a project.
    pub fn restore_points(&self) -> Option<Project> {
        let own = self
            .project
            .as_ref()
            .map(|root| self.store().project(root.as_ref()));
        // After `.git` was deleted, only the store still tells where the project starts.
        let is_repository = own
            .as_ref()
            .is_some_and(|project| project.root().join(".git").exists());
        let known = self.known_projects_around(self.cwd.as_ref()).next();
        if is_repository { own } else { known.or(own) }
    }

    /// Whether a restore point is to be taken before the call.
    pub(crate) fn wants_restore_point(
        &self,
        call: &ToolCall,
        traits: &CallTraits,
        judgement: &Judgement,
    ) -> bool {
        let is_described = call.command.is_some() || !call.files.is_empty();
        let may_write = if is_described {
            judgement.may_write
        } else {
            call.server.is_some()
                && traits.target == Target::Local
                && traits.impact != Impact::OnlyLooks
        };
        may_write && self.policy.rewind.enabled && !call.kind.is_for_the_daemon()
    }

    /// A failure does not stop the call, which is then no worse off than without restore points. It is reported.
    pub(crate) fn take_restore_point(&self, subject: Subject) -> Recorded {
        let Some(project) = self.project_to_record(subject) else {
            return Recorded::default();
        };
        // A folder that does not exist has nothing to lose.
        if !project.root().exists() {
            return Recorded::default();
        }
        let saved = record(&project)
            .and_then(|snapshot| save(&project, &snapshot, subject, Retention::Usual));
        saved.unwrap_or_else(|error| Recorded {
            notice: project.may_report_trouble().then(|| {
                format!(
                    "sysknife could take no restore point of {}: {error}",
                    project.root().display()
                )
            }),
            kept: Kept {
                no_restore_point: Some(clipped(&error.to_string(), 300)),
                ..Kept::default()
            },
        })
    }

    /// Takes a restore point for a command that is about to run confined, and journals that. Returns any notice for the
    /// user. Only the program is named, since its arguments may be a prompt.
    pub fn record_confinement(
        &self,
        client: &str,
        program: &str,
    ) -> sysknife_base::Result<Option<String>> {
        let call = ToolCall {
            tool: "run".into(),
            command: Some(format!("sysknife run -- {}", word(program))),
            ..ToolCall::default()
        };
        let subject = Subject {
            call: &call,
            session: None,
            judgement: &Judgement::default(),
        };
        let mut recorded = Recorded::default();
        if self.policy.rewind.enabled {
            recorded = self.take_restore_point(subject);
        }
        Journal::open(&self.folders)?.record(&Event::Confined {
            client: client.into(),
            project: self.cwd.clone(),
            program: clipped(program, 200),
            sandbox: Folders::sandbox(),
            kept: recorded.kept,
        })?;
        Ok(recorded.notice)
    }

    /// Records the project once more, so that what changes from now on is not put down to this call.
    pub fn note_end_of(&self, call: &ToolCall, session: Option<&str>) {
        // A file tool's point knows its paths.
        if call.command.is_none() && call.server.is_none() || call.runs_in_background() {
            return;
        }
        let (judgement, traits) = self.assess(call, &serde_json::Value::Null);
        let subject = Subject {
            call,
            session,
            judgement: &judgement,
        };
        if self.wants_restore_point(call, &traits, &judgement)
            && let Some(project) = self.project_to_record(subject).filter(Project::is_known)
        {
            // Without the mark, the call's changes reach up to the next point.
            let _ = record(&project).and_then(|snapshot| snapshot.mark_end(&key_of(subject)));
        }
    }

    /// For a command it is the project that it runs in, and for a file tool the one that it writes to.
    pub(crate) fn project_to_record(&self, subject: Subject) -> Option<Project> {
        if let Some(project) = &self.folders.confined_to {
            return Some(self.store().project(project.as_ref()));
        }
        let root = match written_paths(subject).as_deref() {
            Some([first, ..]) if !self.is_in_project(first) => {
                let folder = first.ancestors().skip(1).find(|folder| folder.is_dir())?;
                let root = self
                    .folders
                    .project_of(folder.to_str()?, || self.is_secret(folder))?;
                // A client's stray file in /tmp makes no project. A server often has none of its own.
                let is_repository = Path::new(&root).join(".git").exists();
                (is_repository || subject.call.server.is_some()).then_some(root)?
            }
            _ => self.project.clone()?,
        };
        let root = Path::new(&root);
        if root.join(".git").exists() {
            return Some(self.store().project(root));
        }
        // Outside git, a conversation that has changed into a subfolder is still in the project that it began in.
        let has_this_session = |project: &Project| {
            let points = project.points().unwrap_or_default();
            points
                .iter()
                .any(|point| point.call.session.as_deref() == subject.session)
        };
        let outer = self
            .known_projects_around(root.parent()?)
            .find(has_this_session);
        Some(outer.unwrap_or_else(|| self.store().project(root)))
    }

    fn is_in_project(&self, real: &Path) -> bool {
        let project = self.project.as_deref().and_then(real_path);
        project.is_some_and(|project| real.starts_with(project))
    }

    /// The nearest comes first.
    fn known_projects_around<'a>(&self, folder: &'a Path) -> impl Iterator<Item = Project> + 'a {
        let store = self.store();
        let projects = folder.ancestors().map(move |root| store.project(root));
        projects.filter(Project::is_known)
    }

    /// The restore points of all projects.
    pub fn store(&self) -> Store {
        Store::within(&self.folders.state, self.policy.rewind.limits())
    }
}

pub(crate) fn record(project: &Project) -> Result<Snapshot<'_>, rewind::Error> {
    project.record(Instant::now() + TIME_TO_RECORD)
}

pub(crate) fn save(
    project: &Project,
    snapshot: &Snapshot,
    subject: Subject,
    retention: Retention,
) -> Result<Recorded, rewind::Error> {
    let within_project = |paths: Vec<PathBuf>| {
        let relative = paths
            .iter()
            .filter_map(|path| path.strip_prefix(project.root()).ok());
        relative.map(Path::to_owned).collect()
    };
    let call = rewind::Call {
        session: subject.session.map(stored_session),
        tool: clipped(&subject.call.full_name(), 200),
        summary: subject.call.outline(),
        key: key_of(subject),
        writes: written_paths(subject).map(within_project),
    };
    let id = snapshot.save(call, retention)?;
    let mut gaps = snapshot.gaps()?;
    gaps.retain(|gap| gap.reason != Reason::Repository);
    let avoidable = gaps
        .iter()
        .find(|gap| matches!(gap.reason, Reason::NoRoom | Reason::OutOfTime));
    let notice = avoidable.filter(|_| project.may_report_trouble()).map(|gap| {
        format!(
            "sysknife's restore point {id} lacks {}: {}. `sysknife rewind --list` shows all that is not kept.",
            word(&project.root().join(&gap.path).to_string_lossy()),
            gap.reason.explained()
        )
    });
    let kept = Kept {
        restore_point: Some(id),
        not_kept: gaps.len(),
        no_restore_point: None,
    };
    Ok(Recorded { kept, notice })
}

/// For a file tool, the real paths that it changes. None for any other call, which may change anything.
fn written_paths(subject: Subject) -> Option<Vec<PathBuf>> {
    if subject.call.command.is_some() || subject.call.files.is_empty() {
        return None;
    }
    let mut paths = Vec::new();
    for effect in &subject.judgement.effects {
        if let Effect::File { access, path } = effect
            && access.changes()
        {
            paths.extend(real_path(path).map(PathBuf::from));
            // A link itself may be what is deleted or replaced.
            let (folder, name) = path.rsplit_once('/')?;
            paths.extend(real_path(folder).map(|folder| Path::new(&folder).join(name)));
        }
    }
    paths.dedup();
    Some(paths)
}

/// Not every client gives a call an id, and its folder may have changed by its end.
fn key_of(subject: Subject) -> String {
    let text = format!(
        "{}\n{}",
        subject.session.unwrap_or_default(),
        subject.call.in_full("")
    );
    hex::encode(&Sha256::digest(text)[..4])
}
