//! The files of the log's signing key.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};

use sysknife_audit::{PublicKey, SecretKey, Writer};
use sysknife_base::Result;

use crate::store::{require_own, unusable, write_whole};

/// The first key, whichever signs now.
pub const PUBLIC: &str = "audit.pub";
const SECRET: &str = "audit.key";
/// The new key, from before its first row is written until it has replaced the old one.
const NEXT: &str = "audit.next";

pub struct Keys(pub PathBuf);

impl Keys {
    /// Made on first use.
    pub fn signing(&self, log: &Path) -> Result<SecretKey> {
        let secret = self.0.join(SECRET);
        let load = || {
            if !secret.exists() && sysknife_audit::segments(log)?.is_empty() {
                write_whole(&secret, SecretKey::generate()?.to_pem().as_bytes(), 0o600)?;
            }
            self.settle(log)?;
            read(&secret)
        };
        load().map_err(|error| unusable(&secret, &error))
    }

    pub fn publish(&self, first: &PublicKey) -> Result<()> {
        let path = self.0.join(PUBLIC);
        let pem = first.to_pem();
        match fs::read_to_string(&path) {
            Ok(found) if found == pem => Ok(()),
            _ => write_whole(&path, pem.as_bytes(), 0o644).map_err(|error| unusable(&path, &error)),
        }
    }

    pub fn prepare_next(&self) -> io::Result<SecretKey> {
        let key = SecretKey::generate()?;
        write_whole(&self.0.join(NEXT), key.to_pem().as_bytes(), 0o600).map(|()| key)
    }

    /// Ends a rotation, also one that a crash broke off, in the way that the log says.
    pub fn settle(&self, log: &Path) -> io::Result<()> {
        let next = self.0.join(NEXT);
        if !next.exists() {
            return Ok(());
        }
        match Writer::rotated_key(log)? == Some(read(&next)?.public()) {
            true => fs::rename(&next, self.0.join(SECRET)),
            false => fs::remove_file(&next),
        }
    }

    /// Whether the files that the next start will load are still those of these keys.
    pub fn problem(&self, first: &PublicKey, current: &PublicKey) -> Option<String> {
        let check = |name: &str, closed_bits, is_ours: &dyn Fn(&str) -> bool| {
            let path = self.0.join(name);
            match require_own(&path, closed_bits).and_then(|()| fs::read_to_string(&path)) {
                Ok(pem) => (!is_ours(&pem))
                    .then(|| format!("{} is not the key that signs the log", path.display())),
                Err(error) => Some(format!("{}: {error}", path.display())),
            }
        };
        check(SECRET, 0o077, &|pem| {
            SecretKey::from_pem(pem).is_ok_and(|key| key.public() == *current)
        })
        .or_else(|| check(PUBLIC, 0o022, &|pem| pem == first.to_pem()))
    }
}

fn read(path: &Path) -> io::Result<SecretKey> {
    require_own(path, 0o077)?;
    SecretKey::from_pem(&fs::read_to_string(path)?).map_err(io::Error::other)
}
