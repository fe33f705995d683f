//! LVM volume groups and logical volumes.

use std::collections::HashMap;

use serde_json::{Map, Value};

use super::content::{self, Content};
use super::device::{Block, Device, DevicePath, settle};
use super::probe::contents;
use super::size::{MIB, Size, shown};
use super::volumes::{
    ACTIVE, MEMBER, UNKNOWN, activity, field, free_bytes, group_of, presence, real_name,
    volume_bytes,
};
use super::{known, report, unexpected};
use crate::actions::prelude::*;

/// The extent size of the groups that are made here.
const EXTENT_BYTES: u64 = 4 * MIB;

validated!(
    Name,
    "an LVM name: up to 127 letters, digits and `._+-`, not starting with `-`",
    |name| { is_token(name, "._+-", 127) && ![".", ".."].contains(&name) }
);

/// List the LVM volume groups with their free space, their logical volumes and the devices that they are on.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {}

impl Read for List {
    const NAME: &str = "lvm.list";
    const RIGHTS: Rights = Rights::Root;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let groups = [
            ("vg_name", "name"),
            ("vg_size", "bytes"),
            ("vg_free", "free_bytes"),
        ];
        let volumes = [
            ("vg_name", "group"),
            ("lv_name", "name"),
            ("lv_path", "device"),
            ("lv_size", "bytes"),
        ];
        let devices = [
            ("pv_name", "device"),
            ("vg_name", "group"),
            ("pv_size", "bytes"),
            ("pv_free", "free_bytes"),
        ];
        Ok(json!({
            "groups": rows(host, "vgs", &groups)?,
            "volumes": rows(host, "lvs", &volumes)?,
            "devices": rows(host, "pvs", &devices)?,
        }))
    }
}

/// One of LVM's reports. `columns` pairs its name for each with ours.
fn rows(
    host: &dyn Host,
    command: &str,
    columns: &[(&str, &str)],
) -> Result<Vec<Map<String, Value>>> {
    #[derive(Deserialize)]
    struct Reports {
        report: Vec<HashMap<String, Vec<HashMap<String, String>>>>,
    }
    let names: Vec<_> = columns.iter().map(|(theirs, _)| *theirs).collect();
    let command = Program::Lvm.with([
        command,
        "--reportformat=json",
        "--units=b",
        "--nosuffix",
        "--options",
        &names.join(","),
    ]);
    let renamed = |mut row: HashMap<String, String>| {
        let cell = |(theirs, ours): &(&str, &str)| {
            let text = row.remove(*theirs).filter(|text| !text.is_empty());
            let value = if ours.ends_with("bytes") {
                json!(text.and_then(|text| text.parse::<u64>().ok()))
            } else {
                json!(text)
            };
            (ours.to_string(), value)
        };
        columns.iter().map(cell).collect()
    };
    Ok(report::<Reports>(host, &command)?
        .report
        .into_iter()
        .flat_map(HashMap::into_values)
        .flatten()
        .map(renamed)
        .collect())
}

/// Create an LVM volume group on one or more empty disks or partitions.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateGroup {
    /// The new group's name.
    group: Name,
    /// Such as `/dev/sdb`.
    devices: Several<DevicePath>,
    /// Destroy whatever the devices hold, which cannot be undone. One that is in use is refused all the same.
    #[serde(default)]
    erase: bool,
}

impl Change for CreateGroup {
    const NAME: &str = "lvm.create_group";
    const EXAMPLE: &str = r#"{"group": "data", "devices": ["/dev/sdb"]}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let group = &self.group;
        plan.require(Program::Lvm)?;
        let exists = known(plan, &presence(group))?.is_some();
        let joining = enlist(plan, group, &self.devices, self.erase)?;
        match joining.first() {
            None => Ok(()),
            Some(device) if exists => Err(Refusal::invalid(
                format!("the volume group {group} exists, without {device}"),
                "use lvm.extend_group, or choose another name",
            )),
            Some(_) => {
                let create = Program::Lvm.with([
                    "vgcreate",
                    &format!("--physicalextentsize={EXTENT_BYTES}b"),
                    group,
                ]);
                let create = Run::new(create.args(&joining)).sets(presence(group), "exists");
                plan.assume(free_bytes(group), UNKNOWN);
                for device in &joining {
                    plan.assume(group_of(device), &**group);
                }
                // With nobody to answer its question, vgremove refuses a group that has volumes.
                plan.run(create.undone_by(Program::Lvm.with(["vgremove", group])))
            }
        }
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        are_members(host, &self.group, &self.devices)
    }
}

