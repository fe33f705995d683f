//! The unprivileged side of sysknife: what the command line and the MCP server ask of a daemon.
//!
//! Start at [`Verbs`], which reads, plans, executes and undoes on one host. [`Hosts`] lists the
//! other hosts that may be reached, and [`notify`] tells the desktop that a request is waiting.
//! Nothing here prints: each front end renders the answers in its own way.

pub mod firewall;
mod hosts;
mod notification;
pub mod since;
mod verbs;

pub use crate::hosts::Hosts;
pub use crate::notification::notify;
pub use crate::verbs::{PlanArgs, Verbs};
