//! What is mounted now, as PID 1 sees it: the daemon's sandbox adds mounts of its own.

use super::flags::Flags;
use super::{probe, report};
use crate::actions::prelude::*;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub struct Mounted {
    pub target: String,
    source: Option<String>,
    fstype: String,
    /// Of this mount.
    vfs_options: String,
    /// Of the file system, which may be mounted in several places.
    fs_options: String,
}

#[derive(Deserialize)]
struct Listing {
    filesystems: Vec<Mounted>,
}

impl Mounted {
    /// An automount point is only the promise of a mount, and is left out.
    pub fn all(host: &dyn Host) -> Result<Vec<Self>> {
        let columns = "--output=TARGET,SOURCE,FSTYPE,VFS-OPTIONS,FS-OPTIONS";
        let list = Program::Findmnt.with(["--task=1", "--json", "--list", "--nofsroot", columns]);
        let mut all = report::<Listing>(host, &list)?.filesystems;
        all.retain(|mounted| mounted.fstype != "autofs");
        Ok(all)
    }

    /// The one that hides any others at `path`.
    pub fn at(host: &dyn Host, path: &str) -> Result<Option<Self>> {
        Ok(Self::all(host)?
            .into_iter()
            .rfind(|mounted| mounted.target == path))
    }

    /// The one that the real path `path` is on.
    pub fn holding(host: &dyn Host, path: &str) -> Result<Option<Self>> {
        let mut all = Self::all(host)?;
        all.retain(|mounted| own::is_within(path, &mounted.target));
        Ok(all.into_iter().max_by_key(|mounted| mounted.target.len()))
    }

    pub fn is_remote(&self) -> bool {
        ["nfs", "nfs4", "cifs", "smb3", "ceph"].contains(&&*self.fstype)
    }

    /// Whether it is this NFS export, given as `server:/path`.
    pub fn is_of_export(&self, export: &str) -> bool {
        let is_it = |source: &str| source.trim_end_matches('/') == export.trim_end_matches('/');
        self.fstype.starts_with("nfs") && self.source.as_deref().is_some_and(is_it)
    }

    pub fn is_from(&self, host: &dyn Host, device: &str) -> Result<bool> {
        let Some(source) = self
            .source
            .as_deref()
            .filter(|source| source.starts_with("/dev/"))
        else {
            return Ok(false);
        };
        if source == device || self.fstype != "btrfs" {
            return Ok(source == device);
        }
        // Btrfs shows the first of its devices, whichever it was mounted by.
        let uuid = |path| {
            Ok(probe::tags(host, path)?
                .into_iter()
                .find(|tag| tag.starts_with("UUID=")))
        };
        Ok(uuid(source)? == uuid(device)?)
    }

    /// A file system that has met an error turns read-only beneath its mounts.
    pub fn flags(&self) -> Flags {
        let beneath = if self.has_option("ro") { ",ro" } else { "" };
        Flags::of(&format!("{}{beneath}", self.vfs_options))
    }

    pub fn has_option(&self, name: &str) -> bool {
        self.fs_options
            .split(',')
            .any(|option| option.split('=').next() == Some(name))
    }

    /// The step that gives it these flags and no others.
    pub fn remounting(&self, device: &str, flags: &Flags) -> Run {
        // A remount drops these unless they are repeated.
        let lasting = ["sync", "lazytime"]
            .into_iter()
            .filter(|option| self.has_option(option));
        let lasting: String = lasting.map(|option| format!(",{option}")).collect();
        // With both a source and a target, mount leaves fstab out of it.
        let remount = |flags: &str| {
            let options = format!("--options=remount,{flags}{lasting}");
            Program::Mount.with([&options, "--source", device, "--target", &self.target])
        };
        let is_strict = !self
            .vfs_options
            .split(',')
            .any(|option| ["noatime", "relatime"].contains(&option));
        let old = format!(
            "{}{}",
            self.vfs_options,
            if is_strict { ",strictatime" } else { "" }
        );
        let new = flags.to_string();

        let show =
            lookup(&self.target).args(["--noheadings", "--types=noautofs", "--output=VFS-OPTIONS"]);
        let fact = Fact::output(
            format!("the options of {}", self.target),
            show,
            "not mounted",
        );
        Run::new(remount(&new))
            .sets(fact, new)
            .undone_by(remount(&old))
    }
}

pub fn presence(path: &str) -> Fact {
    Fact::succeeds(path, lookup(path), "mounted", "not mounted")
}

fn lookup(path: &str) -> Command {
    Program::Findmnt.with(["--task=1", "--nocanonicalize", "--mountpoint", path])
}
