//! `sysknife run`: confines a command to its project, and is its only way out.
//!
//! Start at [`run`] (`session.rs`). The supervisor stays outside the sandbox, and serves these inside:
//!
//! | Module | Does |
//! |---|---|
//! | `view` | decides which files the command sees |
//! | `environment` | leaves secrets out of its variables |
//! | `network` | answers its questions for names, and judges and relays each connection |
//! | `git` | fetches and pushes for it, so that it needs no key |
//! | `service`, [`helper`] | run the guard outside, for the stubs in [`inside`] |
//! | `watch` | undoes changes to files that would later run outside |
//! | `terminal` | relays its terminal and its signals |

mod clients;
mod environment;
mod git;
mod grants;
pub mod helper;
pub mod inside;
mod layer;
mod network;
mod notices;
mod service;
mod session;
mod terminal;
mod upkeep;
mod view;
mod watch;

pub use crate::session::{CANNOT_CONFINE, Options, run};

/// The folder inside with the supervisor's own files. Only root could make it outside.
const OWN_FOLDER: &str = "/run/sysknife-run";
const SOCKET: &str = "/run/sysknife-run/supervisor";
const PROGRAM: &str = "/run/sysknife-run/sysknife";
