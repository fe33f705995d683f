//! What a user's agents have lately read and tried. All of the user's proxies and hooks share it, through one file.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sysknife_base::{Refusal, Result};

use super::fingerprints::{Fingerprint, Key};
use crate::chain::{Hop, Kind};
use crate::journal::{Event, Journal};
use crate::{Folders, lock, private};

const FORMAT: u32 = 1;
/// A secret stays in a conversation for longer than any window, and so does a person's answer.
const KEPT: SignedDuration = SignedDuration::from_hours(24);
/// Within one scope, so that busy work elsewhere does not push an alarm out.
const MAX_OF_A_KIND: usize = 8;
const MAX_OF_A_KIND_IN_ALL: usize = 128;
const MAX_DOWNLOADS: usize = 256;
const MAX_FINGERPRINTS: usize = 4096;
const MAX_RELEASED: usize = 256;

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct State {
    v: u32,
    /// Oldest first.
    pub hops: Vec<Hop>,
    pub fingerprints: Vec<Fingerprint>,
    /// The digests of content that a person has released.
    pub released: Vec<(String, Timestamp)>,
    /// The files and folders that calls have filled from outside.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub downloads: Vec<(String, Timestamp)>,
}

/// The hops, the fingerprints of secrets and the releases that all of a user's guards share.
pub struct FlowHistory {
    folder: PathBuf,
    state: State,
    /// Each change replaces the file, so `state` is current for as long as this one has a name.
    file: Option<File>,
    key: Option<Key>,
}

impl State {
    pub fn add(&mut self, hop: Hop) {
        // Only the latest of a source matters, but the order of the other hops does.
        let is_source = matches!(hop.kind, Kind::Untrusted | Kind::Masked | Kind::Private);
        self.hops
            .retain(|earlier| !is_source || !earlier.repeats(&hop));
        let is_alike =
            |earlier: &Hop| earlier.kind == hop.kind && earlier.is_monitored == hop.is_monitored;
        self.make_room(MAX_OF_A_KIND, |earlier| {
            is_alike(earlier) && earlier.scope == hop.scope
        });
        self.make_room(MAX_OF_A_KIND_IN_ALL, is_alike);
        self.hops.push(hop);
    }

    /// Drops the oldest of the hops that count, if there are `most` of them.
    fn make_room(&mut self, most: usize, counts: impl Fn(&Hop) -> bool) {
        let mut latest_first = self
            .hops
            .iter()
            .enumerate()
            .rev()
            .filter(|(_, hop)| counts(hop));
        if let Some((oldest, _)) = latest_first.nth(most - 1) {
            self.hops.remove(oldest);
        }
    }

    /// Whether `path` is a download, or lies in one.
    pub fn is_download(&self, path: &str) -> bool {
        self.downloads
            .iter()
            .any(|(download, _)| Path::new(path).starts_with(download))
    }

    /// Whether recording `hop` can wait: a busy tool would otherwise rewrite the file at each call.
    pub fn has_fresh(&self, hop: &Hop, window_seconds: u32) -> bool {
        self.hops
            .iter()
            .any(|earlier| earlier.repeats(hop) && earlier.is_within(window_seconds / 100))
    }

    fn prune(&mut self) {
        let is_kept = |time| Timestamp::now().duration_since(time) < KEPT;
        self.hops.retain(|hop| is_kept(hop.time));
        self.released.retain(|(_, time)| is_kept(*time));
        self.released
            .drain(..self.released.len().saturating_sub(MAX_RELEASED));
        self.downloads.retain(|(_, time)| is_kept(*time));
        self.downloads
            .drain(..self.downloads.len().saturating_sub(MAX_DOWNLOADS));
        self.fingerprints.retain(|print| is_kept(print.time()));
        // A page full of made-up tokens must not push out what came from a vault.
        self.fingerprints
            .sort_by_key(|print| (print.is_private(), print.time()));
        self.fingerprints
            .drain(..self.fingerprints.len().saturating_sub(MAX_FINGERPRINTS));
    }
}

impl FlowHistory {
    pub fn of(folders: &Folders) -> Self {
        Self {
            folder: folders.state.join("trail"),
            state: State::default(),
            file: None,
            key: None,
        }
    }

    /// The hops within the window, oldest first, and how many fingerprints are kept.
    pub fn summary(&mut self, window_seconds: u32) -> Result<(Vec<Hop>, usize)> {
        let state = self.current()?;
        Ok((
            state
                .hops
                .iter()
                .filter(|hop| hop.is_within(window_seconds))
                .cloned()
                .collect(),
            state.fingerprints.len(),
        ))
    }

