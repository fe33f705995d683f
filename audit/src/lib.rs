//! An append-only log of Ed25519-signed, hash-chained rows. It knows nothing of the events in them.
//!
//! Start at [`Writer`], which appends rows, and [`Verifier`], which checks them and reports any [`Damage`]. A log is a
//! folder of *segments*, files of one row a line. A [`Checkpoint`] lets an auditor notice a log that was cut or rewritten.
//!
//! `docs/audit-format.md` specifies the bytes.

mod checkpoint;
mod damage;
mod file;
mod key;
mod keyring;
mod line;
mod read;
mod segments;
mod tree;
mod verify;
mod writer;

pub use checkpoint::{Checkpoint, CheckpointError};
pub use damage::{Cause, Damage};
pub use key::{KeyError, PublicKey, SecretKey};
pub use keyring::Handover;
pub use line::Row;
pub use read::{each_line, keys_in_preamble, preamble, read_from, seq_of};
pub use segments::{Opening, first_seq, last_time, opening, segments};
pub use verify::{Report, Standing, Verifier, verify};
pub use writer::{Durability, OpenError, Writer};
