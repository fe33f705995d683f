//! What every part of sysknife shares, so that a small program need not link the catalogue.
//!
//! Start at [`Refusal`], the error that reaches users. [`text`] makes untrusted text safe to show.

mod action_call;
mod refusal;
mod risk;
mod tag;
pub mod text;
pub mod wildcard;

pub use action_call::{ActionCall, Args};
pub use refusal::{Code, Refusal, Result};
pub use risk::Risk;
pub use tag::Tag;

/// It holds 1 while SELinux enforces its policy, and 0 while it only logs. Without SELinux it is missing.
pub const SELINUX_MODE_FILE: &str = "/sys/fs/selinux/enforce";
