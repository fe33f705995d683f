//! What firewall rules mean: a model of the kernel's packet filter, and the rules that end up in it.
//!
//! The actions that change rules are in `actions/firewall`.

pub mod filter;
pub mod forward;
pub mod rule;
pub mod ufw;
