//! What LVM reports of its groups and volumes, and how it names their devices.

use super::{known, unexpected};
use crate::actions::prelude::*;

/// The signature of a physical volume.
pub const MEMBER: &str = "LVM2_member";

/// The free space of a group that an earlier step enlarges or fills.
pub const UNKNOWN: &str = "unknown";

pub const ACTIVE: &str = "active";

pub fn field(report: &str, column: &str, of: &str) -> Fact {
    let command = Program::Lvm.with([
        report,
        "--noheadings",
        "--units=b",
        "--nosuffix",
        "--options",
        column,
        of,
    ]);
    Fact::output(of, command, "not set")
}

pub fn presence(group: &str) -> Fact {
    Fact::succeeds(
        format!("volume group {group}"),
        Program::Lvm.with(["vgs", group]),
        "exists",
        "missing",
    )
}

pub fn free_bytes(group: &str) -> Fact {
    field("vgs", "vg_free", group)
}

pub fn volume_bytes(volume: &str) -> Fact {
    field("lvs", "lv_size", volume)
}

pub fn activity(volume: &str) -> Fact {
    let command = Program::Lvm.with(["lvs", "--noheadings", "--options", "lv_active", volume]);
    Fact::has_word(
        format!("volume {volume}"),
        command,
        ACTIVE,
        ACTIVE,
        "not active",
    )
}

pub fn group_of(device: &str) -> Fact {
    let mut fact = field("pvs", "vg_name", device);
    fact.label = format!("volume group of {device}");
    fact
}

/// The command that makes a physical volume fill its grown device.
pub fn resize_member(plan: &mut Draft, path: &str) -> Result<Command> {
    if let Some(group) = known(plan, &group_of(path))? {
        plan.assume(free_bytes(&group), UNKNOWN);
    }
    Ok(Program::Lvm.with(["pvresize", path]))
}

/// How much of its device a physical volume accounts for. Less than one more extent is of no use to it.
pub fn member_reach(host: &dyn Host, path: &str) -> Result<u64> {
    let sizes = field("pvs", "pv_size,pe_start,vg_extent_size", path).observe(host)?;
    let mut reach = 0_u64;
    for bytes in sizes.split(' ') {
        reach = reach.saturating_add(bytes.parse().map_err(|_| unexpected(Program::Lvm))?);
    }
    Ok(reach)
}

/// `/dev/mapper/GROUP-VOLUME` for `/dev/GROUP/VOLUME`; any other path as it is.
pub fn real_name(path: &str) -> String {
    match path.split('/').collect::<Vec<_>>()[..] {
        ["", "dev", group, volume] if group != "mapper" => {
            format!(
                "/dev/mapper/{}-{}",
                group.replace('-', "--"),
                volume.replace('-', "--")
            )
        }
        _ => path.into(),
    }
}

/// The reverse of [`real_name`].
pub fn short_name(path: &str) -> Option<String> {
    let name = path.strip_prefix("/dev/mapper/")?.replace("--", " ");
    let (group, volume) = name.split_once('-')?;
    Some(format!("/dev/{group}/{volume}").replace(' ', "-"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn dashes_in_a_volume_name_are_doubled() {
        assert_eq!(real_name("/dev/my-vg/my-lv"), "/dev/mapper/my--vg-my--lv");
        assert_eq!(
            short_name("/dev/mapper/my--vg-my--lv").unwrap(),
            "/dev/my-vg/my-lv"
        );
        assert_eq!(
            (real_name("/dev/sdb1"), short_name("/dev/sdb1")),
            ("/dev/sdb1".into(), None)
        );
    }
}
