//! File systems that are mounted now and at every boot.

use std::collections::BTreeSet;

use super::device::{self, Block, Device, DevicePath};
use super::flags::Flags;
use super::fstab::{self, Entry, Fstab};
use super::mounted::{Mounted, presence};
use super::place::Place;
use super::{known, units};
use crate::actions::prelude::*;
use crate::actions::service::systemd::activity;
use crate::text::word;

const DEFAULT_OPTIONS: &str = "nodev,nosuid,nofail";
const SET_ID_WORKS: &str =
    "Without nosuid and nodev, a file on this device can make new code run as root.";
const MOUNTABLE: [&str; 8] = [
    "ext2", "ext3", "ext4", "xfs", "btrfs", "f2fs", "vfat", "exfat",
];
/// Those that the file system takes up only as it is mounted.
const DEEP_OPTIONS: [&str; 5] = ["lazytime", "discard", "usrquota", "grpquota", "prjquota"];

/// Others can bind one folder over another, let users mount, or make systemd start units.
#[derive(Clone, Copy, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum MountOption {
    Defaults,
    Ro,
    Noatime,
    Nodiratime,
    Lazytime,
    Nodev,
    Nosuid,
    Noexec,
    Nofail,
    Discard,
    Usrquota,
    Grpquota,
    Prjquota,
}

/// Mount a device's file system now and at every boot.
///
/// `/etc/fstab` names it by UUID, or by label or volume name if an earlier step of the plan formats it. The mount point
/// must be empty or missing, outside the system's folders, and below folders that only root can write to. If it is
/// mounted there with other options than its line gives, it is remounted.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Add {
    /// Such as `/dev/sdb1` or `/dev/GROUP/VOLUME`.
    device: DevicePath,
    /// The mount point, which is created if need be.
    path: Place,
    /// Default: nodev, nosuid and nofail.
    options: Option<Several<MountOption>>,
}

impl Change for Add {
    const NAME: &str = "mount.add";
    const EXAMPLE: &str = r#"{"device": "/dev/sdb1", "path": "/srv/data"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let path = &self.path;
        let folder = plan.file(path)?;
        path.refuse_system(plan)?;
        path.require_safe_parents(plan)?;
        if matches!(folder, None | Some(Node::Absent)) {
            path.require_plain()?;
        }
        let device = Device::find(plan, &self.device)?;
        let Some(kind) = device
            .holds
            .as_deref()
            .filter(|kind| MOUNTABLE.contains(kind))
        else {
            return Err(Refusal::invalid(
                format!(
                    "{} holds {}, which cannot be mounted",
                    device.path,
                    device.holds.as_deref().unwrap_or("nothing")
                ),
                "choose a device with a file system from disk.list, or use disk.format first; for swap, use swap.add",
            ));
        };
        let is_mounted = match device.mount_point(plan)? {
            Some(at) if at == **path => true,
            // A second way into a file system would get round every rule about paths.
            Some(at) => {
                return Err(Refusal::invalid(
                    format!("{} is already mounted at {}", device.path, word(&at)),
                    "to move it, use mount.remove first",
                ));
            }
            None => false,
        };
        if !is_mounted {
            prepare(plan, path, folder)?;
        }
        // An earlier step may take the unit away.
        if !plan.is_uncertain()
            && let Some(refusal) = units::overruling(plan.host(), &[path.to_string()], "mount")?
        {
            return Err(refusal);
        }
        let options = self.record(plan, &device, kind)?;
        if is_mounted {
            self.adjust(plan, &device, &options)?;
        }

