//! What the daemon, its clients and the auditor agree on: messages, log events and the rules of a transaction.
//!
//! - A [`Client`] sends a [`Request`] to the daemon, here or over SSH. Most answers are a [`Transaction`].
//! - An [`Event`] is what one row of the daemon's log records.
//! - The [`StateMachine`] decides whether an event may follow the ones before it. Start there to learn what the daemon
//!   promises.

mod client;
mod connection;
mod event;
pub mod frame;
pub mod history;
mod listener;
mod message;
pub mod process;
pub mod remote;
pub mod signature;
pub mod start_failure;
mod state_machine;

pub use client::{Client, DEFAULT_SOCKET};
pub use connection::Connection;
pub use event::{Event, Method, Moment, Person, ProofKind, Receipt, TxnId};
pub use message::{
    Challenge, Header, Kind, Listing, MAX_WAIT_SECONDS, Outlook, Password, Purpose, Request,
    Review, Rows, Status, StepBrief, Transaction, Verified,
};
pub use state_machine::{
    Approval, Denial, Ending, Endorsement, Live, MAX_RECEIPT_SECONDS, Phase, State, StateMachine,
    Transition, Violation,
};
