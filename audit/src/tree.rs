//! The RFC 6962 tree over a log's lines, of which only the right edge is kept.

use sha2::{Digest, Sha256};

pub type Hash = [u8; 32];

#[derive(Clone, Default)]
pub(crate) struct Tree {
    size: u64,
    /// The roots of the complete subtrees, the largest first: one for each bit of `size`.
    peaks: Vec<Hash>,
}

pub(crate) fn leaf(line: &[u8]) -> Hash {
    Sha256::new()
        .chain_update([0])
        .chain_update(line)
        .finalize()
        .into()
}

fn node(left: &Hash, right: &Hash) -> Hash {
    Sha256::new()
        .chain_update([1])
        .chain_update(left)
        .chain_update(right)
        .finalize()
        .into()
}

impl Tree {
    /// From a row's `tree`.
    pub fn resume(size: u64, peaks: &[String]) -> Option<Self> {
        let peaks: Option<Vec<Hash>> = peaks
            .iter()
            .map(|peak| hex::decode(peak).ok()?.try_into().ok())
            .collect();
        peaks
            .filter(|peaks| peaks.len() == size.count_ones() as usize)
            .map(|peaks| Self { size, peaks })
    }

    pub fn size(&self) -> u64 {
        self.size
    }

    pub fn peaks(&self) -> Vec<String> {
        self.peaks.iter().map(hex::encode).collect()
    }

    pub fn push(&mut self, leaf: Hash) {
        let merged = self
            .peaks
            .drain(self.peaks.len() - self.size.trailing_ones() as usize..);
        let peak = merged.rfold(leaf, |right, left| node(&left, &right));
        self.peaks.push(peak);
        self.size += 1;
    }

    pub fn root(&self) -> Hash {
        self.peaks
            .iter()
            .copied()
            .rev()
            .reduce(|right, left| node(&left, &right))
            .unwrap_or(Sha256::digest([]).into())
    }
}
