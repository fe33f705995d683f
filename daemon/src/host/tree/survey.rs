//! Taking stock of a tree that a step is to change.

use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;

use serde::de::DeserializeOwned;
use sysknife_base::{Refusal, text};
use sysknife_catalogue::own::{is_installed_path, is_within};
use sysknife_catalogue::tree::{MAX_ENTRIES, Tree};

use super::{Held, Met, Spot, over_limit, unless_gone};

/// The tree at the real path `path`, and its top. Fails if it holds one of `ours`, given as device and inode.
pub fn survey(
    path: &str,
    deep: bool,
    ours: &[(u64, u64)],
) -> io::Result<(Tree, Option<(Spot, Held)>)> {
    if ["/proc", "/sys", "/dev"]
        .iter()
        .any(|folder| is_within(path, folder))
        && !is_within(path, "/dev/shm")
    {
        return Err(io::Error::other("it belongs to the kernel"));
    }
    let mut tree = Tree::empty(path, jiff::Timestamp::now().as_second());
    let Some(spot) = unless_gone(Spot::open(path))? else {
        return Ok((tree, None));
    };
    let Some(top) = spot.hold()? else {
        return Ok((tree, None));
    };
    tree.is_mount_point = spot.is_mount_point();
    tree.origin = top.origin();
    let mut meet = |met: Met| match met {
        Met::Entry(_) if tree.items.len() == MAX_ENTRIES => Err(over_limit(format!(
            "it has more than {MAX_ENTRIES} entries"
        ))),
        Met::Entry(entry) => {
            let path = tree.path_of(&entry.name);
            if is_installed_path(&path) || ours.contains(&(entry.found.dev(), entry.found.ino())) {
                // The entry's own name may be one that the requester cannot see.
                return Err(io::Error::other(Refusal::protected(format!(
                    "something in {}",
                    text::word(&tree.path)
                ))));
            }
            tree.items.push(entry.item());
            Ok(())
        }
        Met::Mount(name) => {
            tree.mounts.push(name.into());
            Ok(())
        }
        Met::Obstacle(error) => Err(error),
    };
    if deep {
        top.walk(&mut meet)
    } else {
        meet(Met::Entry(&top))
    }?;
    Ok((tree, Some((spot, top))))
}

/// The changes of owner and mode, or of ACLs, that a worker kept for undo.
pub fn records<R: DeserializeOwned>(kept: &str) -> io::Result<Vec<R>> {
    Ok(serde_json::from_slice(&std::fs::read(kept)?)?)
}

pub fn error(path: &str, error: io::Error) -> Refusal {
    error.downcast::<Refusal>().unwrap_or_else(|error| {
        let cause = format!("{}: {error}", text::word(path));
        match error.kind() {
            ErrorKind::FileTooLarge => {
                Refusal::limit(cause, "work on smaller parts of it, one at a time")
            }
            ErrorKind::StorageFull => {
                Refusal::unavailable(cause, "free space first: see disk.usage")
            }
            ErrorKind::CrossesDevices => Refusal::invalid(
                cause,
                "between file systems, use archive.create and archive.extract",
            ),
            _ => Refusal::invalid(cause, "look at the path with file.list"),
        }
    })
}
