//! The state folder: beside the log, a private folder for each transaction.
//!
//! The log says what happened. These folders hold what must stay out of it: file bodies, diffs and program output.

mod subjects;
mod upgrade;

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use sysknife_base::{ActionCall, Refusal, Result};
use sysknife_catalogue::Plan;
use sysknife_protocol::{Ending, Header, Kind, State, TxnId};

use crate::keys::Keys;
use crate::random;
use crate::reserve::Reserve;

/// The state folder, locked against a second daemon.
#[derive(Clone)]
pub struct Store {
    root: PathBuf,
    _lock: Arc<File>,
}

/// All that an approval covers. Its digest is that of its stored bytes.
#[derive(Serialize, Deserialize)]
pub struct Proposal {
    /// Keeps the digests in the log from being tested against guesses.
    pub salt: String,
    /// As the log has it.
    #[serde(rename = "about", deserialize_with = "upgrade::header")]
    pub header: Header,
    /// The requester's own words, where `header` has them masked.
    #[serde(default)]
    pub whole_reason: Option<String>,
    pub origin: Origin,
    pub plan: Plan,
    /// Sealed parts are not shown from this, but from `plan`.
    pub preview: String,
}

/// Filed with a transaction once it has been undone.
#[derive(Serialize, Deserialize)]
pub struct Undone {
    pub by: TxnId,
    pub left: Vec<String>,
}

/// What to plan again at execution.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Origin {
    Calls(Vec<ActionCall>),
    Read(ActionCall),
    Undo(TxnId),
    /// A call of an agent's own tool, in words. Nothing is executed.
    Hold(String),
}

impl Origin {
    pub fn kind(&self) -> Kind {
        match self {
            Self::Calls(_) => Kind::Plan,
            Self::Read(_) => Kind::Read,
            Self::Undo(_) => Kind::Undo,
            Self::Hold(_) => Kind::HeldCall,
        }
    }

    pub fn calls(&self) -> &[ActionCall] {
        match self {
            Self::Calls(calls) => calls,
            Self::Read(call) => std::slice::from_ref(call),
            Self::Undo(_) | Self::Hold(_) => &[],
        }
    }
}

/// A proposal that has just been stored.
pub struct Stored {
    pub txn: TxnId,
    pub digest: String,
    /// The room that it takes on the disk.
    pub bytes: u64,
}

impl Store {
    pub fn open(root: &Path) -> Result<Self> {
        let open = || {
            fs::create_dir_all(root)?;
            let lock = private_file()
                .write(true)
                .create(true)
                .open(root.join("lock"))?;
            lock.try_lock()
                .map_err(|_| io::Error::other("another sysknifed is using it"))?;
            for folder in ["audit", "transactions"].map(|name| root.join(name)) {
                DirBuilder::new()
                    .mode(0o700)
                    .recursive(true)
                    .create(&folder)?;
                require_own(&folder, 0o022)?;
            }
            Ok(Self {
                root: root.canonicalize()?,
                _lock: Arc::new(lock),
            })
        };
        let store = open().map_err(|error| unusable(root, &error))?;
        store.migrate();
        Ok(store)
    }

    /// Format 1 filed nothing with a transaction that was undone. If the disk is full, the next start tries again.
    fn migrate(&self) {
        let mark = self.root.join(FORMAT);
        if mark.exists() {
            return;
        }
        let Ok(all) = self.recent() else { return };
        for (_, txn) in all.iter().rev() {
            if let Some(ending) = self.ending(txn)
                && self.file_undo(&ending).is_err()
            {
                return;
            }
        }
        let _ = write_whole(&mark, b"2\n", 0o600);
    }

    /// The folder of the signed log.
    pub fn log_folder(&self) -> PathBuf {
        self.root.join("audit")
    }

    pub fn reserve(&self) -> Reserve {
        Reserve::of(&self.root)
    }

    pub fn keys(&self) -> Keys {
        Keys(self.root.clone())
    }

    pub fn folder(&self, txn: &TxnId) -> Folder {
        Folder(self.root.join("transactions").join(txn.to_string()))
    }

