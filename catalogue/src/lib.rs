//! The actions that an agent may ask for.
//!
//! An action does not execute and does no I/O. A [`Read`] asks a [`Host`] questions; a [`Change`] adds primitive
//! [`Step`]s to a [`Draft`]. Preview, risk, execution and undo all derive from those steps.

mod action;
mod actions;
mod as_planned;
pub mod checker;
mod command;
mod draft;
mod execution;
mod fact;
mod firewall;
mod glob;
mod goal;
mod host;
mod lines;
mod node;
pub mod own;
pub mod package_manager;
mod part;
mod path_risk;
mod plan;
mod preview;
pub mod privacy;
mod reference;
mod registry;
pub mod schema;
mod search;
mod secret;
pub mod step;
pub mod systemd;
pub mod tree;
pub mod value;

pub use action::{Action, Change, Kind, Read};
pub use as_planned::AsPlanned;
pub use command::{Command, Output, Program};
pub use draft::{Draft, copy_gone};
pub use fact::Fact;
pub use goal::Goal;
pub use host::{Entry, Host, Inspection, Inspector, Rights, Space, Standing};
pub use node::{Bytes, EntryKind, Inode, Meta, Node, Owner};
pub use part::Part;
pub use plan::{MAX_CALLS, Plan, Remnant, Reversal, check_offline};
pub use preview::Audience;
pub use reference::reference;
pub use registry::actions;
pub use search::{find, search};
pub use secret::{Quoting, Secret};
pub use step::Step;
use sysknife_base::{ActionCall, Args, Code, Refusal, Result, Risk, text};
