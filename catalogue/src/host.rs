//! What actions may ask of the machine. The daemon provides it; nothing here changes anything.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::excerpt::{Excerpt, Selection};
use crate::tree::acl::AclRecord;
use crate::tree::{Archive, Record, Seen, Tree, Usage, UsageQuery};
use crate::{Command, EntryKind, Node, Output, Owner, Pinned, Program, Result};

/// Whose rights a [`Host`] uses.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rights {
    Caller,
    Root,
}

/// A view of the machine that only reports, with either the caller's rights or root's.
pub trait Host {
    fn has(&self, program: Program) -> bool;

    /// Runs a program that only reports. A non-zero exit status is an answer, not an error.
    fn query(&self, command: &Command) -> Result<Output>;

    /// As `query`, but as root whatever this host's rights. It is for a setting that tells a read where to look.
    fn query_as_root(&self, command: &Command) -> Result<Output>;

    /// Up to `limit` bytes of a regular file.
    fn read(&self, path: &str, offset: u64, limit: usize) -> Result<Vec<u8>>;

    /// Whole lines of a regular file, which is decompressed if its content is compressed.
    fn excerpt(&self, path: &str, selection: &Selection) -> Result<Excerpt>;

    /// Whether this view is that of a grant, which gives files only as masked excerpts.
    fn is_by_grant(&self) -> bool {
        false
    }

    /// A folder's entries, by name.
    fn list(&self, path: &str) -> Result<Vec<Entry>>;

    /// The owner and the ACL entries of a file or a folder, which need not be readable.
    fn acl(&self, path: &str) -> Result<(Owner, Vec<String>)>;

    fn space(&self, mount_point: &str) -> Result<Space>;

    /// Where the space below a folder goes, on its own file system.
    fn usage(&self, path: &str, query: &UsageQuery) -> Result<Usage>;

    /// Opens and closes a TCP connection. The inner error says why the other end could not be reached.
    fn connect(
        &self,
        host: &str,
        port: u16,
        timeout: Duration,
    ) -> Result<std::result::Result<(), String>>;

    fn pause(&self, time: Duration);

    /// A small text file, such as those under `/proc`.
    fn text(&self, path: &str) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.read(path, 0, 16 << 20)?).into_owned())
    }
}

/// Root's view of the host, for planning on behalf of a requester.
pub trait Inspector {
    fn as_root(&self) -> &dyn Host;

    /// What is at `path` itself, not behind a link there. Refuses only what the requester can see to be
    /// sysknife's own; any other refusal is in `found`.
    fn inspect(&self, path: &str) -> Result<Inspection>;

    /// As `inspect`, without content and for any size; with `deep`, all that is below `path` too.
    fn survey(&self, path: &str, deep: bool) -> Result<Seen<Tree>>;

    /// The tar archive at the real path `path`.
    fn archive(&self, path: &str) -> Result<Seen<Archive>>;

    /// The regular file at the real path `path`, and what `reader` prints when it is given that file as its standard
    /// input. Nobody has approved the file yet, so `reader` has no other rights.
    fn pin(&self, path: &str, reader: Option<&Command>) -> Result<Seen<(Pinned, String)>>;

    /// Whether a copy that a worker kept for undo is still there.
    fn has_kept(&self, kept: &str) -> bool;

    fn kept_records(&self, kept: &str) -> Result<Vec<Record>>;

    fn kept_acls(&self, kept: &str) -> Result<Vec<AclRecord>>;

    fn user_id(&self, name: &str) -> Option<u32>;

    fn group_id(&self, name: &str) -> Option<u32>;

    fn owner(&self, uid: u32, gid: u32) -> Owner;

    /// Refuses a path that is sysknife's own, or leads there.
    fn permit_reading(&self, path: &str) -> Result<()>;

    /// Refuses a real path below which sysknife's files are looked for.
    fn permit_creating(&self, path: &str) -> Result<()>;

    fn requester_can_read(&self, path: &str) -> bool;

    /// Whether the requester is kept from the network, so that planning must send nothing in their words.
    fn requester_is_confined(&self) -> bool;

    /// None if the requester has the daemon's rights anyway.
    fn unprivileged_requester(&self) -> Option<u32>;

    fn requester_is_in(&self, group: &str) -> bool;

    /// How the requester stands to what is at the real path `path` now. None if nothing is there.
    fn standing(&self, path: &str) -> Option<Standing>;

    fn is_folder(&self, path: &str) -> bool;

    /// Who owns a new file unless an action says otherwise.
    fn default_owner(&self) -> &Owner;

    /// Whether this user or group may reach the daemon, approve or read the log, or is named by the policy. An account
    /// comes and goes with a group of the same name, so the two are not told apart.
    fn is_own_account(&self, name: &str) -> bool;
}

/// What [`Inspector::inspect`] finds at a path.
pub struct Inspection {
    /// The path without `..` and links, and what is there.
    pub found: Result<(String, Node)>,
    /// Whether the requester could have learnt `found` without sysknife.
    pub public: bool,
}

/// One file, folder or link, and what the requester may do with it.
#[derive(Clone)]
pub struct Standing {
    pub kind: EntryKind,
    pub mode: u32,
    /// Where a link points.
    pub target: Option<String>,
    pub is_own: bool,
    /// By its mode or by an ACL.
    pub is_writable: bool,
    /// The group that owns it, if its members may write to it.
    pub writing_group: Option<String>,
}

/// One name in a folder.
#[derive(Debug, Serialize)]
pub struct Entry {
    pub name: String,
    pub kind: EntryKind,
    pub bytes: u64,
    pub mode: String,
    pub owner: String,
    pub modified: jiff::Timestamp,
    /// When it came to be here as it is. A package gives its files an older `modified`.
    #[serde(skip)]
    pub changed: jiff::Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub target: Option<String>,
}

/// The size and the use of one file system.
#[derive(Debug, Serialize)]
pub struct Space {
    pub total_bytes: u64,
    pub used_bytes: u64,
    pub available_bytes: u64,
    pub total_inodes: u64,
    pub free_inodes: u64,
}