/// Add empty disks or partitions to an LVM volume group.
///
/// Undo takes them out again, as long as no volume has grown onto them.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ExtendGroup {
    /// As lvm.list names it.
    group: Name,
    /// Such as `/dev/sdc`.
    devices: Several<DevicePath>,
    /// Destroy whatever the devices hold, which cannot be undone. One that is in use is refused all the same.
    #[serde(default)]
    erase: bool,
}

impl Change for ExtendGroup {
    const NAME: &str = "lvm.extend_group";
    const EXAMPLE: &str = r#"{"group": "data", "devices": ["/dev/sdc"]}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let group = &self.group;
        require_group(plan, group)?;
        for device in enlist(plan, group, &self.devices, self.erase)? {
            let extend = Program::Lvm.with(["vgextend", group, &device]);
            let reduce = Program::Lvm.with(["vgreduce", group, &device]);
            plan.run(
                Run::new(extend)
                    .sets(group_of(&device), &**group)
                    .undone_by(reduce),
            )?;
            plan.assume(free_bytes(group), UNKNOWN);
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        are_members(host, &self.group, &self.devices)
    }
}

fn are_members(host: &dyn Host, group: &str, devices: &[DevicePath]) -> Result<Goal> {
    for device in devices {
        let path = Block::require(host, device)?.path;
        if group_of(&path).observe(host)? != group {
            return Ok(Goal::unmet(
                format!("{path} is not part of the volume group {group}"),
                "see lvm.list",
            ));
        }
    }
    Ok(Goal::Met)
}

/// Makes physical volumes of the devices that are not in `group` yet, and returns those.
fn enlist(
    plan: &mut Draft,
    group: &str,
    devices: &[DevicePath],
    erase: bool,
) -> Result<Vec<String>> {
    let mut joining = Vec::new();
    for name in devices {
        let mut device = Device::find(plan, name)?;
        let path = device.path.clone();
        let is_member = device.holds.as_deref() == Some(MEMBER);
        let owner = if is_member {
            known(plan, &group_of(&path))?
        } else {
            None
        };
        if owner.as_deref() == Some(group) || joining.contains(&path) {
            continue;
        }
        plan.rate(Risk::High);
        // Without the program, nothing tells a spare physical volume from one that has a group.
        if !is_member || owner.is_some() || !plan.host().has(Program::Lvm) {
            plan.note(format!(
                "The start of {} is overwritten.",
                device.describe()
            ));
            device.clear(plan, erase)?;
            let create = Program::Lvm.with(["pvcreate", &path]);
            let remove = Program::Lvm.with(["pvremove", &path]);
            let create = Run::new(create)
                .sets(contents(&path), MEMBER)
                .undone_by(remove);
            plan.run(create.leaving(format!("the start of {path} was overwritten")))?;
            Device::foresee(plan, &path, Some(MEMBER), None);
        }
        joining.push(path);
    }
    Ok(joining)
}

/// Create an LVM logical volume, which later steps name as `/dev/GROUP/NAME`.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct CreateVolume {
    /// As lvm.list names it.
    group: Name,
    /// The new volume's name.
    name: Name,
    /// Such as `20G`. Default: all of the group's free space.
    size: Option<Size>,
}

