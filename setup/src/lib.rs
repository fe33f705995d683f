//! Installing sysknife, connecting MCP clients to it, and checking that everything works.
//!
//! Start at [`CLIENTS`], which describes each client as data. A [`Selection`] picks clients and their
//! [`Target`] files, and a target plans and applies its [`Edit`]. [`wrap`] puts the proxy in front of other
//! servers, [`alias`] makes terminal clients start confined, and [`doctor`] checks the result. Only [`install`] runs as root.

pub mod alias;
pub mod boundary;
mod clients;
mod config_file;
mod diff;
pub mod doctor;
mod document;
mod edit;
mod git;
mod hook;
pub mod install;
mod person;
mod selection;
mod server;
pub mod wrap;

pub use crate::clients::{CLIENTS, Client, Scope, terminal_programs};
pub use crate::edit::{Edit, Goal, Part, Target};
pub use crate::person::Person;
pub use crate::selection::Selection;
pub use crate::server::Launch;
