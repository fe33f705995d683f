//! Whether what is on a device fills it, and how it is made to.

use super::device::Device;
use super::size::MIB;
use super::{probe, unexpected, volumes};
use crate::actions::prelude::*;
use crate::lines::setting;

pub enum Content {
    /// Also said of an empty device.
    Fills,
    /// Names its kind, such as `ext4`.
    Smaller(String),
    /// Of a kind that no action grows.
    Other(String),
}

impl Content {
    /// Of the device at `path`, which has `device_bytes`.
    pub fn of(host: &dyn Host, path: &str, device_bytes: u64) -> Result<Self> {
        let Some(kind) = probe::holds(host, path)? else {
            return Ok(Self::Fills);
        };
        let bytes = match &*kind {
            "ext3" | "ext4" => ext_bytes(host, path)?,
            "xfs" => xfs_bytes(host, path)?,
            volumes::MEMBER => volumes::member_reach(host, path)?,
            _ => return Ok(Self::Other(kind)),
        };
        // A file system leaves out a last piece that is too small for its own bookkeeping.
        let slack = (device_bytes / 1000).clamp(8 * MIB, 64 * MIB);
        Ok(if device_bytes.saturating_sub(bytes) <= slack {
            Self::Fills
        } else {
            Self::Smaller(kind)
        })
    }

    pub fn is_smaller(&self) -> bool {
        matches!(self, Self::Smaller(_))
    }

    pub fn goal(&self, path: &str) -> Goal {
        match self {
            Self::Fills => Goal::Met,
            Self::Smaller(kind) => Goal::unmet(
                format!("the {kind} on {path} does not fill it"),
                "plan this again, which then grows only what is on the device",
            ),
            Self::Other(kind) => Goal::MetBut(format!(
                "the {kind} on {path} was not grown, and may not fill it"
            )),
        }
    }
}

/// The command that makes what is on `device` fill it; None if there is none.
pub fn filling(plan: &mut Draft, device: &Device) -> Result<Option<Command>> {
    let path = &device.path;
    match (device.holds.as_deref(), device.mount_point(plan)?) {
        (None, _) => Ok(None),
        (Some(volumes::MEMBER), _) => volumes::resize_member(plan, path).map(Some),
        (Some("ext3" | "ext4"), Some(_)) => Ok(Some(Program::Resize2fs.with([path]))),
        (Some("xfs"), Some(mount_point)) => Ok(Some(Program::XfsGrowfs.with([mount_point]))),
        (Some(kind @ ("ext3" | "ext4" | "xfs")), None) => Err(Refusal::invalid(
            format!("the {kind} file system on {path} is not mounted, and grows only while it is"),
            "mount it with mount.add, in a plan before this one",
        )),
        (Some(other), _) => {
            plan.note(format!(
                "The {other} on {path} keeps its size; an administrator must grow it by hand."
            ));
            Ok(None)
        }
    }
}

/// For a device that has its size already, as when an earlier attempt was cut short.
pub fn fill(plan: &mut Draft, device: &Device) -> Result<()> {
    let Some(command) = filling(plan, device)? else {
        return Ok(());
    };
    plan.rate(Risk::Medium);
    let loses = format!(
        "what is on {} grows to fill it, and cannot be shrunk again",
        device.path
    );
    plan.run(Run::new(command).irreversible(loses))
}

fn ext_bytes(host: &dyn Host, path: &str) -> Result<u64> {
    let report = host.query(&Program::Dumpe2fs.with(["-h", path]))?.text()?;
    let number = |key| setting(&report, key, ':')?.parse().ok();
    product(number("Block count"), number("Block size"))
        .ok_or_else(|| unexpected(Program::Dumpe2fs))
}

fn xfs_bytes(host: &dyn Host, path: &str) -> Result<u64> {
    let report = host.query(&Program::XfsInfo.with([path]))?.text()?;
    // The line reads `data = bsize=4096 blocks=81920, imaxpct=25`.
    let data = report
        .lines()
        .find(|line| line.starts_with("data "))
        .unwrap_or_default();
    let number = |key| {
        data.split([' ', ','])
            .find_map(|word| word.strip_prefix(key)?.parse().ok())
    };
    product(number("blocks="), number("bsize=")).ok_or_else(|| unexpected(Program::XfsInfo))
}

fn product(blocks: Option<u64>, block_bytes: Option<u64>) -> Option<u64> {
    blocks?.checked_mul(block_bytes?)
}