        let mount = Run::new(mount(path))
            .sets(presence(path), "mounted")
            .undone_by(unmount(path));
        plan.run(Run {
            opaque: true,
            ..mount
        })?;
        if plan.changes_anything() {
            plan.rate(Risk::Medium);
            if !device.is_new {
                plan.leave_unknown(path.to_string());
                path.weigh_mounting(plan);
                plan.note(format!(
                    "The files on {} are not previewed. They keep their owners, and any program there can run.",
                    device.describe()
                ));
            }
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        const HINT: &str = "see system.disks; put mount.remove before this step to start afresh";
        let path = &self.path;
        let block = Block::require(host, &self.device)?;
        let names = device::names(host, &block.path)?;
        let fstab = Fstab::read(host);
        // systemd goes by the first line.
        let line = fstab.entries().find(|entry| entry.is_at(path));
        let Some(line) = line.filter(|entry| entry.is_from(&names) && entry.applies_at_boot())
        else {
            return Ok(Goal::unmet(
                format!(
                    "/etc/fstab does not mount {} at {} at boot",
                    block.path,
                    word(path)
                ),
                HINT,
            ));
        };
        if let Some(refusal) = units::overruling(host, &[path.to_string()], "mount")? {
            return Ok(Goal::Unmet(refusal));
        }
        let mounted = match Mounted::at(host, path)? {
            Some(mounted) if mounted.is_from(host, &block.path)? => mounted,
            _ => {
                return Ok(Goal::unmet(
                    format!("{} does not show the files of {}", word(path), block.path),
                    HINT,
                ));
            }
        };
        let wanted = flags_on(&block, line.options);
        if mounted.flags() != wanted {
            let cause = format!(
                "{} is mounted with {} instead of {wanted}",
                word(path),
                mounted.flags()
            );
            return Ok(Goal::unmet(cause, HINT));
        }
        let is_pending = |option: &&str| {
            line.options.split(',').any(|own| own == *option) && !mounted.has_option(option)
        };
        Ok(match DEEP_OPTIONS.into_iter().find(is_pending) {
            Some(option) => Goal::MetBut(format!(
                "{option} is not in force until {} is mounted again",
                word(path)
            )),
            None => Goal::Met,
        })
    }
}

/// What `options` come to: a device that cannot be written is mounted read-only, whatever they say.
fn flags_on(block: &Block, options: &str) -> Flags {
    Flags::of(&format!(
        "{options}{}",
        if block.read_only { ",ro" } else { "" }
    ))
}

impl Add {
    /// For a device that is mounted here already.
    fn adjust(&self, plan: &mut Draft, device: &Device, options: &str) -> Result<()> {
        let (Some(block), Some(mounted)) = (&device.block, Mounted::at(plan.host(), &self.path)?)
        else {
            return Ok(());
        };
        if !mounted.is_from(plan.host(), &device.path)? {
            return Err(Refusal::invalid(
                format!(
                    "something else is mounted over {} at {}",
                    device.path,
                    word(&self.path)
                ),
                "an administrator must unmount that by hand",
            ));
        }
        let wanted = flags_on(block, options);
        if mounted.flags() == wanted {
            return Ok(());
        }
        plan.guard_homes(&self.path)?;
        plan.note("The programs that use this file system get the new options at once.");
        let lifts = |flag| mounted.flags().has(flag) && !wanted.has(flag);
        if lifts("nosuid") || lifts("nodev") {
            plan.warn_of(Tag::RunsCode, SET_ID_WORKS);
        }
        plan.run(mounted.remounting(&device.path, &wanted))
    }

    /// Sees to its line in fstab, and returns the options there.
    fn record(&self, plan: &mut Draft, device: &Device, kind: &str) -> Result<String> {
        let path = &self.path;
        let fstab = Fstab::load(plan)?;
        let names = device.names(plan)?;
        let name = |option: &MountOption| json!(option).as_str().unwrap_or_default().to_owned();
        let asked = self
            .options
            .as_ref()
            .map(|options| options.iter().map(name).collect::<Vec<_>>().join(","));
        let fits = |entry: &Entry| {
            let has_options = asked
                .as_ref()
                .is_none_or(|asked| option_set(asked) == option_set(entry.options));
            entry.is_at(path) && entry.is_from(&names) && entry.applies_at_boot() && has_options
        };
        let listed: Vec<_> = fstab
            .entries()
            .filter(|entry| entry.is_at(path) || entry.is_from(&names))
            .collect();
        if !listed.iter().all(fits) {
            return Err(Refusal::invalid(
                format!(
                    "/etc/fstab already has a different line for {path} or {}",
                    device.path
                ),
                "put mount.remove before this step",
            ));
        }
        if let Some(first) = listed.first() {
            return Ok(first.options.to_owned());
        }
        let options = asked.as_deref().unwrap_or(DEFAULT_OPTIONS);
        if !options.contains("nosuid") || !options.contains("nodev") {
            plan.warn_of(Tag::RunsCode, SET_ID_WORKS);
        }
        if !options.contains("nofail") {
            plan.warn_of(
                Tag::LocksOut,
                "Without nofail, the host does not finish booting if this device is missing.",
            );
        }
        // The others are checked when they are mounted, or have no checker on most hosts.
        let pass = if kind.starts_with("ext") { 2 } else { 0 };
        let source = device.lasting_name(plan)?;
        fstab
            .with(&format!(
                "{source} {} {kind} {options} 0 {pass}",
                fstab::escaped(path)
            ))
            .save(plan)?;
        Ok(options.to_owned())
    }
}

