//! What stands between an agent and its own tools: call → findings → verdict → (hold → person) → journal.
//!
//! A [`Guard`] is one user's policy in one folder. The hook, the proxy and the MCP server are each a [`Channel`] to it,
//! and send everything through one pipeline:
//!
//! - [`Guard::admit`] decides whether a call may run, and records that. It yields an [`Admitted`].
//! - [`Guard::deliver`] decides what the agent may read of that call's result.
//!
//! Start reading at `pipeline/admit.rs`. [`Guard::judge`] and [`Guard::scan`] only give an opinion, and change nothing.

mod call;
mod chain;
pub mod content;
pub mod conversations;
pub mod flow;
mod folders;
mod guard;
pub mod handoffs;
pub mod history;
pub mod holds;
pub mod journal;
mod judgement;
mod links;
mod lock;
pub mod logins;
mod look;
pub mod models;
mod outline;
mod pipeline;
pub mod policy;
pub mod private;
pub mod relays;
mod restore_points;
mod review;
pub mod rules;
mod secrets;
pub mod shape;
pub mod streams;
pub mod token;
mod verdict;
pub mod waiting;
pub mod words;

pub use crate::call::{CallKind, Edit, ToolCall};
pub use crate::folders::{Folders, absolute};
pub use crate::guard::Guard;
pub use crate::judgement::Judgement;
pub use crate::links::real_path;
pub use crate::pipeline::{
    Admitted, Channel, Checked, Content, Delivered, JournalQueue, Masked, Masking, Origin,
    Rejection, RowDetails, Scheduling, Site, Standing, Stopped,
};
pub use crate::verdict::{Level, Verdict};
