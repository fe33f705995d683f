//! What a worker leaves in its transaction's folder: how far it is, the way back, what may remain, and how it ended.
//!
//! The step log is the list of what the worker has attempted. It can be created only once, so a plan cannot run twice.
//! The lock is held while the worker lives.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Write};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sysknife_base::{Result, text};
use sysknife_catalogue::{Remnant, Reversal};
use sysknife_protocol::State;

use crate::store::{Folder, private_file, unusable};

const LOCK: &str = "worker.lock";
const STEP_LOG: &str = "journal.jsonl";
const PROGRESS: &str = "progress.txt";
const REPORT: &str = "outcome.json";

/// How a run ended. The worker leaves it in the folder, and the daemon writes the `ended` row from it.
#[derive(Serialize, Deserialize)]
pub struct RunReport {
    pub state: State,
    /// For the log, so without a program's output.
    pub message: String,
    /// What remains, or may remain, of a plan that failed or was undone.
    #[serde(default)]
    pub left: Vec<String>,
    pub detail: Option<String>,
    pub results: Vec<Value>,
}

impl RunReport {
    pub fn new(state: State, message: impl AsRef<str>) -> Self {
        let message = text::clipped(message.as_ref(), 4000);
        Self {
            state,
            message,
            left: Vec::new(),
            detail: None,
            results: Vec::new(),
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct EntryId(u64);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Entry {
    /// A step that reverses the one at hand.
    Reverse(Reversal),
    /// A step to run after all reversals, such as reloading a service.
    RepeatAtLast(Reversal),
    /// Written before its step begins, so that it also stands if the worker is killed.
    Remains(Remnant),
    /// A temporary file or folder that is about to be made.
    Scratch(String),
    /// That entry has been carried out, or no longer applies.
    #[serde(alias = "reversed")]
    Settled(EntryId),
}

#[derive(Serialize, Deserialize)]
struct Line {
    /// Format 1 has none, and refers to an entry by its position.
    id: Option<EntryId>,
    #[serde(flatten)]
    entry: Entry,
}

/// The entries that are not settled.
#[derive(Default)]
pub struct Entries {
    open: BTreeMap<EntryId, Entry>,
    next: u64,
    is_format_1: bool,
}

impl Entries {
    pub fn load(folder: &Folder) -> Result<Self> {
        let load = || {
            let mut entries = Self::default();
            if !exists(folder) {
                return Ok(entries);
            }
            for line in BufReader::new(File::open(folder.path(STEP_LOG))?).split(b'\n') {
                // Each entry starts with a newline, so one that was torn spoils no other. Its step had not been taken.
                if let Ok(Line { id, entry }) = serde_json::from_slice(&line?) {
                    entries.is_format_1 |= id.is_none();
                    entries.insert(id.unwrap_or(EntryId(entries.next)), entry);
                }
            }
            Ok(entries)
        };
        load().map_err(|error| unusable(&folder.path(STEP_LOG), &error))
    }

    fn insert(&mut self, id: EntryId, entry: Entry) {
        self.next = id.0 + 1;
        match entry {
            Entry::Settled(settled) => self.open.remove(&settled),
            entry => self.open.insert(id, entry),
        };
    }

    /// The steps that would reverse what the transaction has left behind, in order.
    pub fn way_back(&self) -> Vec<(EntryId, Reversal)> {
        let mut reversals = Vec::new();
        let mut repeats = Vec::new();
        for (id, entry) in &self.open {
            match entry {
                Entry::Reverse(reversal) => reversals.push((*id, reversal.clone())),
                Entry::RepeatAtLast(reversal) => repeats.push((*id, reversal.clone())),
                _ => {}
            }
        }
        reversals.into_iter().rev().chain(repeats).collect()
    }

    /// None for a step log of format 1, which does not say.
    pub fn remnants(&self) -> Option<Vec<Remnant>> {
        let mut remnants = Vec::new();
        for entry in self.open.values() {
            if let Entry::Remains(remnant) = entry
                && !remnants.contains(remnant)
            {
                remnants.push(remnant.clone());
            }
        }
        (!self.is_format_1).then_some(remnants)
    }

    pub fn scratch(&self) -> Vec<(EntryId, String)> {
        let path = |(id, entry): (&EntryId, &Entry)| match entry {
            Entry::Scratch(path) => Some((*id, path.clone())),
            _ => None,
        };
        self.open.iter().filter_map(path).collect()
    }
}

/// The open step log of the one worker that holds the folder's lock.
pub struct StepLog {
    pub folder: Folder,
    pub entries: Entries,
    file: File,
    doing: String,
    _lock: File,
}

impl StepLog {
    /// Starts the run. This fails if any worker has started it before.
    pub fn claim(folder: &Folder) -> Result<Self> {
        let claim = || {
            let lock = lock(folder)?;
            let file = create(folder)?;
            Ok(Self {
                folder: folder.clone(),
                file,
                entries: Entries::default(),
                doing: String::new(),
                _lock: lock,
            })
        };
        claim().map_err(|error| unusable(&folder.path(STEP_LOG), &error))
    }

    /// Takes over from a worker that was stopped.
    pub fn resume(folder: &Folder) -> Result<Self> {
        let open = || {
            let lock = lock(folder)?;
            if report(folder).is_some() {
                return Err(io::Error::other("the transaction has ended"));
            }
            Ok((
                lock,
                private_file().append(true).open(folder.path(STEP_LOG))?,
            ))
        };
        let (lock, file) = open().map_err(|error| unusable(&folder.path(STEP_LOG), &error))?;
        Ok(Self {
            folder: folder.clone(),
            file,
            entries: Entries::load(folder)?,
            doing: String::new(),
            _lock: lock,
        })
    }

    /// Says which step is at hand, for whoever asks about the transaction meanwhile.
    pub fn show_progress(&mut self, doing: &str) {
        self.doing = doing.to_owned();
        self.show_wait("");
    }

    /// Says what the step at hand is waiting for. Progress is a courtesy, so a failure to write it is ignored.
    pub fn show_wait(&self, cause: &str) {
        let separator = if cause.is_empty() { "" } else { "; " };
        let partial = self.folder.path("progress.partial");
        let _ = fs::write(&partial, format!("{}{separator}{cause}", self.doing))
            .and_then(|()| fs::rename(partial, self.folder.path(PROGRESS)));
    }

    /// Returns once `entry` is on disk. It is kept in memory even if the disk is full, so that this run can still be
    /// rolled back.
    pub fn record(&mut self, entry: Entry) -> Result<EntryId> {
        let (id, written) = self.append(entry);
        let synced = written.and_then(|()| self.folder.with_room(|| self.file.sync_data()));
        match synced {
            Ok(()) => Ok(id),
            Err(error) => Err(unusable(&self.folder.path(STEP_LOG), &error)),
        }
    }

    /// For an entry that only helps to tidy up, and so must neither slow down nor stop a step.
    pub fn note(&mut self, entry: Entry) -> EntryId {
        self.append(entry).0
    }

    /// If this is lost, a later undo finds the step already done, and `left` names what is gone already.
    pub fn settle(&mut self, id: EntryId) {
        self.note(Entry::Settled(id));
    }

    pub fn finish(self, report: &RunReport) -> Result<()> {
        let _ = self.file.sync_data();
        self.folder.save(REPORT, report)
    }

    fn append(&mut self, entry: Entry) -> (EntryId, io::Result<()>) {
        let id = EntryId(self.entries.next);
        let line = Line {
            id: Some(id),
            entry,
        };
        let written = self.folder.with_room(|| {
            self.file
                .write_all(&[b"\n".to_vec(), serde_json::to_vec(&line)?].concat())
        });
        self.entries.insert(id, line.entry);
        (id, written)
    }
}

/// Whether a worker was ever started.
pub fn exists(folder: &Folder) -> bool {
    folder.path(STEP_LOG).exists()
}

pub fn progress(folder: &Folder) -> String {
    fs::read_to_string(folder.path(PROGRESS)).unwrap_or("starting".into())
}

pub fn report(folder: &Folder) -> Option<RunReport> {
    folder.load(REPORT).ok()
}

/// Waits until no worker is at work on `folder`, and sees to it that none will start its run. `complaint` is why none
/// may have started. None if one was stopped halfway.
pub fn await_report(folder: &Folder, complaint: &str) -> Option<RunReport> {
    let _lock = lock(folder);
    if let Some(report) = report(folder) {
        return Some(report);
    }
    // This fails if a worker has begun. Otherwise it keeps any from beginning.
    create(folder).ok()?;
    let report = RunReport::new(
        State::Failed,
        format!("the worker did not start, so nothing ran: {complaint}"),
    );
    // Kept, so that a daemon that dies before logging this does not take the step log for a worker's.
    let _ = folder.save(REPORT, &report);
    Some(report)
}

fn lock(folder: &Folder) -> io::Result<File> {
    let file = folder.with_room(|| {
        private_file()
            .write(true)
            .create(true)
            .open(folder.path(LOCK))
    })?;
    file.lock()?;
    Ok(file)
}

fn create(folder: &Folder) -> io::Result<File> {
    let file = folder.with_room(|| {
        private_file()
            .append(true)
            .create_new(true)
            .open(folder.path(STEP_LOG))
    })?;
    File::open(&folder.0)?.sync_all()?;
    Ok(file)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn open_scratch(lines: &str) -> Vec<String> {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join(STEP_LOG), lines).unwrap();
        let entries = Entries::load(&Folder(folder.path().into())).unwrap();
        entries
            .scratch()
            .into_iter()
            .map(|(_, path)| path)
            .collect()
    }

    #[test]
    fn an_entry_that_never_reached_the_disk_does_not_shift_the_others() {
        let lines = r#"{"id":0,"scra
            {"id":1,"scratch":"a"}
            {"id":2,"scratch":"b"}
            {"id":3,"settled":1}"#;
        assert_eq!(open_scratch(lines), ["b"]);
    }

    #[test]
    fn entries_without_ids_are_counted() {
        assert_eq!(
            open_scratch("\n{\"scratch\":\"a\"}\n{\"scratch\":\"b\"}\n{\"reversed\":1}"),
            ["a"]
        );
    }
}