    /// For a person who has looked at it.
    pub fn clear(folders: &Folders) -> Result<()> {
        let folder = Self::of(folders).folder;
        // The lock comes first, or the journal could tell of a clearing that never got its turn.
        let _lock = lock::take(&folder)?;
        Journal::open(folders)?.record(&Event::FlowHistoryCleared {})?;
        match fs::remove_file(folder.join("trail.json")) {
            Err(error) if error.kind() != ErrorKind::NotFound => {
                Err(private::unusable(&folder, error))
            }
            _ => Ok(()),
        }
    }

    /// Fails if it could not be read or changed now.
    pub fn check(folders: &Folders) -> Result<()> {
        let mut history = Self::of(folders);
        history.current()?;
        let _lock = lock::take(&history.folder)?;
        private::require_room(&history.folder, 1)
            .map_err(|error| private::unusable(&history.folder, error))
    }

    pub(crate) fn current(&mut self) -> Result<&State> {
        if !self
            .file
            .as_ref()
            .is_some_and(|file| file.metadata().is_ok_and(|metadata| metadata.nlink() > 0))
        {
            let path = self.folder.join("trail.json");
            (self.state, self.file) = read(&path).map_err(|cause| {
                Refusal::unavailable(
                    format!("cannot use {}: {cause}", path.display()),
                    "a person may start afresh with `sysknife chain --clear`",
                )
            })?;
            self.state.prune();
        }
        Ok(&self.state)
    }

    pub(crate) fn update(&mut self, change: impl FnOnce(&mut State)) -> Result<()> {
        let path = self.folder.join("trail.json");
        let _lock = lock::take(&self.folder)?;
        let mut state = State {
            v: FORMAT,
            ..self.current()?.clone()
        };
        change(&mut state);
        state.prune();
        private::write(&path, &serde_json::to_vec(&state).expect("JSON serializes"))
            .map_err(|error| private::unusable(&path, error))
    }

    /// Made on first use.
    pub(crate) fn key(&mut self) -> Result<Key> {
        if let Some(key) = self.key {
            return Ok(key);
        }
        let path = self.folder.join("key");
        // It appears whole and never changes, so only making it needs the lock.
        if !path.exists() {
            self.make_key(&path)?;
        }
        let bytes = fs::read(&path).map_err(|error| private::unusable(&path, error))?;
        Ok(*self.key.insert(Key::from(&bytes)))
    }

    fn make_key(&self, path: &Path) -> Result<()> {
        let _lock = lock::take(&self.folder)?;
        if path.exists() {
            return Ok(());
        }
        let mut random = [0; 32];
        getrandom::fill(&mut random).expect("the kernel provides random bytes");
        private::write(path, &random).map_err(|error| private::unusable(path, error))
    }
}

fn read(path: &Path) -> io::Result<(State, Option<File>)> {
    let (mut file, mut bytes) = match File::open(path) {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Default::default());
        }
        file => (file?, Vec::new()),
    };
    file.read_to_end(&mut bytes)?;
    match serde_json::from_slice::<State>(&bytes)? {
        state if state.v == FORMAT => Ok((state, Some(file))),
        _ => Err(io::Error::other("a later sysknife wrote it")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_flow_history_keeps_the_latest_of_each_kind_and_private_secrets_first() {
        let mut state = State::default();
        let key = Key::from(b"key");
        let time = Timestamp::now();
        let hop = |kind, at: usize| {
            let client = "claude".into();
            let tool = at.to_string();
            Hop {
                kind,
                time,
                client,
                server: None,
                tool,
                score: 0,
                is_monitored: false,
                digest: None,
                source: None,
                scope: None,
            }
        };
        let from_vault = key.fingerprints("correct horse battery", true);
        state.add(hop(Kind::Suspect, 0));
        state.fingerprints.extend(from_vault.clone());
        for at in 0..5000 {
            state.add(hop(Kind::Untrusted, at));
            state.released.push((at.to_string(), time));
            state
                .fingerprints
                .extend(key.fingerprints(&format!("made-up-{at}-token"), false));
        }

        state.prune();

        assert_eq!(
            (
                state.hops.len(),
                state.fingerprints.len(),
                state.released.len()
            ),
            (1 + 8, 4096, 256)
        );
        assert_eq!(
            [
                &state.hops[0].tool,
                &state.hops[1].tool,
                &state.released[0].0
            ],
            ["0", "4992", "4744"]
        );
        assert!(
            from_vault
                .iter()
                .all(|print| state.fingerprints.contains(print))
        );
    }
}
