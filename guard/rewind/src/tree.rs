//! How a folder is stored: as the sorted list of its entries, in postcard's encoding.
//!
//! That encoding goes by position. So that old points stay readable, add variants only at the end, and add no fields.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_bytes::ByteBuf;
use sha2::{Digest as _, Sha256};

/// The only entry of a point's top tree. It stands for the project's own folder.
pub const TOP: &[u8] = b".";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Digest(#[serde(with = "serde_bytes")] pub [u8; 32]);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Entry {
    pub name: ByteBuf,
    pub node: Node,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Node {
    File {
        content: Digest,
        size: u64,
        access: Access,
    },
    Folder {
        tree: Digest,
        access: Access,
        /// Whether something below it is not kept, and [could not be made again](Reason::is_loss).
        has_gaps: bool,
    },
    Link {
        target: ByteBuf,
    },
    NotKept {
        reason: Reason,
        /// A file's size and time, by which a change to it shows. None for anything else.
        version: Option<(u64, i64)>,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Access {
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
}

/// Why a restore point has no copy of something.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    BuildOutput,
    Repository,
    Special,
    LargeIgnored,
    TooLarge,
    TooDeep,
    Mounted,
    Unreadable,
    NoRoom,
    OutOfTime,
    OwnState,
}

impl Reason {
    pub fn explained(self) -> &'static str {
        match self {
            Self::BuildOutput => "it is build output or a dependency",
            Self::Repository => "it is the repository itself",
            Self::Special => "it is a socket, a pipe or a device",
            Self::LargeIgnored => "git ignores it, and it is large",
            Self::TooLarge => "it is over 100 MiB",
            Self::TooDeep => "it is over 128 folders deep",
            Self::Mounted => "it is another file system",
            Self::Unreadable => "it cannot be read",
            Self::NoRoom => "the store or its disk is full",
            Self::OutOfTime => "there was no time to copy it yet",
            Self::OwnState => "it holds sysknife's own state",
        }
    }

    /// Whether destroying such a thing loses anything that a tool cannot make again.
    pub(crate) fn is_loss(self) -> bool {
        !matches!(self, Self::BuildOutput | Self::Special)
    }
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }
}

impl Entry {
    /// Paths are relative to the project, whose own path is empty.
    pub fn path_in(&self, folder: &Path) -> PathBuf {
        path_in(folder, &self.name)
    }
}

pub fn path_in(folder: &Path, name: &[u8]) -> PathBuf {
    if name == TOP {
        return PathBuf::new();
    }
    folder.join(OsStr::from_bytes(name))
}

impl Node {
    pub fn without_copy(reason: Reason) -> Self {
        Self::NotKept {
            reason,
            version: None,
        }
    }

    pub fn tree(&self) -> Option<Digest> {
        match self {
            Self::Folder { tree, .. } => Some(*tree),
            _ => None,
        }
    }

    pub fn reason_not_kept(&self) -> Option<Reason> {
        match self {
            Self::NotKept { reason, .. } => Some(*reason),
            _ => None,
        }
    }

    pub fn has_gaps(&self) -> bool {
        match self {
            Self::Folder { has_gaps, .. } => *has_gaps,
            Self::NotKept { reason, .. } => reason.is_loss(),
            Self::File { .. } | Self::Link { .. } => false,
        }
    }
}