/// Makes the mount point, or refuses what is there.
pub fn prepare(plan: &mut Draft, path: &Place, folder: Option<Node>) -> Result<()> {
    let taken = |why: &str| {
        Err(Refusal::invalid(
            format!("{path} {why}"),
            "choose an empty or missing folder",
        ))
    };
    if known(plan, &presence(path))?.is_some() {
        return taken("is already the mount point of something else");
    }
    match folder {
        None | Some(Node::Absent) => {
            if folder.is_none() {
                plan.note(format!(
                    "The mount hides whatever an earlier step puts in {path}."
                ));
            }
            plan.edit(path, Edit::Directory(Access::default()))
        }
        Some(Node::Directory { .. }) => {
            // What is there now belongs to a file system that an earlier step unmounts.
            let is_vacated = presence(path).observe(plan.host())? != presence(path).absent();
            plan.depends_on(path);
            if !is_vacated
                && plan.inspector().is_folder(path)
                && !plan.host().list(path)?.is_empty()
            {
                taken("is not empty, and mounting would hide what is in it")
            } else {
                Ok(())
            }
        }
        Some(_) => taken("is not a folder"),
    }
}

pub fn option_set(options: &str) -> BTreeSet<&str> {
    options
        .split(',')
        .filter(|option| *option != "defaults")
        .collect()
}

/// Unmount a file system and take it out of `/etc/fstab`.
///
/// It also takes back mount.bind and mount.nfs. The files stay where they are stored, and the empty mount point stays too. It fails while a program is using it. A mount
/// unit that would mount it again is named, and is left as it is.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Remove {
    /// The mount point.
    path: Place,
}

impl Change for Remove {
    const NAME: &str = "mount.remove";
    const EXAMPLE: &str = r#"{"path": "/srv/data"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let path = &self.path;
        let is_mounted = known(plan, &presence(path))?.is_some();
        // Refuses a folder above sysknife's files. Nothing is used of what it finds, so the step need not be sealed.
        if let Err(refusal) = plan.inspector().inspect(path)?.found
            && refusal.code == crate::Code::Protected
        {
            return Err(Refusal::protected(path));
        }
        path.refuse_system(plan)?;
        self.refuse_detour(plan)?;
        let fstab = Fstab::load(plan)?;
        let spellings = self.spellings(plan.host())?;
        let is_it = |entry: &Entry| entry.is_at(path) || spellings.contains(&entry.target);
        let unit = units::starting(plan.host(), &[path.to_string()], "mount")?;
        let Some(line) = fstab.entries().find(is_it) else {
            if !is_mounted {
                return Ok(());
            }
            let origin = unit.map(|unit| format!(" by {unit}")).unwrap_or_default();
            return Err(Refusal::invalid(
                format!(
                    "{path} is mounted{origin} but is not in /etc/fstab, so it could not be put back"
                ),
                "if a mount unit made it, use service.stop and service.disable; or list it with mount.add first",
            ));
        };
        plan.rate(Risk::Medium);
        plan.note(format!(
            "Whatever relies on the files below {path} no longer finds them."
        ));
        if let Some(unit) = unit {
            plan.note(format!(
                "At present {unit} also mounts it at boot, which this step does not change."
            ));
        }
        if is_mounted {
            self.unmount(plan, &line)?;
        }
        fstab.without(is_it).save(plan)
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let path = &self.path;
        if presence(path).observe(host)? != presence(path).absent() {
            return Ok(Goal::unmet(
                format!("something is still mounted at {}", word(path)),
                "see system.disks",
            ));
        }
        if !self.spellings(host)?.is_empty() {
            return Ok(Goal::unmet(
                format!("/etc/fstab still mounts {}", word(path)),
                "change it with file.replace",
            ));
        }
        Ok(match units::starting(host, &[path.to_string()], "mount")? {
            Some(unit) => units::still_started(&unit, path),
            None => Goal::Met,
        })
    }
}

