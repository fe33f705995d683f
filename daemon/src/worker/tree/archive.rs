//! Packing and unpacking. tar is given descriptors instead of names, and writes only where no user can reach.

use std::ffi::OsStr;
use std::fs::{self, DirBuilder, File};
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use sysknife_base::text;
use sysknife_catalogue::step::tree::{TreeStep, Work};
use sysknife_catalogue::tree::{
    Compression, MAX_ARCHIVE_BYTES, MAX_KEPT_BYTES, Permissions, Tree, members,
};
use sysknife_catalogue::{Bytes, Program};

use super::{Worker, changed, unless_missing};
use crate::host::tree::{self, Held, Met, Spot};
use crate::host::{files, program};
use crate::store::{private_file, write_whole};

const TAR_TIME: Duration = Duration::from_secs(4 * 3600);
/// Everything about a file that tar can keep.
const FAITHFUL: [&str; 3] = ["--xattrs", "--xattrs-include=*", "--acls"];

impl Worker<'_> {
    pub(super) fn pack(&mut self, path: &str, archive: &str) -> io::Result<()> {
        let (tree, found) = self.survey(path, true)?;
        let (_, top) = found
            .filter(|(_, top)| top.found.is_dir())
            .ok_or_else(|| changed(path))?;
        let target = self.survey(archive, false)?.0;
        let contents = tree.contents();
        if target.top().is_some() {
            return if target.origin == Some(contents.to_string()) {
                Ok(())
            } else {
                Err(changed(archive))
            };
        }
        let (target, staging) = self.stage_beside(archive)?;
        let file = Held::top(staging.create("archive")?)?;
        write_archive(&tree, &top, &file, Compression::of_name(archive))?;
        file.set_origin(&contents.to_string());
        let way_back = TreeStep::new(
            archive,
            Work::DropArchive {
                source: path.into(),
                contents,
            },
        );
        self.remember_tree(TreeStep {
            pin: Some(fs::metadata(file.path())?.len()),
            ..way_back
        })?;
        self.publish(&staging.folder.spot("archive")?, &target)
    }

    pub(super) fn drop_archive(
        &mut self,
        step: &TreeStep,
        source: &str,
        contents: u64,
    ) -> io::Result<()> {
        let (_, Some((spot, file))) = self.survey(&step.path, false)? else {
            return Ok(());
        };
        if !file.found.is_file() || Some(file.found.len()) != step.pin {
            return Err(changed(&step.path));
        }
        if self
            .survey(source, true)
            .is_ok_and(|(tree, _)| tree.contents() == contents)
        {
            spot.remove(false)?;
            self.acted = true;
        } else if self.reversing {
            let kept = format!(
                "{} stays, since it may be the only copy",
                text::word(&step.path)
            );
            self.not_reversed
                .push(self.plan.parts[self.part].sentence(&kept));
        }
        Ok(())
    }

    pub(super) fn unpack(&mut self, step: &TreeStep) -> io::Result<()> {
        let Work::Unpack {
            archive,
            digest,
            strip_top_folder,
            outside_links,
            user,
            group,
        } = &step.work
        else {
            return Ok(());
        };
        if self.survey(&step.path, false)?.1.is_some() {
            return Err(changed(&step.path));
        }
        let uid = files::user_id(user)?;
        let gid = files::group_id(group)?;
        let (target, staging) = self.stage_beside(&step.path)?;
        // What is checked is a copy of our own, which cannot change before tar reads it.
        io::copy(
            &mut tree::archive::open(archive)?.take(MAX_ARCHIVE_BYTES),
            &mut staging.create("archive")?,
        )?;
        let copy = Held::top(File::open(staging.path("archive"))?)?;
        let examined = tree::archive::examine(archive, File::open(copy.path())?)?;
        if examined.digest != *digest {
            return Err(changed(archive));
        }
        members(&examined.listing, *strip_top_folder, *outside_links).map_err(io::Error::other)?;

        let (mut spot, mut top) =
            staging.extract(&copy, &["--no-same-owner", "--no-same-permissions"])?;
        if *strip_top_folder {
            let only = fs::read_dir(top.path())?
                .next()
                .ok_or_else(|| changed(archive))??
                .file_name();
            spot = top.spot(only)?;
            top = spot
                .hold()?
                .filter(|top| top.found.is_dir())
                .ok_or_else(|| changed(archive))?;
        }
        top.walk(&mut |met| match met {
            Met::Entry(entry) => entry.set_permissions(Permissions {
                uid,
                gid,
                mode: entry.found.mode() & 0o755,
            }),
            Met::Mount(_) => Err(changed(&step.path)),
            Met::Obstacle(error) => Err(error),
        })?;
        top.set_origin(&step.work.origin());
        self.publish_tree(&spot, &top, &step.path, &target)
    }

    /// Returns the path of a copy of `tree` in the transaction's folder.
    pub(super) fn keep_tree(&self, tree: &Tree, top: &Held) -> io::Result<String> {
        if tree.bytes() > MAX_KEPT_BYTES {
            return Err(changed(&tree.path));
        }
        let kept = self.keep("tar", |file| {
            write_archive(tree, top, &Held::top(file.try_clone()?)?, None)
        })?;
        let mut flagged = Vec::new();
        top.walk(&mut |met| {
            if let Met::Entry(entry) = met
                && let flags @ 1.. = entry.flags()
            {
                flagged.push((Bytes(entry.name.as_os_str().as_bytes().into()), flags));
            }
            Ok(())
        })?;
        if !flagged.is_empty() {
            write_whole(&flags_beside(&kept), &serde_json::to_vec(&flagged)?, 0o600)?;
        }
        Ok(kept)
    }

    pub(super) fn undelete(&mut self, path: &str, kept: &str, contents: u64) -> io::Result<()> {
        if let (tree, Some(_)) = self.survey(path, true)? {
            return if tree.contents() == contents {
                Ok(())
            } else {
                Err(changed(path))
            };
        }
        let copy = Held::top(unless_missing(File::open(kept), path)?)?;
        let (target, staging) = self.stage_beside(path)?;
        let options = [&FAITHFUL[..], &["--numeric-owner", "--same-permissions"]].concat();
        let (spot, top) = staging.extract(&copy, &options)?;
        if let Some(flagged) = tree::unless_gone(fs::read(flags_beside(kept)))? {
            for (name, flags) in serde_json::from_slice::<Vec<(Bytes, u32)>>(&flagged)? {
                if let Some(entry) = top.below(OsStr::from_bytes(&name.0).as_ref())? {
                    entry.set_flags(flags)?;
                }
            }
        }
        self.publish_tree(&spot, &top, path, &target)
    }

    /// Also returns the spot of `path` itself.
    fn stage_beside(&mut self, path: &str) -> io::Result<(Spot, Staging)> {
        let target = Spot::open(path)?;
        let staging = Staging::at(self.scratch_beside(&target, path)?, path)?;
        Ok((target, staging))
    }

    fn publish_tree(
        &mut self,
        spot: &Spot,
        top: &Held,
        path: &str,
        target: &Spot,
    ) -> io::Result<()> {
        let mut tree = Tree::empty(path, jiff::Timestamp::now().as_second());
        top.walk(&mut |met| {
            if let Met::Entry(entry) = met {
                tree.items.push(entry.item());
            }
            Ok(())
        })?;
        self.remember_tree(TreeStep::new(
            path,
            Work::Withdraw {
                contents: tree.contents(),
                made: tree.surveyed,
            },
        ))?;
        self.publish(spot, target)
    }

    /// The content is on disk before the name is, so that a power cut leaves all of it or nothing.
    fn publish(&mut self, staged: &Spot, target: &Spot) -> io::Result<()> {
        target.folder.sync()?;
        staged.rename(target)?;
        self.acted = true;
        File::open(target.folder.path())?.sync_all()
    }
}

