//! What verification can find wrong with a row.

use crate::line;

/// The first row of a log that does not verify.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("row {seq} {cause}")]
pub struct Damage {
    /// The number that the first bad row should have had.
    pub seq: u64,
    pub cause: Cause,
}

/// What is wrong with a row. Each message continues "row 12 …".
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Cause {
    #[error("is missing")]
    Missing,
    #[error("is missing, and no row says that those before {first_seq} were archived")]
    NotArchived { first_seq: u64 },
    #[error("is missing or out of order: row {found} stands in its place")]
    OutOfOrder { found: u64 },
    #[error("does not follow the row before it")]
    Fork,
    #[error("was changed, or signed with another key")]
    BadSignature,
    #[error("names a key that the one before it did not hand over to")]
    BadHandover,
    /// The row verifies, but not with the key that the writer was given.
    #[error("is signed with another key")]
    OtherKey,
    #[error("belongs to the log of another key")]
    OtherLog,
    #[error("has a tree that differs from the rows before it")]
    WrongTree,
    #[error("is longer than the {} MiB that a line may have", line::MAX_BYTES >> 20)]
    TooLong,
    #[error("is not a signed line")]
    NotSigned,
    #[error("cannot be read: {0}")]
    Unreadable(String),
    #[error("has format {found}, and this verifier knows format {}", line::FORMAT)]
    UnknownFormat { found: u32 },
    /// The row is well signed, and the caller's judge has rejected its event.
    #[error("{0}")]
    Rejected(String),
}

impl Damage {
    /// Whether the rows on both sides of it are signed, but not in one history.
    pub fn is_fork(&self) -> bool {
        self.cause == Cause::Fork
    }

    /// Whether rows are missing here.
    pub fn is_gap(&self) -> bool {
        matches!(
            self.cause,
            Cause::Missing | Cause::NotArchived { .. } | Cause::OutOfOrder { .. }
        )
    }
}