impl Change for CreateVolume {
    const NAME: &str = "lvm.create_volume";
    const EXAMPLE: &str = r#"{"group": "data", "name": "logs", "size": "20G"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let group = &self.group;
        let volume = format!("{group}/{}", self.name);
        require_group(plan, group)?;
        let bytes = self
            .size
            .as_ref()
            .map(|size| in_extents(plan, group, size))
            .transpose()?;
        if let Some(found) = known(plan, &volume_bytes(&volume))? {
            return match found
                .parse()
                .ok()
                .filter(|found| bytes.is_some_and(|bytes| bytes != *found))
            {
                None => activate(plan, &volume),
                Some(found) => Err(Refusal::invalid(
                    format!("the volume {volume} exists, and has {}", shown(found)),
                    "use lvm.grow_volume, or choose another name",
                )),
            };
        }
        take_space(plan, group, bytes)?;
        plan.rate(Risk::Medium);
        let size = bytes.map_or("--extents=100%FREE".into(), size_option);
        let create = Program::Lvm.with([
            "lvcreate",
            "--yes",
            "--wipesignatures=y",
            &size,
            "--name",
            &self.name,
            group,
        ]);
        let exists = Fact::succeeds(
            format!("volume {volume}"),
            Program::Lvm.with(["lvs", &volume]),
            "exists",
            "missing",
        );
        let remove = Program::Lvm.with(["lvremove", "--yes", &volume]);
        let loses = format!("{volume} is deleted with all that is on it");
        plan.run(
            Run::new(create)
                .sets(exists, "exists")
                .undone_losing(remove, loses),
        )?;
        plan.assume(
            volume_bytes(&volume),
            bytes.map_or(UNKNOWN.into(), |bytes| bytes.to_string()),
        );
        Device::foresee(plan, &real_name(&format!("/dev/{volume}")), None, None);
        settle(plan)
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let volume = format!("{}/{}", self.group, self.name);
        if let Some(shortfall) =
            shortfall(host, &volume, self.size.as_ref().map_or(1, Size::bytes))?
        {
            return Ok(shortfall);
        }
        let is_active = activity(&volume).observe(host)? == ACTIVE;
        Ok(Goal::met_if(
            is_active,
            format!("the volume {volume} is not active"),
            "see `activation` in lvm.conf",
        ))
    }
}

/// A volume has no device unless it is active.
fn activate(plan: &mut Draft, volume: &str) -> Result<()> {
    let is_foreseen = plan.assumed(&volume_bytes(volume)).is_some();
    if is_foreseen || known(plan, &activity(volume))?.is_some() {
        return Ok(());
    }
    let on = Program::Lvm.with(["lvchange", "--activate=y", volume]);
    let off = Program::Lvm.with(["lvchange", "--activate=n", volume]);
    plan.rate(Risk::Medium);
    plan.run(Run::new(on).sets(activity(volume), ACTIVE).undone_by(off))?;
    settle(plan)
}

/// The unmet goal, if `volume` is missing or has less than `bytes`.
fn shortfall(host: &dyn Host, volume: &str, bytes: u64) -> Result<Option<Goal>> {
    let cause = match volume_bytes(volume).observe(host)?.parse::<u64>() {
        Ok(found) if found >= bytes => return Ok(None),
        Ok(found) => format!("the volume {volume} has only {}", shown(found)),
        Err(_) => format!("LVM reports no volume {volume}"),
    };
    Ok(Some(Goal::unmet(cause, "see lvm.list")))
}

/// Grow an LVM logical volume to a given size, with the ext4 or XFS file system on it.
///
/// The file system may be mounted. Volumes are never shrunk, so this cannot be undone.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct GrowVolume {
    /// As lvm.list names it.
    group: Name,
    /// The volume's name.
    name: Name,
    /// The size that it is to have, such as `30G`, and not the amount to add.
    size: Size,
}

