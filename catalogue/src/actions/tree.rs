//! Folders with all that is in them, and archives.

use std::time::Duration;

use super::file::access;
use super::prelude::*;
use crate::text;
use crate::tree::UsageQuery;

pub const ACTIONS: Registry = &[
    Action::read::<DiskUsage>,
    Action::read::<Usage>,
    Action::change::<Permissions>,
    Action::change::<Delete>,
    Action::change::<Prune>,
    Action::change::<Create>,
    Action::change::<Extract>,
];

validated!(
    NamePattern,
    "a file name without `/` or `[`, in which `*` and `?` are wild cards",
    |pattern| { !pattern.is_empty() && is_line(pattern, 255) && !pattern.contains(['/', '[']) }
);

validated!(
    ArchivePath,
    "an absolute path that ends in .tar, .tar.gz, .tgz, .tar.bz2, .tar.xz or .tar.zst",
    |path| {
        let endings = [".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".tar.zst"];
        path.starts_with('/')
            && is_line(path, 4095)
            && endings.iter().any(|ending| path.ends_with(ending))
    }
);

/// Show how much disk space logs, caches, homes and the other usual places take, to find out why a disk is full.
///
/// It counts as root, but names only the largest files that every user could list. Look closer with tree.usage.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DiskUsage {}

impl Read for DiskUsage {
    const NAME: &str = "disk.usage";
    const RIGHTS: Rights = Rights::Root;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        const PLACES: [&str; 20] = [
            "/boot",
            "/home",
            "/opt",
            "/root",
            "/srv",
            "/tmp",
            "/usr",
            "/var/backups",
            "/var/cache",
            "/var/crash",
            "/var/lib",
            "/var/lib/containers",
            "/var/lib/docker",
            "/var/lib/mysql",
            "/var/lib/postgresql",
            "/var/log",
            "/var/log/journal",
            "/var/spool",
            "/var/tmp",
            "/var/www",
        ];
        let query = UsageQuery {
            depth: 0,
            count: 5,
            public_names: true,
            time: Duration::from_secs(2),
        };
        let measure = |path| {
            let usage = host.usage(path, &query).ok()?;
            Some((path, usage, host.space(path).ok()?.available_bytes))
        };
        let mut places: Vec<_> = PLACES.into_iter().filter_map(measure).collect();
        places.sort_by_key(|(_, usage, _)| std::cmp::Reverse(usage.bytes));
        let places = places.into_iter().map(|(path, mut usage, available)| {
            usage.largest_files.retain(|file| file.bytes >= 1 << 20);
            json!({
                "path": path,
                "bytes": usage.bytes,
                "entries": usage.entries,
                "complete": usage.complete,
                "available_bytes": available,
                "largest_files": usage.largest_files,
            })
        });
        Ok(json!({"places": places.collect::<Vec<_>>()}))
    }
}

/// Show the largest folders and files below a folder, as far as the caller may read.
///
/// As a step of an approved plan it reads as root. It stays on one file system, follows no link, and stops after 20
/// seconds. `complete` is false if it stopped, or met a folder that it could not enter.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Usage {
    /// An absolute path.
    path: AbsPath,
    /// How many levels of folders to report. Default: 2.
    depth: Option<Within<1, 64>>,
    /// How many folders, and how many files. Default: 15.
    limit: Option<Within<1, 500>>,
}

impl Read for Usage {
    const NAME: &str = "tree.usage";
    const EXAMPLE: &str = r#"{"path": "/var/log"}"#;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let depth = self.depth.map_or(2, Within::get) as usize;
        let count = self.limit.map_or(15, Within::get) as usize;
        host.usage(
            &self.path,
            &UsageQuery {
                depth,
                count,
                public_names: false,
                time: Duration::from_secs(20),
            },
        )
    }

    fn plan(&self, plan: &mut Draft) -> Result<Rights> {
        plan.inspector().permit_reading(&self.path)?;
        plan.rate(Risk::Medium);
        plan.tag(Tag::ReadsPrivateData);
        plan.note(format!(
            "The requester receives names and sizes from all of {}.",
            text::word(&self.path)
        ));
        Ok(Rights::Root)
    }
}

/// Set the owner, group and modes of a folder and of everything below it, as under a web root.
///
/// It enters no mount point, and leaves alone links, set-id files, special files and files with several hard links.
/// The limits are 200,000 entries and 64 levels.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Permissions {
    /// The folder.
    path: AbsPath,
    /// Default: each entry keeps its own.
    owner: Option<AccountOrId>,
    /// Default: each entry keeps its own.
    group: Option<AccountOrId>,
    /// For files: octal, as a string, at most "0777".
    file_mode: Option<Mode>,
    /// For folders: octal, as a string.
    folder_mode: Option<Mode>,
}