    /// Stores a proposal under a new id.
    pub fn create(&self, proposal: &Proposal) -> Result<Stored> {
        let (txn, folder) = self.create_folder()?;
        let save = || {
            let bytes = serde_json::to_vec(proposal)?;
            let header = serde_json::to_vec(&proposal.header)?;
            write_whole(&folder.path(PROPOSAL), &bytes, 0o600)?;
            write_whole(&folder.path(PREVIEW), proposal.preview.as_bytes(), 0o600)?;
            write_whole(&folder.path(HEADER), &header, 0o600)?;
            File::open(self.root.join("transactions"))?.sync_all()?;
            Ok(Stored {
                txn: txn.clone(),
                digest: digest(&bytes),
                // The folder and its small files take a block each.
                bytes: (bytes.len() + proposal.preview.len() + 5 * 4096) as u64,
            })
        };
        match folder.with_room(save) {
            Ok(stored) => Ok(stored),
            Err(error) => {
                folder.discard();
                Err(unusable(&folder.0, &error))
            }
        }
    }

    /// Draws ids until one is free, and makes its folder.
    fn create_folder(&self) -> Result<(TxnId, Folder)> {
        loop {
            let txn: TxnId = random::token(ID_LENGTH).parse()?;
            let folder = self.folder(&txn);
            let create = || DirBuilder::new().mode(0o700).create(&folder.0);
            match self.reserve().cover(&self.root, 0, create) {
                Ok(()) => return Ok((txn, folder)),
                Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
                Err(error) => return Err(unusable(&folder.0, &error)),
            }
        }
    }

    pub fn has_ending(&self, txn: &TxnId) -> bool {
        self.folder(txn).path(ENDING).exists()
    }

    pub fn ending(&self, txn: &TxnId) -> Option<Ending> {
        self.folder(txn).load(ENDING).ok()
    }

    /// Copies an ending from the log to its transaction's folder, where `history` finds it.
    pub fn file_ending(&self, ending: &Ending) -> Result<()> {
        let folder = self.folder(&ending.txn);
        folder.take_secrets();
        if !folder.0.exists() {
            return Ok(());
        }
        // First, because after a crash only an ending that is not filed is taken up again.
        self.file_undo(ending)?;
        folder.save(ENDING, ending)
    }

    /// If `ending` is that of an undo that succeeded, tells the transaction that it undid.
    fn file_undo(&self, ending: &Ending) -> Result<()> {
        if ending.state != State::Succeeded {
            return Ok(());
        }
        let header = self.folder(&ending.txn).header().ok();
        let Some(undone) = header.and_then(|header| header.undoes) else {
            return Ok(());
        };
        let original = self.folder(&undone);
        if !original.0.exists() {
            return Ok(());
        }
        original.keeping_its_time(|| {
            original.save(
                UNDONE,
                &Undone {
                    by: ending.txn.clone(),
                    left: ending.left.clone(),
                },
            )
        })
    }

    /// Every stored transaction with the time when it last moved, latest first.
    pub fn recent(&self) -> Result<Vec<(SystemTime, TxnId)>> {
        let folder = self.root.join("transactions");
        let dated = |entry: fs::DirEntry| {
            Some((
                entry.metadata().ok()?.modified().ok()?,
                entry.file_name().to_str()?.parse().ok()?,
            ))
        };
        let mut all: Vec<_> = folder
            .read_dir()
            .map_err(|error| unusable(&folder, &error))?
            .flatten()
            .filter_map(dated)
            .collect();
        all.sort_by(|one, other| other.cmp(one));
        Ok(all)
    }
}

const ID_LENGTH: usize = 6;
const HEADER: &str = "about.json";
const PROPOSAL: &str = "proposal.json";
const PREVIEW: &str = "preview.txt";
const ENDING: &str = "ending.json";
const UNDONE: &str = "undone.json";
const SUBJECTS: &str = "subjects.json";
const SECRETS: &str = "secrets.json";
const FORMAT: &str = "format";

/// One transaction's files.
#[derive(Clone)]
pub struct Folder(pub PathBuf);

impl Folder {
    pub fn path(&self, name: &str) -> PathBuf {
        self.0.join(name)
    }

    pub fn header(&self) -> Result<Header> {
        self.load(HEADER)
            .map(|upgrade::StoredHeader(header)| header)
    }

    pub fn undone(&self) -> Option<Undone> {
        self.load(UNDONE).ok()
    }

    /// As the requester may see it.
    pub fn preview(&self) -> Result<String> {
        fs::read_to_string(self.path(PREVIEW))
            .map_err(|error| unusable(&self.path(PREVIEW), &error))
    }

    /// The proposal, and the digest of the very bytes that it was read from.
    pub fn proposal(&self) -> Result<(Proposal, String)> {
        let load = || {
            fs::read(self.path(PROPOSAL))
                .and_then(|bytes| Ok((serde_json::from_slice(&bytes)?, digest(&bytes))))
        };
        load().map_err(|error| unusable(&self.path(PROPOSAL), &error))
    }

