//! Reading and replacing a file that belongs to the user and to another program.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};
use std::string::FromUtf8Error;

use nix::unistd::{AccessFlags, access};
use tempfile::NamedTempFile;

/// Claude Code keeps its state beside its servers, and the file reaches tens of megabytes.
const MAX_BYTES: u64 = 128 << 20;

/// None if there is no such file.
pub fn read(path: &Path) -> io::Result<Option<String>> {
    match path.metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound && path.is_symlink() => Err(
            io::Error::other("it is a link to a file that does not exist"),
        ),
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        Ok(found) if !found.is_file() => Err(io::Error::other("it is not a file")),
        Ok(found) if found.len() > MAX_BYTES => Err(io::Error::other(format!(
            "it is over {} MiB",
            MAX_BYTES >> 20
        ))),
        _ => {
            let mut bytes = Vec::new();
            File::open(path)?.take(MAX_BYTES).read_to_end(&mut bytes)?;
            String::from_utf8(bytes)
                .map(Some)
                .map_err(|error| not_utf8(&error))
        }
    }
}

fn not_utf8(error: &FromUtf8Error) -> io::Error {
    let (before, rest) = error.as_bytes().split_at(error.utf8_error().valid_up_to());
    io::Error::other(match (before, rest) {
        ([], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) => {
            "it is saved as UTF-16, and must be UTF-8".into()
        }
        _ => format!(
            "line {} is not UTF-8",
            before.split(|byte| *byte == b'\n').count()
        ),
    })
}

/// Beside the link if `path` is one, and so out of a dotfiles repository.
pub fn backup_of(path: &Path) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(".sysknife.bak");
    name.into()
}

/// The copy is private, since the original may hold tokens.
pub fn back_up(backup: &Path, text: &str) -> io::Result<()> {
    crate::git::ignore(backup)?;
    rename(draft(backup, text)?, backup)
}

/// With the mode of `model`. The group's rights go only to the same group.
pub fn create_like(path: &Path, text: &str, model: &Path) -> io::Result<()> {
    let new = draft(path, text)?;
    let model = model.metadata()?;
    let kept = if fchown(new.as_file(), Some(model.uid()), Some(model.gid())).is_ok() {
        0o777
    } else {
        0o700
    };
    new.as_file()
        .set_permissions(Permissions::from_mode(model.mode() & kept))?;
    rename(new, path)
}

pub fn require_writable(path: &Path) -> io::Result<()> {
    // A rename would get past a file that its owner has made read-only.
    if path.exists() {
        Ok(access(path, AccessFlags::W_OK)?)
    } else {
        Ok(())
    }
}

/// Through any link, and with the mode, owner and group that it had. A new file is private.
pub fn replace(path: &Path, text: &str) -> io::Result<()> {
    let Ok(old) = path.metadata() else {
        return rename(draft(path, text)?, path);
    };
    let path = fs::canonicalize(path)?;
    let new = draft(&path, text)?;
    // A rename is all or nothing, but would part the file from its other names, or from a group that is not this user's.
    if old.nlink() > 1 || fchown(new.as_file(), Some(old.uid()), Some(old.gid())).is_err() {
        drop(new);
        return fs::write(&path, text);
    }
    new.as_file().set_permissions(old.permissions())?;
    rename(new, &path)
}

fn draft(beside: &Path, text: &str) -> io::Result<NamedTempFile> {
    let folder = beside.parent().unwrap_or(beside);
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let mut new = NamedTempFile::new_in(folder)?;
    new.write_all(text.as_bytes())?;
    Ok(new)
}

fn rename(new: NamedTempFile, path: &Path) -> io::Result<()> {
    new.as_file().sync_all()?;
    new.persist(path).map(drop).map_err(|error| error.error)
}