impl Change for Permissions {
    const NAME: &str = "tree.permissions";
    const EXAMPLE: &str = r#"{"path": "/var/www/site", "owner": "www-data", "file_mode": "0644", "folder_mode": "0755"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let access = access(plan, &self.file_mode, &self.owner, &self.group)?;
        if access == Access::default() && self.folder_mode.is_none() {
            return Err(Refusal::invalid(
                "nothing is asked for",
                "give owner, group, file_mode or folder_mode",
            ));
        }
        if access.mode.is_some_and(|mode| mode > 0o777) {
            return Err(Refusal::invalid(
                "set-id and sticky bits are not given to the files of a whole tree",
                "use file.permissions on the one file that needs it",
            ));
        }
        plan.permit(
            &self.path,
            access,
            self.folder_mode.as_ref().map(Mode::bits),
            true,
        )
    }

    fn goal(&self, _: &dyn Host) -> Result<Goal> {
        Ok(Goal::ShownBySteps)
    }
}

/// Delete a folder with all that is in it, keeping a copy of up to 256 MiB for undo.
///
/// It follows no link, and refuses a folder with a mount point in it. The limits are 200,000 entries and 64 levels.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Delete {
    /// The folder.
    path: AbsPath,
    /// Keep no copy: it then works at any size and on a full disk, and cannot be undone.
    #[serde(default)]
    discard: bool,
}

impl Change for Delete {
    const NAME: &str = "tree.delete";
    const EXAMPLE: &str = r#"{"path": "/srv/app/releases/41"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        if !self.discard {
            plan.require(Program::Tar)?;
        }
        plan.delete_tree(&self.path, !self.discard)
    }

    fn goal(&self, _: &dyn Host) -> Result<Goal> {
        Ok(Goal::ShownBySteps)
    }
}

/// Delete the old files below a folder for good, to free space.
///
/// Folders and links stay. It follows no link and enters no mount point. The limits are 200,000 entries and 64 levels.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Prune {
    /// The folder.
    path: AbsPath,
    /// Only files last modified more than this many days before the plan was made.
    older_than_days: Within<0, 36_500>,
    /// Only files with such a name, as in `*.gz`. Default: all.
    pattern: Option<NamePattern>,
}

impl Change for Prune {
    const NAME: &str = "tree.prune";
    const EXAMPLE: &str = r#"{"path": "/var/log", "older_than_days": 30, "pattern": "*.gz"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        plan.prune(
            &self.path,
            self.pattern.as_deref().unwrap_or("*"),
            self.older_than_days.get(),
        )
    }

    fn goal(&self, _: &dyn Host) -> Result<Goal> {
        Ok(Goal::ShownBySteps)
    }
}

/// Pack a folder, such as a home, into a new tar archive that only root can read.
///
/// Names are relative to the folder. Owners, modes and extended attributes are kept; links are not followed, and mount
/// points are left out. Undo deletes the archive only while the folder still holds the same files.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Create {
    /// The folder.
    path: AbsPath,
    /// The new file. Its ending chooses the compression: .tar, .tar.gz, .tgz, .tar.bz2, .tar.xz or .tar.zst.
    archive: ArchivePath,
}

impl Change for Create {
    const NAME: &str = "archive.create";
    const EXAMPLE: &str = r#"{"path": "/home/dave", "archive": "/var/backups/dave.tar.gz"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        plan.pack(&self.path, &self.archive)
    }

    fn goal(&self, _: &dyn Host) -> Result<Goal> {
        Ok(Goal::ShownBySteps)
    }
}

/// Unpack a tar archive of up to 2 GiB into a new folder.
///
/// The folder appears whole or not at all. An archive with `..`, absolute names, devices, or entries behind a link is
/// refused. Set-id bits, write access for group and others, and the archive's own owners are dropped. A folder that
/// was unpacked from the same archive before, and still has its files, is left as it is.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Extract {
    /// A tar file, plain or compressed with gzip, bzip2, xz or zstd.
    archive: AbsPath,
    /// The folder to create.
    path: AbsPath,
    /// Default: root.
    owner: Option<AccountOrId>,
    /// Default: root.
    group: Option<AccountOrId>,
    /// The archive holds one folder, such as `app-1.2`, whose content is wanted.
    #[serde(default)]
    strip_top_folder: bool,
    /// Allow links that point out of the folder.
    #[serde(default)]
    outside_links: bool,
}

impl Change for Extract {
    const NAME: &str = "archive.extract";
    const EXAMPLE: &str =
        r#"{"archive": "/tmp/app-1.2.tar.gz", "path": "/opt/app", "strip_top_folder": true}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let owner = access(plan, &None, &self.owner, &self.group)?;
        plan.unpack(
            &self.archive,
            &self.path,
            owner,
            self.strip_top_folder,
            self.outside_links,
        )
    }

    fn goal(&self, _: &dyn Host) -> Result<Goal> {
        Ok(Goal::ShownBySteps)
    }
}
