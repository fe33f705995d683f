//! One line of the log: `{"sig":"…","row":{…}}`.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::tree::Hash;
use crate::{Handover, PublicKey, SecretKey};

pub(crate) const FORMAT: u32 = 1;
/// The longest line that is written or read, newline included.
pub(crate) const MAX_BYTES: usize = 64 << 20;

const SIGNED_PREFIX: &[u8] = b"sysknife-row-v1\n";
const BEFORE_SIG: &[u8] = br#"{"sig":""#;
const SIG_CHARS: usize = 88;
const BEFORE_ROW: &[u8] = br#"","row":"#;

pub(crate) const NO_PREVIOUS: Hash = [0; 32];

#[derive(Debug, Serialize, Deserialize)]
pub struct Row<'a, E> {
    pub v: u32,
    pub log: &'a str,
    pub seq: u64,
    pub prev: &'a str,
    pub time: Timestamp,
    // Only a segment's first row has these.
    /// The right edge of the tree over all rows before this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub tree: Option<Vec<String>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub keys: Vec<Handover>,
    /// The rows before that one have been moved away.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub archived: Option<u64>,
    pub event: E,
}

impl<'a, E: Deserialize<'a>> Row<'a, E> {
    /// This checks no signature.
    pub fn of(line: &'a [u8]) -> Option<Self> {
        serde_json::from_slice(Parts::of(line)?.row).ok()
    }
}

impl<E> Row<'_, E> {
    pub(crate) fn follows(&self, hash: &Hash) -> bool {
        let mut digits = [0; 64];
        hex::encode_to_slice(hash, &mut digits).is_ok() && digits == self.prev.as_bytes()
    }
}

/// A line taken apart by position, so that the signature covers the stored bytes and no re-encoding of them.
pub(crate) struct Parts<'a> {
    sig: &'a [u8],
    pub row: &'a [u8],
}

impl<'a> Parts<'a> {
    pub fn of(line: &'a [u8]) -> Option<Self> {
        let (sig, rest) = line.strip_prefix(BEFORE_SIG)?.split_at_checked(SIG_CHARS)?;
        Some(Self {
            sig,
            row: rest.strip_prefix(BEFORE_ROW)?.strip_suffix(b"}")?,
        })
    }

    pub fn signed_by(&self, key: &PublicKey) -> bool {
        key.signed(&[SIGNED_PREFIX, self.row].concat(), self.sig)
    }
}

/// The signed line for `row`, without a newline.
pub(crate) fn sign(row: &[u8], key: &SecretKey) -> Vec<u8> {
    let sig = key.sign(&[SIGNED_PREFIX, row].concat());
    [BEFORE_SIG, sig.as_bytes(), BEFORE_ROW, row, b"}"].concat()
}
