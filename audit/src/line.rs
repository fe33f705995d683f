//! One line of the log: `{"sig":"…","row":{…}}`.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::{PublicKey, SecretKey};

pub(crate) const FORMAT: u32 = 1;
/// The longest line that is written or read, newline included.
pub(crate) const MAX_BYTES: usize = 64 << 20;

const SIGNED_PREFIX: &[u8] = b"sysknife-row-v1\n";
const BEFORE_SIG: &[u8] = br#"{"sig":""#;
const SIG_CHARS: usize = 88;
const BEFORE_ROW: &[u8] = br#"","row":"#;

/// A line's RFC 6962 leaf hash, in hex.
pub(crate) type Hash = [u8; 64];
pub(crate) const NO_PREVIOUS: Hash = [b'0'; 64];

#[derive(Debug, Serialize, Deserialize)]
pub struct Row<'a, E> {
    pub v: u32,
    pub log: &'a str,
    pub seq: u64,
    pub prev: &'a str,
    pub time: Timestamp,
    pub event: E,
}

impl<'a, E: Deserialize<'a>> Row<'a, E> {
    /// This checks no signature.
    pub fn of(line: &'a [u8]) -> Option<Self> {
        serde_json::from_slice(Parts::of(line)?.row).ok()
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
        Some(Self { sig, row: rest.strip_prefix(BEFORE_ROW)?.strip_suffix(b"}")? })
    }

    pub fn signed_by(&self, key: &PublicKey) -> bool {
        let signature = BASE64_STANDARD.decode(self.sig).ok().and_then(|bytes| bytes.try_into().ok());
        signature.is_some_and(|signature| key.signed(&[SIGNED_PREFIX, self.row].concat(), &signature))
    }
}

/// The signed line for `row`, without a newline.
pub(crate) fn sign(row: &[u8], key: &SecretKey) -> Vec<u8> {
    let sig = BASE64_STANDARD.encode(key.sign(&[SIGNED_PREFIX, row].concat()));
    [BEFORE_SIG, sig.as_bytes(), BEFORE_ROW, row, b"}"].concat()
}

pub(crate) fn hash(line: &[u8]) -> Hash {
    let mut text = NO_PREVIOUS;
    let digest = Sha256::new().chain_update([0]).chain_update(line).finalize();
    hex::encode_to_slice(digest, &mut text).expect("32 bytes are 64 digits");
    text
}
