//! The actions that an agent may ask for, and how a request for them becomes a [`Plan`].
//!
//! Nothing here does I/O. A [`Read`] asks a [`Host`] questions, and a [`Change`] adds primitive
//! [`Step`]s to a [`Draft`]. The daemon provides the host and carries the steps out. The preview,
//! the risk and the undo all derive from those steps.
//!
//! Start with [`Plan::of_calls`], and then read a short action such as `file.delete` in
//! `actions/file.rs`. A new action implements one of the two traits, and is added to the `ACTIONS`
//! of its domain.
//!
//! The modules form layers, and none imports from a layer above its own:
//!
//! 1. What a host has and can be asked: `command`, `node`, [`tree`], `host`, `reboot`, `fact`, `firewall`.
//! 2. What can be done to it: [`step`], [`package_manager`], `part`, `preview`.
//! 3. The host as the steps so far will leave it: `draft`.
//! 4. The actions: their traits in `action`, and a module for each domain in `actions`.
//! 5. Whole requests: `registry`, `search`, `request` and `plan`.

mod action;
mod actions;
mod as_planned;
pub mod checker;
mod command;
mod draft;
pub mod excerpt;
mod execution;
mod fact;
mod firewall;
mod goal;
pub mod grant;
mod host;
mod lines;
mod node;
pub mod own;
pub mod package_manager;
mod part;
mod path_risk;
mod pinned;
mod plan;
mod preview;
pub mod privacy;
mod reboot;
mod reference;
mod registry;
mod request;
pub mod schema;
mod search;
mod secret;
pub mod step;
pub mod systemd;
pub mod tree;
pub mod value;

pub use action::{Action, Change, Kind, Reach, Read};
pub use as_planned::AsPlanned;
pub use command::{Command, Output, Program};
pub use draft::{Draft, copy_gone};
pub use fact::Fact;
pub use goal::Goal;
pub use host::{Entry, Host, Inspection, Inspector, Rights, Space, Standing};
pub use node::{Bytes, EntryKind, Inode, Meta, Node, Owner};
pub use part::Part;
pub use pinned::{FileType, Pinned};
pub use plan::{Plan, Remnant, Reversal};
pub use preview::Audience;
pub use reference::reference;
pub use registry::{actions, is_read};
pub use request::{MAX_CALLS, check_offline};
pub use search::{find, search};
pub use secret::{Quoting, Secret};
pub use step::Step;
use sysknife_base::{ActionCall, Args, Code, Refusal, Result, Risk, Tag, text};
