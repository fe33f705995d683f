//! Making file systems.

use super::device::{Block, Device, DevicePath, settle};
use super::known;
use super::probe;
use crate::actions::prelude::*;

// XFS has room for no more.
validated!(
    Label,
    "a label of up to 12 letters, digits and `._-`",
    |label| is_token(label, "._-", 12)
);

#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum FileSystem {
    #[default]
    Ext4,
    Xfs,
    Swap,
}

impl FileSystem {
    fn name(self) -> &'static str {
        match self {
            Self::Ext4 => "ext4",
            Self::Xfs => "xfs",
            Self::Swap => "swap",
        }
    }
}

/// Make a file system or swap space on a disk, partition or logical volume.
///
/// A device that already has this file system and label is left as it is, with its files, unless `erase` is set. One
/// that is in use is always refused. Formatting cannot be undone.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Format {
    /// Such as `/dev/sdb1` or `/dev/GROUP/VOLUME`.
    device: DevicePath,
    /// xfs needs the package `xfsprogs`, and at least 300 MiB.
    #[serde(default)]
    file_system: FileSystem,
    /// Needed to mount a disk or partition in the same plan, since its UUID is not known by then.
    label: Option<Label>,
    /// Destroy whatever the device holds.
    #[serde(default)]
    erase: bool,
}

impl Change for Format {
    const NAME: &str = "disk.format";
    const EXAMPLE: &str = r#"{"device": "/dev/sdb1", "file_system": "ext4", "label": "data"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let kind = self.file_system.name();
        // mkfs only hands over to a program from the same package as the one named here.
        let (needs, command) = match self.file_system {
            FileSystem::Ext4 => (
                Program::Resize2fs,
                Program::Mkfs.with(["--type", kind, "-q"]),
            ),
            FileSystem::Xfs => (
                Program::XfsGrowfs,
                Program::Mkfs.with(["--type", kind, "-q"]),
            ),
            FileSystem::Swap => (Program::Mkswap, Program::Mkswap.with(["--lock"])),
        };
        let mut device = Device::find(plan, &self.device)?;
        let label = self.label.as_deref();
        let is_so = device.holds.as_deref() == Some(kind)
            && (label.is_none() || device.label(plan)?.as_deref() == label);
        if is_so && !self.erase {
            plan.note(format!(
                "{} is not formatted again, and keeps what is on it.",
                device.describe()
            ));
            return Ok(());
        }
        plan.require(needs)?;
        let target = device.describe();
        device.clear(plan, self.erase)?;
        if let Some(label) = label {
            claim(plan, label, &device.path)?;
        }
        plan.rate(Risk::High);
        let command = command
            .args(label.into_iter().flat_map(|label| ["-L", label]))
            .arg(&device.path);
        plan.run(Run::new(command).irreversible(format!("{target} is overwritten")))?;
        Device::foresee(plan, &device.path, Some(kind), label);
        settle(plan)
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        const HINT: &str = "see disk.list; another program may be writing to the device";
        let path = Block::require(host, &self.device)?.path;
        let kind = self.file_system.name();
        if probe::holds(host, &path)?.as_deref() != Some(kind) {
            return Ok(Goal::unmet(format!("{path} does not hold {kind}"), HINT));
        }
        let Some(label) = self.label.as_deref() else {
            return Ok(Goal::Met);
        };
        let has_label = probe::label(&path).observe(host)? == label;
        Ok(Goal::met_if(
            has_label,
            format!("{path} does not have the label {label}"),
            HINT,
        ))
    }
}

/// With two devices of one label, chance would decide which of them is mounted.
fn claim(plan: &mut Draft, label: &str, path: &str) -> Result<()> {
    let search = Program::Blkid
        .with(["--cache-file=/dev/null", "--output=device"])
        .arg(format!("--match-token=LABEL={label}"));
    let bearers = Fact::output(format!("devices labelled {label}"), search, "none");
    for other in known(plan, &bearers)?
        .unwrap_or_default()
        .split_whitespace()
        .filter(|other| *other != path)
    {
        // An earlier step may have erased it.
        if Device::exists(plan, other)?
            && Device::find(plan, other)?.label(plan)?.as_deref() == Some(label)
        {
            return Err(Refusal::invalid(
                format!("{other} already has the label {label}"),
                "choose another label",
            ));
        }
    }
    plan.assume(bearers, path);
    Ok(())
}
