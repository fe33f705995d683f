//! Reading and copying files that are known by their digest.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;

use sha2::{Digest, Sha256};
use sysknife_base::{Refusal, text};
use sysknife_catalogue::{FileType, Pinned};

use super::files;
use super::tree::Spot;

/// Opens the regular file at the real path `path`.
pub fn open(path: &str) -> io::Result<File> {
    match Spot::open(path)?.hold()? {
        None => Err(nix::Error::ENOENT.into()),
        Some(held) if !held.found.is_file() => Err(io::Error::other("it is not a regular file")),
        Some(held) if held.found.len() > Pinned::MAX_BYTES => {
            Err(io::Error::other(Refusal::limit(
                format!(
                    "{} is over {} GiB",
                    text::word(path),
                    Pinned::MAX_BYTES >> 30
                ),
                "an administrator must handle a file of this size by hand",
            )))
        }
        Some(held) => File::open(held.path()),
    }
}

/// Describes `file`, which is at `path`.
pub fn pin(path: &str, file: &File) -> io::Result<Pinned> {
    read_into(path, file, io::sink())
}

/// Copies the file that `expected` describes into `copy`. Fails if what was copied has another digest.
pub fn copy(expected: &Pinned, copy: &File) -> io::Result<()> {
    let path = &expected.path;
    if read_into(path, &open(path)?, copy)?.sha256 == expected.sha256 {
        return Ok(());
    }
    Err(io::Error::other(Refusal::changed(text::word(path))))
}

/// Type, size and digest come from one reading, so they agree even if the file is rewritten meanwhile.
fn read_into(path: &str, file: &File, mut copy: impl Write) -> io::Result<Pinned> {
    // A file that keeps growing must not keep us reading.
    let length = file.metadata()?.len();
    let mut digest = Sha256::new();
    let mut buffer = vec![0; 1 << 18];
    let mut file_type = FileType::Text;
    let mut bytes = 0;
    while bytes < length {
        let count = (length - bytes).min(buffer.len() as u64) as usize;
        let piece = &mut buffer[..count];
        file.read_exact_at(piece, bytes)?;
        if bytes == 0 {
            file_type = FileType::of(&piece[..count.min(FileType::START_BYTES)]);
        }
        digest.update(&*piece);
        copy.write_all(piece)?;
        bytes += count as u64;
    }
    Ok(Pinned {
        path: path.into(),
        sha256: hex::encode(digest.finalize()),
        bytes,
        file_type,
        meta: files::meta_of(file)?,
    })
}