    pub fn load<T: DeserializeOwned>(&self, name: &str) -> Result<T> {
        let path = self.path(name);
        fs::read(&path)
            .and_then(|bytes| Ok(serde_json::from_slice(&bytes)?))
            .map_err(|error| unusable(&path, &error))
    }

    pub fn save(&self, name: &str, value: &impl Serialize) -> Result<()> {
        let path = self.path(name);
        let save = || write_whole(&path, &serde_json::to_vec(value)?, 0o600);
        self.with_room(save)
            .map_err(|error| unusable(&path, &error))
    }

    /// Runs `write`, which must be safe to repeat, drawing on the reserve if the disk is full.
    pub fn with_room<T>(&self, write: impl FnMut() -> io::Result<T>) -> io::Result<T> {
        Reserve::of(self.0.ancestors().nth(2).unwrap_or(&self.0)).cover(&self.0, 0, write)
    }

    /// Reads what the approver typed, and deletes it.
    pub fn take_secrets(&self) -> Vec<String> {
        let secrets = self.load(SECRETS).unwrap_or_default();
        let _ = fs::remove_file(self.path(SECRETS));
        secrets
    }

    pub fn save_secrets(&self, secrets: &[String]) -> Result<()> {
        self.save(SECRETS, &secrets)
    }

    pub fn bytes(&self) -> u64 {
        fn within(folder: &Path) -> u64 {
            let Ok(entries) = folder.read_dir() else {
                return 0;
            };
            let mut bytes = 0;
            for entry in entries.flatten() {
                match entry.metadata() {
                    Ok(metadata) if metadata.is_dir() => bytes += within(&entry.path()),
                    Ok(metadata) => bytes += metadata.len(),
                    Err(_) => {}
                }
            }
            bytes
        }
        within(&self.0)
    }

    pub fn is_pruned(&self) -> bool {
        !self.path(PROPOSAL).exists()
    }

    /// Leaves only what `history` lists.
    pub fn prune(&self) {
        self.keeping_its_time(|| {
            let subjects = self.subjects();
            // First, so that half of the copies are never taken for all of them.
            let _ = fs::remove_file(self.path(PROPOSAL));
            for entry in self.0.read_dir().into_iter().flatten().flatten() {
                if ![HEADER, ENDING, UNDONE]
                    .iter()
                    .any(|kept| entry.file_name() == *kept)
                {
                    let _ =
                        fs::remove_file(entry.path()).or_else(|_| fs::remove_dir_all(entry.path()));
                }
            }
            let _ = self.save(SUBJECTS, &subjects);
        });
    }

    /// History is ordered by the folder's time.
    fn keeping_its_time<T>(&self, change: impl FnOnce() -> T) -> T {
        let moved = self.0.metadata().and_then(|found| found.modified());
        let changed = change();
        let _ = moved.and_then(|moved| File::open(&self.0)?.set_modified(moved));
        changed
    }

    /// For a proposal that never reached the log.
    pub fn discard(&self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

pub fn digest(bytes: &[u8]) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub fn private_file() -> OpenOptions {
    let mut options = OpenOptions::new();
    options.mode(0o600).custom_flags(nix::libc::O_NOFOLLOW);
    options
}

pub fn unusable(path: &Path, error: &io::Error) -> Refusal {
    Refusal::unavailable(
        format!("the daemon cannot use {}: {error}", path.display()),
        "an administrator must check that `state_dir` has room, belongs to the daemon's user and is whole",
    )
}

/// After a crash, `path` has all of `bytes` or what it had before.
pub fn write_whole(path: &Path, bytes: &[u8], mode: u32) -> io::Result<()> {
    let partial = path.with_extension("partial");
    let _ = fs::remove_file(&partial);
    let mut file = private_file()
        .mode(mode)
        .write(true)
        .create_new(true)
        .open(&partial)?;
    file.write_all(bytes)?;
    file.sync_all()?;
    fs::rename(&partial, path)?;
    File::open(path.parent().unwrap_or(path))?.sync_all()
}

/// Whoever else could write the state could forge an approval, and whoever could read the key, the log.
pub fn require_own(path: &Path, forbidden_bits: u32) -> io::Result<()> {
    let found = path.metadata()?;
    if found.uid() == nix::unistd::Uid::effective().as_raw() && found.mode() & forbidden_bits == 0 {
        return Ok(());
    }
    Err(io::Error::other(format!(
        "{} is open to other users",
        path.display()
    )))
}
