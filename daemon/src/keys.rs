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
    /// Loads the key that signs, or makes one if the log is empty.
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
        write_whole(&self.0.join(NEXT), key.to_pem().as_bytes(), 0o600)?;
        Ok(key)
    }

    /// Ends a rotation, also one that a crash broke off, in the way that the log says.
    pub fn settle(&self, log: &Path) -> io::Result<()> {
        let next = self.0.join(NEXT);
        if !next.exists() {
            return Ok(());
        }
        let has_signed = Writer::rotated_key(log)? == Some(read(&next)?.public());
        if has_signed {
            fs::rename(&next, self.0.join(SECRET))
        } else {
            fs::remove_file(&next)
        }
    }

    /// Whether the files that the next start will load are still those of these keys.
    pub fn problem(&self, first: &PublicKey, current: &PublicKey) -> Option<String> {
        let is_current =
            |pem: &str| SecretKey::from_pem(pem).is_ok_and(|key| key.public() == *current);
        if let Some(problem) = self.file_problem(SECRET, 0o077, is_current) {
            return Some(problem);
        }
        self.file_problem(PUBLIC, 0o022, |pem| pem == first.to_pem())
    }

    fn file_problem(
        &self,
        name: &str,
        forbidden_bits: u32,
        is_expected: impl Fn(&str) -> bool,
    ) -> Option<String> {
        let path = self.0.join(name);
        match require_own(&path, forbidden_bits).and_then(|()| fs::read_to_string(&path)) {
            Ok(pem) if is_expected(&pem) => None,
            Ok(_) => Some(format!(
                "{} is not the key that signs the log",
                path.display()
            )),
            Err(error) => Some(format!("{}: {error}", path.display())),
        }
    }
}

fn read(path: &Path) -> io::Result<SecretKey> {
    require_own(path, 0o077)?;
    SecretKey::from_pem(&fs::read_to_string(path)?).map_err(io::Error::other)
}
