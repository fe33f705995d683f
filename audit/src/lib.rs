//! An append-only log of Ed25519-signed, hash-chained rows. It knows nothing of the events in them.
//!
//! `docs/audit-format.md` specifies the bytes.

mod key;
mod line;
mod read;
mod segments;
mod verify;
mod writer;

pub use key::{KeyError, PublicKey, SecretKey};
pub use line::Row;
pub use read::read_from;
pub use segments::{first_seq, segments};
pub use verify::{Damage, Report, verify};
pub use writer::{Durability, OpenError, Writer};
