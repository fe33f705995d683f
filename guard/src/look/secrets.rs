//! Files that have the name of a secret and are none: certificates, public keys, source code, and new files.

use std::fs;
use std::path::Path;

use sysknife_shell::{Access, Disk};

use super::{is_missing, text_of};
use crate::words::is_in;

const MAX_FILES_IN_FOLDER: usize = 100;
const SOURCE_ENDINGS: &str = "c cc cpp h hpp cs go rs java kt scala swift m py pyi rb php pl lua js mjs cjs jsx ts mts tsx vue \
    svelte dart ex exs erl hs ml clj zig proto md mdx rst adoc html css scss";
/// What may follow `-----BEGIN ` in a file that holds no secret.
const PUBLIC_LABELS: [&str; 9] = [
    "CERTIFICATE",
    "TRUSTED CERTIFICATE",
    "CERTIFICATE REQUEST",
    "NEW CERTIFICATE REQUEST",
    "X509 CRL",
    "PUBLIC KEY",
    "RSA PUBLIC KEY",
    "DH PARAMETERS",
    "PGP PUBLIC KEY BLOCK",
];

pub struct RealDisk<'a> {
    pub project: Option<&'a Path>,
}

impl Disk for RealDisk<'_> {
    fn is_harmless(&self, access: Access, path: &str) -> bool {
        let path = Path::new(path);
        if is_missing(path) {
            return self.may_come_to_be(access, path);
        }
        if path.is_dir() {
            return path.join("pyvenv.cfg").exists() || self.holds_no_secret(path);
        }
        self.is_public_or_source(path)
    }
}

impl RealDisk<'_> {
    /// For a file that does not exist. The command may make it before it reads it, so the name still counts for something.
    fn may_come_to_be(&self, access: Access, path: &Path) -> bool {
        let name = path
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .to_lowercase();
        let is_in_project = self
            .project
            .is_some_and(|project| path.starts_with(project));
        if name.starts_with(".env") {
            let creates = matches!(
                access,
                Access::Create | Access::Replace | Access::Put | Access::Edit
            );
            // direnv runs `.envrc`.
            return creates && is_in_project && !name.starts_with(".envrc");
        }
        if name.ends_with(".pem") || name.ends_with(".key") {
            let is_named_private =
                name.contains("priv") || name.contains("key") && !name.contains("pub");
            return access.changes() || !is_named_private;
        }
        is_in_project && is_source(path)
    }

    fn holds_no_secret(&self, folder: &Path) -> bool {
        let mut files = 0;
        let mut ahead = vec![folder.to_owned()];
        while let Some(folder) = ahead.pop() {
            let Ok(entries) = fs::read_dir(folder) else {
                return false;
            };
            for entry in entries
                .flatten()
                .filter(|entry| entry.file_name() != "__pycache__")
            {
                files += 1;
                let Ok(kind) = entry.file_type() else {
                    return false;
                };
                if files > MAX_FILES_IN_FOLDER || kind.is_symlink() {
                    return false;
                }
                if kind.is_dir() {
                    ahead.push(entry.path());
                } else if !self.is_public_or_source(&entry.path()) {
                    return false;
                }
            }
        }
        files > 0
    }

    fn is_public_or_source(&self, path: &Path) -> bool {
        let Some(text) = text_of(path) else {
            return false;
        };
        if is_source(path) {
            let is_committed =
                |project| path.starts_with(project) && sysknife_rewind::is_tracked(project, path);
            return self.project.is_some_and(is_committed);
        }
        let is_key_file = path.extension().is_some_and(|ending| {
            ending.eq_ignore_ascii_case("pem")
                || ending.eq_ignore_ascii_case("key")
                || ending == "crt"
        });
        is_key_file && is_public(&text)
    }
}

fn is_source(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let ending = path.extension().unwrap_or_default().to_string_lossy();
    is_in(SOURCE_ENDINGS, &ending) && !name.starts_with(".env")
}

/// Whether it holds certificates or public keys, and no other key.
fn is_public(text: &str) -> bool {
    let mut labels = text.split("-----BEGIN ").skip(1).peekable();
    if labels.peek().is_none() {
        let mut lines = text
            .lines()
            .filter(|line| !line.trim().is_empty())
            .peekable();
        return lines.peek().is_some()
            && lines.all(|line| line.starts_with("ssh-") || line.starts_with("ecdsa-"));
    }
    labels.all(|block| PUBLIC_LABELS.contains(&block.split("-----").next().unwrap_or_default()))
}
