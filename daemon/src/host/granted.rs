//! Opening a file by a grant: with root's rights, but never outside the granted folder.

use std::fs::File;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;

use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, OpenHow, ResolveFlag, openat2};
use sysknife_base::{Refusal, Result, text};
use sysknife_catalogue::grant;

use super::{OwnFiles, by_descriptor, file_error};

/// A key's file says so at its start, after at most a chain of certificates.
const KEY_SEARCH_BYTES: usize = 64 << 10;

/// `path` is spelt as lying below the real path `folder`.
pub fn open(own: &OwnFiles, folder: &str, path: &str, flags: OFlag) -> Result<File> {
    let closed = |cause: &str| {
        Refusal::forbidden(
            format!("the grant does not cover {}: {cause}", text::word(path)),
            "send the read as a step of a plan, which a person approves",
        )
    };
    let below = Path::new(".").join(
        Path::new(path)
            .strip_prefix(folder)
            .map_err(|_| closed("it is elsewhere"))?,
    );
    if grant::has_secret_name(&below.to_string_lossy()) {
        return Err(closed(
            "its name is that of credentials, is hidden, or has `..`",
        ));
    }
    let refusal = |errno| match errno {
        Errno::ELOOP => closed("links are not followed"),
        Errno::EXDEV => {
            closed("it is on another file system, whose folder needs a grant of its own")
        }
        other => file_error(path, &other.into()),
    };
    // By its name alone at first, since opening a device can have an effect.
    let by_name = OpenHow::new().flags(OFlag::O_PATH | OFlag::O_CLOEXEC);
    let top = openat2(
        AT_FDCWD,
        folder,
        by_name.resolve(ResolveFlag::RESOLVE_NO_SYMLINKS),
    )
    .map_err(refusal)?;
    let beneath = ResolveFlag::RESOLVE_NO_SYMLINKS
        | ResolveFlag::RESOLVE_BENEATH
        | ResolveFlag::RESOLVE_NO_XDEV;
    let handle = File::from(openat2(&top, &below, by_name.resolve(beneath)).map_err(refusal)?);
    own.refuse_inside(path)?;

    let found = handle
        .metadata()
        .map_err(|error| file_error(path, &error))?;
    if !found.is_file() && !found.is_dir() {
        return Err(closed("it is not a regular file"));
    }
    if found.is_file() && found.nlink() > 1 {
        return Err(closed(
            "it is a hard link, and so may be a file from elsewhere",
        ));
    }
    let file = File::from(
        nix::fcntl::open(
            &*by_descriptor(&handle),
            flags | OFlag::O_CLOEXEC,
            nix::sys::stat::Mode::empty(),
        )
        .map_err(refusal)?,
    );
    let mut start = vec![0; KEY_SEARCH_BYTES];
    let count = file.read_at(&mut start, 0).unwrap_or(0);
    if String::from_utf8_lossy(&start[..count]).contains("PRIVATE KEY") {
        return Err(closed("it holds a private key"));
    }
    Ok(file)
}
