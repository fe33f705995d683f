//! An append-only log of Ed25519-signed, hash-chained rows. It knows nothing of the events in them.
//!
//! `docs/audit-format.md` specifies the bytes.

mod checkpoint;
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
pub use key::{KeyError, PublicKey, SecretKey};
pub use keyring::Handover;
pub use line::Row;
pub use read::{each_line, keys_in_preamble, preamble, read_from, seq_of};
pub use segments::{first_seq, segments};
pub use verify::{Damage, Report, Standing, Verifier, verify};
pub use writer::{Durability, OpenError, Writer};
