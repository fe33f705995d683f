//! The unprivileged side of sysknife: what the command line and the MCP server ask of a daemon.
//!
//! Start at [`Verbs`], which is the requester's side: read, plan, execute and undo. The approver's
//! side is [`approvals::Approvals`]. [`Hosts`] lists the other hosts that may be reached, [`remote`]
//! reaches them, and a [`rollout::Rollout`] approves one plan on many. [`notify`] tells the desktop
//! that a request is waiting.
//!
//! Nothing here prints: each front end renders the answers in its own way.

pub mod approvals;
pub mod firewall;
mod history;
mod hosts;
mod notification;
pub mod remote;
pub mod rollout;
pub mod since;
mod verbs;

pub use crate::history::HistoryQuery;
pub use crate::hosts::Hosts;
pub use crate::notification::{notify, notify_blocking};
pub use crate::verbs::{PlanArgs, Verbs};