/// tar keeps none of the flags that `chattr` sets, so they are listed in a file beside the copy.
fn flags_beside(kept: &str) -> PathBuf {
    Path::new(kept).with_extension("flags")
}

/// GNU tar itself walks by descriptor and follows no link. It tells file systems apart, but not bind mounts.
fn write_archive(
    tree: &Tree,
    top: &Held,
    file: &Held,
    compression: Option<Compression>,
) -> io::Result<()> {
    let command = Program::Tar
        .with([
            "--create",
            "--format=posix",
            "--sparse",
            "--one-file-system",
            "--anchored",
            "--no-wildcards",
        ])
        .args(FAITHFUL)
        .args(compression.map(Compression::tar_option))
        .args(
            tree.mounts
                .iter()
                .map(|mount| format!("--exclude=./{}", mount.display())),
        )
        .args([
            "--file",
            &file.path_for_child(),
            "--directory",
            &format!("{}/.", top.path_for_child()),
            ".",
        ]);
    let output = program::run(&command, "", None, TAR_TIME, &|_| {}).map_err(io::Error::other)?;
    // 1 says that a file changed while it was read, as some will in any folder that is in use.
    if output.code == Some(1) {
        Ok(())
    } else {
        output.text().map(drop).map_err(io::Error::other)
    }
}

/// A folder that only we can enter, beside the place where the result belongs. It goes when this is dropped.
struct Staging {
    spot: Spot,
    folder: Held,
}

impl Staging {
    fn at(spot: Spot, path: &str) -> io::Result<Self> {
        DirBuilder::new().mode(0o700).create(format!(
            "{}/{}",
            spot.folder.path(),
            spot.name.display()
        ))?;
        // Whoever can write beside it may have put another in its place.
        let is_ours = |folder: &Held| {
            (folder.found.uid(), folder.found.mode() & 0o077)
                == (rustix::process::geteuid().as_raw(), 0)
                && folder.found.is_dir()
                && fs::read_dir(folder.path()).is_ok_and(|mut entries| entries.next().is_none())
        };
        let folder = spot.hold()?.filter(is_ours).ok_or_else(|| changed(path))?;
        // What is made in it must inherit no ACL and no group.
        let _ = xattr::remove_deref(folder.path(), "system.posix_acl_default");
        folder.set_permissions(Permissions {
            mode: 0o700,
            ..folder.item().permissions
        })?;
        Ok(Self { spot, folder })
    }

    fn path(&self, name: &str) -> String {
        format!("{}/{name}", self.folder.path())
    }

    fn create(&self, name: &str) -> io::Result<File> {
        private_file()
            .write(true)
            .create_new(true)
            .open(self.path(name))
    }

    /// Into a folder of its own, because an archive also sets the mode of the folder that it is unpacked into.
    fn extract(&self, archive: &Held, options: &[&str]) -> io::Result<(Spot, Held)> {
        DirBuilder::new().mode(0o755).create(self.path("tree"))?;
        let folder = format!("{}/tree", self.folder.path_for_child());
        let command = Program::Tar
            .with(["--extract", "--directory", &folder])
            .args(options);
        tree::archive::read_with(command, File::open(archive.path())?, None, TAR_TIME)?;
        let spot = self.folder.spot("tree")?;
        let top = spot.hold()?.ok_or(nix::Error::ENOENT)?;
        Ok((spot, top))
    }
}

impl Drop for Staging {
    fn drop(&mut self) {
        let _ = self.spot.remove_tree(&self.folder);
    }
}