impl Remove {
    /// How the lines of fstab that lead here spell it now, links included.
    fn spellings(&self, host: &dyn Host) -> Result<BTreeSet<String>> {
        targets(host, "--fstab", &self.path)
    }

    /// The kernel knows a mount point by its real path alone.
    fn refuse_detour(&self, plan: &mut Draft) -> Result<()> {
        let path = &self.path;
        let Some(real) = targets(plan.host(), "--task=1", path)?
            .into_iter()
            .find(|real| *real != **path)
        else {
            return Ok(());
        };
        plan.depends_on(path);
        Err(Refusal::invalid(
            format!("{} leads through a link to {}", word(path), word(&real)),
            "name that folder",
        ))
    }

    fn unmount(&self, plan: &mut Draft, line: &Entry) -> Result<()> {
        let path = &self.path;
        path.require_safe_parents(plan)?;
        plan.guard_homes(path)?;
        let automount = units::name(path, "automount");
        if known(plan, &activity(&automount))?.is_some() {
            return Err(Refusal::invalid(
                format!("{automount} mounts {} whenever it is used", word(path)),
                "put service.stop of that unit before this step",
            ));
        }
        let mut here = Vec::new();
        for mounted in Mounted::all(plan.host())?
            .into_iter()
            .filter(|mounted| own::is_within(&mounted.target, path))
        {
            if mounted.target == **path {
                here.push(mounted);
            } else if !plan.is_uncertain() && !plan.lacks(&presence(&mounted.target))? {
                return Err(Refusal::invalid(
                    format!("{} is mounted below {}", word(&mounted.target), word(path)),
                    "unmount that first, in an earlier step or plan",
                ));
            }
        }
        if here.len() > 1 {
            return Err(Refusal::invalid(
                format!(
                    "{} file systems are mounted over each other at {}",
                    here.len(),
                    word(path)
                ),
                "an administrator must unmount all but the first by hand",
            ));
        }
        // The undo must not make writable what someone has remounted read-only.
        let flags = here
            .first()
            .map(Mounted::flags)
            .filter(|flags| *flags != Flags::of(line.options));
        let mount = mount(path).option("--options", flags.as_ref().map(Flags::overriding));
        plan.run(
            Run::new(unmount(path))
                .sets(presence(path), presence(path).absent())
                .undone_by(mount),
        )
    }
}

/// The mount points in one of findmnt's tables that `path` leads to.
fn targets(host: &dyn Host, table: &str, path: &str) -> Result<BTreeSet<String>> {
    let search = Program::Findmnt.with([
        table,
        "--json",
        "--list",
        "--output=TARGET",
        "--mountpoint",
        path,
    ]);
    let output = host.query(&search)?;
    // It fails when it finds nothing.
    if !output.succeeded() {
        return Ok(BTreeSet::new());
    }
    let listing: serde_json::Value = serde_json::from_str(&output.stdout).unwrap_or_default();
    let found = listing["filesystems"]
        .as_array()
        .ok_or_else(|| super::unexpected(Program::Findmnt))?;
    Ok(found
        .iter()
        .filter_map(|entry| entry["target"].as_str())
        .map(str::to_owned)
        .collect())
}

/// By its line in fstab, which proves that line.
pub fn mount(path: &str) -> Command {
    Program::Mount.with(["--target", path])
}

pub fn unmount(path: &str) -> Command {
    Program::Umount.with(["--", path])
}
