//! Where a file system or a swap file may be put.

use std::path::Path;

use crate::actions::prelude::*;
use crate::path_risk::Effect;
use crate::{Code, path_risk, text};

const SYSTEM_TREES: [&str; 21] = [
    "/bin",
    "/boot",
    "/dev",
    "/efi",
    "/etc",
    "/lib",
    "/lib32",
    "/lib64",
    "/proc",
    "/root",
    "/run",
    "/sbin",
    "/sys",
    "/usr",
    "/var/lib/apt",
    "/var/lib/dpkg",
    "/var/lib/pacman",
    "/var/lib/polkit-1",
    "/var/lib/rpm",
    "/var/lib/systemd",
    "/var/spool/cron",
];

validated!(
    /// A mount point or a swap file.
    Place,
    "an absolute path with no `.`, `..`, trailing slash or control character",
    |path| {
        let is_name = |name: &str| !["", ".", ".."].contains(&name);
        is_line(path, 1024) && path.strip_prefix('/').is_some_and(|rest| rest.split('/').all(is_name))
    }
);

impl Place {
    /// For a path that is about to be made. One that is there already may have any name.
    pub fn require_plain(&self) -> Result<()> {
        if self
            .split('/')
            .skip(1)
            .all(|name| is_token(name, "._+:-", 255))
        {
            return Ok(());
        }
        Err(Refusal::invalid(
            format!(
                "{} does not exist, and is not an absolute path of letters, digits and `._+:-`",
                text::word(self)
            ),
            "choose a plainer name, which every program that reads /etc/fstab will understand",
        ))
    }

    pub fn refuse_system(&self, plan: &Draft) -> Result<()> {
        plan.inspector().permit_reading(self)?;
        match SYSTEM_TREES
            .iter()
            .find(|tree| own::is_within(self, tree) || own::is_within(tree, self))
        {
            None => Ok(()),
            Some(tree) => Err(Refusal::invalid(
                format!("{self} would affect {tree}, which belongs to the system"),
                "choose a path elsewhere, such as below /srv or /mnt",
            )),
        }
    }

    /// The files that a mount brings are not previewed, so what counts is what files in this place can do.
    pub fn weigh_mounting(&self, plan: &mut Draft) {
        plan.rate(Risk::Medium);
        if own::is_within(self, "/home") {
            plan.warn_of(Tag::GrantsAccess, "Files in a home decide who can log in.");
        } else {
            plan.add_weight(path_risk::of(self, Effect::UnknownContent));
        }
    }

    /// mount and swapon follow links, now and at every boot, so nobody but root may be able to plant one.
    pub fn require_safe_parents(&self, plan: &mut Draft) -> Result<()> {
        for folder in Path::new(&**self)
            .ancestors()
            .skip(1)
            .filter_map(Path::to_str)
        {
            match plan.trusted_folder(folder) {
                Ok(Node::Absent) => {}
                Ok(Node::Directory { meta })
                    if meta.owner.user == "root" && meta.mode & 0o022 == 0 => {}
                // A folder above sysknife's own files, which are only as safe as it is.
                Err(refusal) if refusal.code == Code::Protected => {}
                Err(refusal) => return Err(refusal),
                Ok(_) => {
                    return Err(Refusal::invalid(
                        format!(
                            "{folder} is not a folder that only root can change, so {self} could be redirected"
                        ),
                        "choose a path below folders that only root can write to, with no link on the way",
                    ));
                }
            }
        }
        Ok(())
    }
}
