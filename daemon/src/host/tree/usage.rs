//! Adding up the space that a tree takes.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Instant;

use sysknife_catalogue::tree::{Large, Usage, UsageQuery};

use super::{Held, Met};

/// A folder that the walk is in.
struct Open {
    total: Large,
    is_named: bool,
    /// Whether the names in it may be reported.
    shows_names: bool,
}

/// What is in one of `ours`, given as device and inode, is counted but not named.
pub fn usage(folder: File, query: &UsageQuery, ours: &[(u64, u64)]) -> io::Result<Usage> {
    let top = Held::top(folder)?;
    let start = Instant::now();
    let path = std::fs::read_link(top.path())?;
    if ["/proc", "/sys"]
        .iter()
        .any(|kernel| path.starts_with(kernel))
    {
        return Err(io::Error::other(
            "it belongs to the kernel, and takes no space",
        ));
    }
    let is_public = |mode: u32| !query.public_names || mode & 0o005 == 0o005;
    let top_is_public = path.ancestors().all(|above| {
        above
            .metadata()
            .is_ok_and(|metadata| is_public(metadata.mode()))
    });
    let named = |name: &Path| path.join(name).to_string_lossy().into_owned();
    let mut usage = Usage {
        complete: true,
        ..Usage::default()
    };
    let mut open = Vec::new();
    let mut counted = HashSet::new();

    let walked = top.walk(&mut |met| {
        match met {
            _ if start.elapsed() > query.time => return Err(ErrorKind::TimedOut.into()),
            Met::Obstacle(error) if error.kind() == ErrorKind::PermissionDenied => {
                usage.unreadable += 1
            }
            Met::Obstacle(_) => usage.complete = false,
            Met::Mount(name) if !query.public_names => usage.mount_points.push(named(name)),
            Met::Mount(_) => {}
            Met::Entry(Held { name, found, .. }) => {
                let depth = name.iter().count();
                let identity = (found.dev(), found.ino());
                close(&mut open, depth, &mut usage, query);
                let is_new = found.is_dir() || found.nlink() == 1 || counted.insert(identity);
                let bytes = if is_new { found.blocks() * 512 } else { 0 };
                let modified = jiff::Timestamp::from_second(found.mtime()).unwrap_or_default();
                let total = Large {
                    path: named(name),
                    bytes,
                    modified,
                };
                let is_named = open.last().map_or(top_is_public, |above| above.shows_names);
                usage.entries += 1;
                usage.bytes += bytes;
                for above in &mut open {
                    above.total.bytes += bytes;
                }
                if found.is_dir() {
                    let shows_names =
                        is_named && is_public(found.mode()) && !ours.contains(&identity);
                    open.push(Open {
                        total,
                        is_named: is_named && (1..=query.depth).contains(&depth),
                        shows_names,
                    });
                } else if is_named && found.is_file() {
                    rank(&mut usage.largest_files, total, query.count);
                }
            }
        }
        Ok(())
    });
    usage.complete &= walked.is_ok() && usage.unreadable == 0;
    close(&mut open, 0, &mut usage, query);
    Ok(usage)
}

fn close(open: &mut Vec<Open>, depth: usize, usage: &mut Usage, query: &UsageQuery) {
    for folder in open.drain(depth..).filter(|folder| folder.is_named) {
        rank(&mut usage.largest_folders, folder.total, query.count);
    }
}

fn rank(largest: &mut Vec<Large>, entry: Large, count: usize) {
    largest.insert(
        largest.partition_point(|other| other.bytes >= entry.bytes),
        entry,
    );
    largest.truncate(count);
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn a_count_that_runs_out_of_time_says_that_it_is_incomplete() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("file"), "x").unwrap();
        let is_complete = |time| {
            let query = UsageQuery {
                depth: 1,
                count: 1,
                public_names: false,
                time,
            };
            usage(File::open(folder.path()).unwrap(), &query, &[])
                .unwrap()
                .complete
        };
        assert_eq!(
            [Duration::ZERO, Duration::MAX].map(is_complete),
            [false, true]
        );
    }
}
