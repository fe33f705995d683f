//! A change to a folder with all that is in it, or to a file that is too large for a plan to hold.

use serde::{Deserialize, Serialize};

use crate::tree::Stale;
use crate::tree::acl::AclChange;
use crate::{AsPlanned, Command, Fact, Pinned};

/// Changes a folder with all that is in it, or a large file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct TreeStep {
    /// Free of links and `..`; the worker follows none.
    pub path: String,
    pub work: Work,
    /// False if there is known to be nothing to do.
    pub pending: bool,
    /// Stands for what must be the same at execution as it was in the preview.
    pub pin: Option<u64>,
    pub shown: AsPlanned<Vec<String>>,
}

/// What a [`TreeStep`] does to its path.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Work {
    Permit {
        user: Option<String>,
        group: Option<String>,
        file_mode: Option<u32>,
        folder_mode: Option<u32>,
        deep: bool,
    },
    /// Carries out the [`Record`](crate::tree::Record)s in the file `kept`.
    Restore {
        kept: String,
    },
    ChangeAcls {
        change: AclChange,
        deep: bool,
    },
    /// Carries out the [`AclRecord`](crate::tree::acl::AclRecord)s in the file `kept`.
    RestoreAcls {
        kept: String,
    },
    Delete {
        keep_copy: bool,
    },
    /// Deletes a tree that a step made, with these contents at this time.
    Withdraw {
        contents: u64,
        made: i64,
    },
    Undelete {
        kept: String,
        contents: u64,
    },
    Prune(Stale),
    Discard,
    Truncate,
    Rename {
        to: String,
    },
    Pack {
        archive: String,
    },
    /// Deletes the archive at `path`, unless `source` no longer has the `contents` that went into it.
    DropArchive {
        source: String,
        contents: u64,
    },
    Unpack {
        archive: String,
        digest: String,
        strip_top_folder: bool,
        outside_links: bool,
        user: String,
        group: String,
    },
    Replace(Box<Replacement>),
    /// Makes a new file, which only root can read, of what `command` prints.
    Dump {
        command: Command,
        /// The existence of what is dumped.
        original: Box<Fact>,
    },
}

/// Puts a file of any size in the place of another. Either may be missing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Replacement {
    pub old: Option<Pinned>,
    /// Its `path` is where the content comes from, and its `meta` what the copy gets.
    pub new: Option<Pinned>,
    /// It is a way back, so `new` is a copy that the worker kept.
    pub restores: bool,
    /// The existence of what `old` is a dump of. Without that, the dump may be the only copy, and stays.
    pub original: Option<Fact>,
}

impl Work {
    /// Whether it replaces a file by one with another owner or mode.
    pub(crate) fn changes_access(&self) -> bool {
        let Self::Replace(replacement) = self else {
            return false;
        };
        let (Some(old), Some(new)) = (&replacement.old, &replacement.new) else {
            return false;
        };
        old.meta.owner != new.meta.owner || old.meta.mode != new.meta.mode
    }

    /// What an unpacked folder is marked with, so that the same step finds it done.
    pub fn origin(&self) -> String {
        match self {
            Self::Unpack {
                digest,
                strip_top_folder,
                user,
                group,
                ..
            } => {
                format!("{digest} {user}:{group} {strip_top_folder}")
            }
            _ => String::new(),
        }
    }
}

impl TreeStep {
    pub fn new(path: &str, work: Work) -> Self {
        Self {
            path: path.into(),
            work,
            pending: true,
            pin: None,
            shown: AsPlanned(Vec::new()),
        }
    }

    pub fn has_effect(&self) -> bool {
        self.pending
    }

    pub fn subject(&self) -> String {
        if let Work::Replace(replacement) = &self.work
            && let Some(source) = replacement.new.as_ref().filter(|_| !replacement.restores)
        {
            return format!("{} or {}", source.path, self.path);
        }
        self.path.clone()
    }

    pub fn is_irreversible(&self) -> bool {
        matches!(
            self.work,
            Work::Delete { keep_copy: false } | Work::Prune(_) | Work::Discard | Work::Truncate
        )
    }

    /// Lines for the preview.
    pub(crate) fn describe(&self) -> Vec<String> {
        let mut lines = self.shown.to_vec();
        if self.is_irreversible() {
            lines.push("! Cannot be undone: no copy is kept.".into());
        }
        lines
    }
}
