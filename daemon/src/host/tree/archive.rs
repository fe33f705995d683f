//! Reading a tar archive without unpacking it.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use sha2::{Digest, Sha256};
use sysknife_catalogue::tree::{Archive, Compression, MAX_ARCHIVE_BYTES, list_command};
use sysknife_catalogue::{Command, Program};

use super::{Spot, over_limit};
use crate::caller::Credentials;
use crate::host::program;

const LIST_TIME: Duration = Duration::from_secs(300);

/// Opens the regular file at the real path `path`.
pub fn open(path: &str) -> io::Result<File> {
    match Spot::open(path)?.hold()? {
        None => Err(nix::Error::ENOENT.into()),
        Some(held) if !held.found.is_file() => Err(io::Error::other("it is not a regular file")),
        Some(held) if held.found.len() > MAX_ARCHIVE_BYTES => Err(over_limit(format!(
            "it is over {} GiB",
            MAX_ARCHIVE_BYTES >> 30
        ))),
        Some(held) => File::open(held.path()),
    }
}

/// `file` is what [`open`] returned for `path`.
pub fn examine(path: &str, mut file: File) -> io::Result<Archive> {
    let mut digest = Sha256::new();
    let mut buffer = vec![0; 1 << 16];
    let mut content = (&file).take(MAX_ARCHIVE_BYTES);
    while let count @ 1.. = content.read(&mut buffer)? {
        digest.update(&buffer[..count]);
    }
    file.rewind()?;
    let listing = read_unapproved(list_command(), file)?;
    // The two are read at different moments; whoever rewrites the file in between gets a digest that fits no archive.
    let digest = hex::encode(
        Sha256::new()
            .chain_update(digest.finalize())
            .chain_update(&listing)
            .finalize(),
    );
    Ok(Archive {
        path: path.into(),
        digest,
        listing,
    })
}

/// What `reader` prints for `file`. Nobody may have approved that yet, so it gets no rights but this descriptor.
pub fn read_unapproved(reader: Command, file: File) -> io::Result<String> {
    let stranger = program::stranger();
    let user = stranger.as_ref();
    if reader.program == Program::Tar {
        return read_with(reader, file, user, LIST_TIME);
    }
    program::run_on(&reader, || Ok(file), user, LIST_TIME, &|_| {})
        .and_then(|output| output.text())
        .map_err(io::Error::other)
}

/// What `tar` prints for the archive `file`. Listing and unpacking both come here, so that they take it for the same
/// format: a file can be valid in two.
pub fn read_with(
    tar: Command,
    file: File,
    user: Option<&Credentials>,
    time: Duration,
) -> io::Result<String> {
    let mut start = [0; 512];
    file.read_at(&mut start, 0)?;
    // tar does not work out the compression of its standard input.
    let compression = Compression::of_content(&start);
    if let Some(lacking) = compression
        .map(|compression| compression.program)
        .filter(|tool| program::locate(tool.name()).is_none())
    {
        return Err(io::Error::other(program::missing(lacking)));
    }
    let command = tar
        .args(compression.map(Compression::tar_option))
        .arg("--file=-");
    program::run_on(&command, || Ok(file), user, time, &|_| {})
        .and_then(|output| output.text())
        .map_err(io::Error::other)
}
