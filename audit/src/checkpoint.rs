//! A signed statement of a log's length and root hash: a C2SP `tlog-checkpoint`, in a C2SP `signed-note`.

use base64::prelude::{BASE64_STANDARD as BASE64, Engine};
use sha2::{Digest, Sha256};

use crate::keyring::{Handover, Keyring};
use crate::tree::Hash;
use crate::{PublicKey, SecretKey};

const ED25519: u8 = 1;

/// What the first `size` rows of a log hashed to.
#[derive(Clone, Debug, PartialEq)]
pub struct Checkpoint {
    pub size: u64,
    pub(crate) root: Hash,
}

/// Why a note is not a checkpoint of this log.
#[derive(Debug, PartialEq, thiserror::Error)]
pub enum CheckpointError {
    #[error("it is no checkpoint: that has three lines, an empty one, and a signature")]
    Malformed,
    #[error("it is of another log than this key's")]
    OtherLog,
    #[error("it was changed, or signed with another key")]
    Forged,
}

fn origin(ring: &Keyring) -> String {
    format!("sysknife/{}", ring.log_id)
}

fn key_id(ring: &Keyring) -> Vec<u8> {
    Sha256::new_with_prefix(origin(ring))
        .chain_update([b'\n', ED25519])
        .chain_update(ring.current.bytes())
        .finalize()[..4]
        .into()
}

impl Checkpoint {
    /// It carries the handovers, so that it can be checked against a log that was cut before one.
    pub(crate) fn signed(&self, ring: &Keyring, key: &SecretKey) -> String {
        let handovers = ring.handovers.iter().map(|handover| {
            format!(
                "key {} {} {} {} {}\n",
                handover.seq, handover.prev, handover.by, handover.key, handover.sig
            )
        });
        let text = format!(
            "{}\n{}\n{}\n{}",
            origin(ring),
            self.size,
            BASE64.encode(self.root),
            String::from_iter(handovers)
        );
        let signature = [
            key_id(ring),
            BASE64
                .decode(key.sign(text.as_bytes()))
                .expect("it is base64"),
        ]
        .concat();
        format!("{text}\n— {} {}\n", origin(ring), BASE64.encode(signature))
    }

    /// Reads a note that may have been mailed or pasted. Others' signatures, such as a witness's, are passed over.
    pub fn open(note: &str, first_key: &PublicKey) -> Result<Self, CheckpointError> {
        let lines = note
            .trim_start_matches('\u{feff}')
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty());
        let (signatures, text): (Vec<_>, Vec<_>) = lines.partition(|line| line.starts_with("— "));
        let ([name, size, root, handovers @ ..], [_, ..]) = (&text[..], &signatures[..]) else {
            return Err(CheckpointError::Malformed);
        };
        let checkpoint = Self::parse(size, root).ok_or(CheckpointError::Malformed)?;
        let handovers: Option<Vec<_>> = handovers.iter().map(|line| handover(line)).collect();
        let handovers = handovers.ok_or(CheckpointError::Malformed)?;
        let ring = Keyring::new(first_key);
        if *name != origin(&ring) {
            return Err(CheckpointError::OtherLog);
        }
        let ring = ring.extended(&handovers).ok_or(CheckpointError::Forged)?;
        let message = text.join("\n") + "\n";
        let is_ours = |line: &&str| {
            let bytes = line
                .strip_prefix(&format!("— {name} "))
                .and_then(|encoded| BASE64.decode(encoded).ok())
                .unwrap_or_default();
            bytes
                .strip_prefix(&key_id(&ring)[..])
                .is_some_and(|signature| {
                    ring.current
                        .signed(message.as_bytes(), BASE64.encode(signature).as_bytes())
                })
        };
        if signatures.iter().any(is_ours) {
            Ok(checkpoint)
        } else {
            Err(CheckpointError::Forged)
        }
    }

    fn parse(size: &str, root: &str) -> Option<Self> {
        Some(Self {
            size: size.parse().ok()?,
            root: BASE64.decode(root).ok()?.try_into().ok()?,
        })
    }
}

fn handover(line: &str) -> Option<Handover> {
    let ["key", seq, prev, by, key, sig] = line.split(' ').collect::<Vec<_>>()[..] else {
        return None;
    };
    Some(Handover {
        seq: seq.parse().ok()?,
        prev: prev.into(),
        by: by.into(),
        key: key.into(),
        sig: sig.into(),
    })
}
