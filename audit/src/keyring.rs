//! The keys of one log. Each has named the next, so the first one vouches for all.

use serde::{Deserialize, Serialize};

use crate::{PublicKey, SecretKey};

/// From row `seq` on, `key` signs in place of `by`. Keys and the signature are base64.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Handover {
    pub seq: u64,
    /// That row's, so that the old key also vouches for all that it had signed.
    pub prev: String,
    pub by: String,
    pub key: String,
    pub sig: String,
}

#[derive(Clone)]
pub(crate) struct Keyring {
    pub first: PublicKey,
    pub log_id: String,
    pub current: PublicKey,
    pub handovers: Vec<Handover>,
}

impl Handover {
    fn message(&self, log_id: &str) -> Vec<u8> {
        format!(
            "sysknife-key-v1\n{log_id}\n{}\n{}\n{}\n",
            self.seq, self.prev, self.key
        )
        .into()
    }
}

impl Keyring {
    pub fn new(first: &PublicKey) -> Self {
        Self {
            first: first.clone(),
            log_id: first.log_id(),
            current: first.clone(),
            handovers: Vec::new(),
        }
    }

    /// None unless `all` are this ring's handovers and then others, each signed by the key before it.
    pub fn extended(&self, all: &[Handover]) -> Option<Self> {
        let mut ring = self.clone();
        for next in all.strip_prefix(&self.handovers[..])? {
            let is_signed = next.by == ring.current.to_base64()
                && ring
                    .current
                    .signed(&next.message(&ring.log_id), next.sig.as_bytes());
            if !is_signed {
                return None;
            }
            ring.current = PublicKey::from_base64(&next.key)?;
            ring.handovers.push(next.clone());
        }
        Some(ring)
    }

    pub fn handed_over(&self, old: &SecretKey, new: &PublicKey, seq: u64, prev: String) -> Self {
        let mut handover = Handover {
            seq,
            prev,
            by: self.current.to_base64(),
            key: new.to_base64(),
            sig: String::new(),
        };
        handover.sig = old.sign(&handover.message(&self.log_id));
        Self {
            current: new.clone(),
            handovers: [&self.handovers[..], &[handover]].concat(),
            ..self.clone()
        }
    }
}
