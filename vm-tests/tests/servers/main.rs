//! The proxy between official clients and real servers, which `build-servers` installs. These need no privilege.

mod conformance;
mod login;
mod stage;
mod transparency;