impl Change for GrowVolume {
    const NAME: &str = "lvm.grow_volume";
    const EXAMPLE: &str = r#"{"group": "data", "name": "logs", "size": "30G"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let group = &self.group;
        let volume = format!("{group}/{}", self.name);
        plan.require(Program::Lvm)?;
        let Some(found) =
            known(plan, &volume_bytes(&volume))?.and_then(|found| found.parse::<u64>().ok())
        else {
            return Err(Refusal::invalid(
                format!("there is no volume {volume} to grow"),
                "find its name with lvm.list",
            ));
        };
        let bytes = in_extents(plan, group, &self.size)?;
        if bytes == found {
            return finish_growing(plan, &volume, found);
        }
        if bytes < found {
            return Err(Refusal::invalid(
                format!(
                    "{volume} already has {}, and volumes are never shrunk",
                    shown(found)
                ),
                "give the size that it is to have, not the amount to add",
            ));
        }
        // A thin volume takes its space from a pool, as it is written.
        if known(plan, &field("lvs", "pool_lv", &volume))?.is_none() {
            take_space(plan, group, Some(bytes - found))?;
        }
        let mut extend = Program::Lvm.with(["lvextend", &size_option(bytes)]);
        match Device::find(plan, &format!("/dev/{volume}"))?
            .holds
            .as_deref()
        {
            None => {}
            Some(kind @ ("ext2" | "ext3" | "ext4" | "xfs")) => {
                plan.require(if kind == "xfs" {
                    Program::XfsGrowfs
                } else {
                    Program::Resize2fs
                })?;
                extend = extend.arg("--resizefs");
            }
            Some(other) => plan.note(format!(
                "The {other} on {volume} keeps its size; an administrator must grow it by hand."
            )),
        }
        plan.rate(Risk::Medium);
        plan.assume(volume_bytes(&volume), bytes.to_string());
        let loses = format!(
            "{volume} grows from {} to {}, and cannot be shrunk again",
            shown(found),
            shown(bytes)
        );
        plan.run(Run::new(extend.arg(&volume)).irreversible(loses))
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let volume = format!("{}/{}", self.group, self.name);
        if let Some(shortfall) = shortfall(host, &volume, self.size.bytes())? {
            return Ok(shortfall);
        }
        let Some(block) = Block::look_up(host, &format!("/dev/{volume}"))? else {
            return Ok(Goal::MetBut(format!(
                "{volume} is not active, so what is on it was not looked at"
            )));
        };
        Ok(Content::of(host, &block.path, block.bytes)?.goal(&block.path))
    }
}

/// For a volume that has its `bytes` already, but whose file system may have been left behind.
fn finish_growing(plan: &mut Draft, volume: &str, bytes: u64) -> Result<()> {
    let is_foreseen = plan.assumed(&volume_bytes(volume)).is_some();
    if is_foreseen || activity(volume).observe(plan.host())? != ACTIVE {
        return Ok(());
    }
    let device = Device::find(plan, &format!("/dev/{volume}"))?;
    if device.is_new || !Content::of(plan.host(), &device.path, bytes)?.is_smaller() {
        return Ok(());
    }
    content::fill(plan, &device)
}

fn require_group(plan: &mut Draft, group: &str) -> Result<()> {
    plan.require(Program::Lvm)?;
    if known(plan, &presence(group))?.is_some() {
        return Ok(());
    }
    Err(Refusal::invalid(
        format!("there is no volume group {group}"),
        "see lvm.list, or use lvm.create_group first",
    ))
}

/// `size`, rounded up as LVM will round it.
fn in_extents(plan: &mut Draft, group: &str, size: &Size) -> Result<u64> {
    let extent =
        known(plan, &field("vgs", "vg_extent_size", group))?.and_then(|bytes| bytes.parse().ok());
    size.bytes()
        .checked_next_multiple_of(extent.unwrap_or(EXTENT_BYTES))
        .ok_or_else(|| unexpected(Program::Lvm))
}

/// Books `bytes` of the group's free space, or all of it.
fn take_space(plan: &mut Draft, group: &str, bytes: Option<u64>) -> Result<()> {
    let Some(free) = known(plan, &free_bytes(group))?.and_then(|free| free.parse::<u64>().ok())
    else {
        return Ok(());
    };
    let Some(left) = free.checked_sub(bytes.unwrap_or(free.max(1))) else {
        return Err(Refusal::invalid(
            format!("the volume group {group} has only {} free", shown(free)),
            "ask for less, or put lvm.extend_group or disk.grow_partition before this step",
        ));
    };
    plan.assume(free_bytes(group), left.to_string());
    Ok(())
}

fn size_option(bytes: u64) -> String {
    if bytes.is_multiple_of(MIB) {
        format!("--size={}m", bytes / MIB)
    } else {
        format!("--size={bytes}b")
    }
}
