//! Restore points: copies of a project's files, in a store outside the project.
//!
//! Start at [`Store::project`], which gives a [`Project`]. Then:
//!
//! - [`Project::record`] scans the files (`scan.rs`) and yields a [`Snapshot`]. A snapshot says whether it
//!   [covers](Snapshot::covers) what a command would destroy, and can be saved as a [`Point`].
//! - [`Project::history`] lists the points, with what each call changed.
//! - [`Project::plan_rewind`] works out how to go back, and [`Rewind::apply`] does it.
//!
//! Files and folders are stored under their SHA-256 (`objects.rs`, `tree.rs`), so a point costs only what has changed.

mod coverage;
mod diff;
mod edits;
mod error;
mod history;
mod objects;
mod points;
mod project;
mod prune;
mod restore;
mod rewind;
mod scan;
mod selection;
mod store;
mod tracked;
mod tree;

pub use crate::coverage::Gap;
pub use crate::diff::{Change, ChangeKind};
pub use crate::edits::{Content, Edit, Edits};
pub use crate::error::Error;
pub use crate::history::Record;
pub use crate::points::{Call, Point, Retention};
pub use crate::project::{Project, Snapshot};
pub use crate::rewind::{Outcome, Rewind, Step};
pub use crate::store::{Limits, Store};
pub use crate::tracked::{git_folder, is_tracked};
pub use crate::tree::Reason;

/// A project with more files and folders than this gets no restore points.
pub const MAX_ENTRIES: usize = 1_000_000;
