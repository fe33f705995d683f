//! The digests that are recorded, and the two kinds that the hub states.

use std::io::{self, Write};
use std::path::Path;

use serde::{Deserialize, Serialize};
use sha1::Sha1;
use sha2::{Digest as _, Sha256};

use super::wanted::open_regular;

pub const SHA1_DIGITS: usize = 40;
pub const SHA256_DIGITS: usize = 64;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Digest {
    pub sha256: String,
    pub bytes: u64,
}

impl Digest {
    pub fn of(content: &[u8]) -> Self {
        Self {
            sha256: hex::encode(Sha256::digest(content)),
            bytes: content.len() as u64,
        }
    }
}

/// What the hub says of a file.
pub struct Expected {
    /// The SHA-256 of a file in Git LFS, or else Git's SHA-1 of the blob.
    pub etag: String,
    pub bytes: u64,
}

impl Expected {
    pub fn hasher(&self) -> Hasher {
        let is_git = self.etag.len() == SHA1_DIGITS;
        Hasher {
            git: is_git.then(|| Sha1::new_with_prefix(format!("blob {}\0", self.bytes))),
            ..Hasher::default()
        }
    }

    pub fn check(&self, mut hasher: Hasher) -> Option<Digest> {
        let git = hasher.git.take().map(|git| hex::encode(git.finalize()));
        let digest = hasher.finish();
        (digest.bytes == self.bytes && *git.as_ref().unwrap_or(&digest.sha256) == self.etag)
            .then_some(digest)
    }

    pub fn found_at(&self, path: &Path) -> Option<Digest> {
        let (mut file, _) = open_regular(path)
            .ok()
            .filter(|(_, bytes)| *bytes == self.bytes)?;
        let mut hasher = self.hasher();
        io::copy(&mut file, &mut hasher).ok()?;
        self.check(hasher)
    }
}

#[derive(Default)]
pub struct Hasher {
    sha256: Sha256,
    git: Option<Sha1>,
    bytes: u64,
}

impl Hasher {
    pub fn update(&mut self, chunk: &[u8]) {
        self.sha256.update(chunk);
        if let Some(git) = &mut self.git {
            git.update(chunk);
        }
        self.bytes += chunk.len() as u64;
    }

    pub fn finish(self) -> Digest {
        Digest {
            sha256: hex::encode(self.sha256.finalize()),
            bytes: self.bytes,
        }
    }
}

impl Write for Hasher {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        self.update(chunk);
        Ok(chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Only what passes this may name a file.
pub fn is_hex(text: &str, digits: usize) -> bool {
    text.len() == digits
        && text
            .bytes()
            .all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
}
