//! Folders and archives as the host reports them, and the rules that the preview and the worker
//! both apply to them.

pub mod acl;
mod compression;
mod listing;
mod survey;
mod usage;

pub use compression::Compression;
pub use listing::{Archive, Member, first_difference, list_command, members};
pub use survey::{Grant, Item, Permissions, Record, Seen, Stale, Tree};
pub use usage::{Large, Usage, UsageQuery};

/// The most entries that one step works on, and the most levels of folders.
pub const MAX_ENTRIES: usize = 200_000;
pub const MAX_DEPTH: usize = 64;
/// The largest tree of which a copy is kept for undo.
pub const MAX_KEPT_BYTES: u64 = 256 << 20;
/// The largest archive that is unpacked, and the most that it may hold.
pub const MAX_ARCHIVE_BYTES: u64 = 2 << 30;
pub const MAX_UNPACKED_BYTES: u64 = 16 << 30;
