//! Tests that need no privilege: the real programs, with a daemon of the test's own user.

mod approval;
mod audit;
mod commands;
mod confined;
mod dry_run;
mod evidence;
mod examples;
mod excerpts;
mod guard;
mod history;
mod limits;
mod mcp;
mod pages;
mod preview;
mod receipts;
mod screen;
mod setup;
mod ssh_key;

mod prelude {
    pub use std::fs;

    pub use serde_json::{Value, json};
    pub use sysknife_vm_tests::*;
}
