//! Partition tables.

use super::content::{self, Content};
use super::device::{Block, Device, DevicePath, settle};
use super::size::{MIB, Size, shown};
use super::unexpected;
use crate::actions::prelude::*;

#[derive(Clone, Copy, Default, Deserialize, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Purpose {
    #[default]
    Linux,
    Lvm,
    Swap,
}

impl Purpose {
    /// Its type in a GPT table, and in an MBR table.
    fn types(self) -> [&'static str; 2] {
        match self {
            Self::Linux => ["0fc63daf-8483-4772-8e79-3d69d8477de4", "0x83"],
            Self::Lvm => ["e6d6d379-f507-44c2-a23c-238f2a3df928", "0x8e"],
            Self::Swap => ["0657fd6d-a4ab-43c4-84e5-0933c84b4f4f", "0x82"],
        }
    }
}

/// A partition as the table on the disk has it. The kernel goes by what it was last told.
struct TableEntry {
    bytes: u64,
    kind: String,
}

impl TableEntry {
    fn read(host: &dyn Host, disk: &str, number: u32) -> Result<Option<Self>> {
        let show = Program::Partx.with([
            "--show",
            "--noheadings",
            "--bytes",
            "--output=NR,SIZE,TYPE",
            "-",
            disk,
        ]);
        // It fails, and prints nothing, where there is no table.
        for line in host.query(&show)?.stdout.lines() {
            let [listed, bytes, kind] = line.split_whitespace().collect::<Vec<_>>()[..] else {
                return Err(unexpected(Program::Partx));
            };
            if listed.parse() == Ok(number) {
                let bytes = bytes.parse().map_err(|_| unexpected(Program::Partx))?;
                return Ok(Some(Self {
                    bytes,
                    kind: kind.to_owned(),
                }));
            }
        }
        Ok(None)
    }
}

fn partition_path(disk: &str, number: u32) -> String {
    let separator = if disk.ends_with(|last: char| last.is_ascii_digit()) {
        "p"
    } else {
        ""
    };
    format!("{disk}{separator}{number}")
}

fn telling_kernel(disk: &str, number: u32) -> Run {
    Run::new(
        Program::Partx
            .with(["--update"])
            .option("--nr", Some(number))
            .args(["--", disk]),
    )
}

/// Add a partition in a disk's free space, giving an empty disk a GPT partition table first.
///
/// Later steps name it as the kernel does: `/dev/sdb1`, or `/dev/nvme1n1p1`. Other partitions are kept and may be in
/// use, unless `erase` is set. This cannot be undone.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Partition {
    /// The whole disk, such as `/dev/sdb`.
    disk: DevicePath,
    /// Default: 1. If that partition exists, nothing is done.
    number: Option<Within<1, 128>>,
    /// Such as `20G`. Default: all the free space.
    size: Option<Size>,
    /// The type that the partition table records.
    #[serde(default)]
    purpose: Purpose,
    /// Destroy whatever the disk holds, with all its partitions, and start a new table.
    #[serde(default)]
    erase: bool,
}

impl Change for Partition {
    const NAME: &str = "disk.partition";
    const EXAMPLE: &str = r#"{"disk": "/dev/sdb"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        let mut disk = Device::find(plan, &self.disk)?;
        let path = disk.path.clone();
        if !disk.block.as_ref().is_some_and(|block| {
            ["disk", "loop"].contains(&&*block.kind) || block.kind.starts_with("raid")
        }) {
            return Err(Refusal::invalid(
                format!("{path} is not a whole disk"),
                "choose a top-level device of disk.list",
            ));
        }
        let number = self.number();
        let partition = partition_path(&path, number);
        let target = disk.describe();

        let keeps_table = !self.erase && matches!(disk.holds.as_deref(), Some("gpt" | "dos"));
        if !keeps_table {
            disk.clear(plan, self.erase)?;
            let table = Run::new(Program::Sfdisk.with(["--quiet", "--lock", "--", &path]))
                .with_input("label: gpt\n");
            plan.run(
                table.irreversible(format!("the start and the end of {target} are overwritten")),
            )?;
            Device::foresee(plan, &path, Some("gpt"), None);
        } else if Device::exists(plan, &partition)? {
            return self.accept(plan, &partition);
        } else if let Some(entry) = TableEntry::read(plan.host(), &path, number)?
            && !disk.is_new
        {
            // sfdisk would change this partition, and whatever is on it may be wanted.
            self.require_size(&partition, entry.bytes)?;
            plan.rate(Risk::Medium);
            plan.note(format!("{partition} is in the table, but the kernel does not know it. It keeps what is on it."));
            plan.run(
                telling_kernel(&path, number).leaving(format!("the kernel knows {partition}")),
            )?;
            return settle(plan);
        }
        self.require_room(&disk)?;
        plan.rate(Risk::High);

        let size = self
            .size
            .as_ref()
            .map_or("+".into(), |size| format!("{}MiB", size.bytes() / MIB));
        let kind = match self.purpose {
            Purpose::Linux => "L",
            Purpose::Lvm => "V",
            Purpose::Swap => "S",
        };
        // The kernel will not read a whole table again while a partition is in use, so partx tells it of this one.
        let add = Program::Sfdisk.with([
            "--quiet",
            "--lock",
            "--no-reread",
            "--no-tell-kernel",
            "--wipe-partitions=always",
        ]);
        let add = Run::new(add.option("--partno", Some(number)).args(["--", &path]))
            .with_input(format!(",{size},{kind}\n"));
        plan.run(add.irreversible(format!(
            "{partition} takes free space of {target}, and what was left there is lost"
        )))?;
        settle(plan)?;
        plan.run(telling_kernel(&path, number))?;
        Device::foresee(plan, &partition, None, None);
        settle(plan)
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        const HINT: &str = "see disk.list; an administrator must bring the kernel and the table into line, with partx";
        let disk = Block::require(host, &self.disk)?.path;
        let partition = partition_path(&disk, self.number());
        let Some(entry) = TableEntry::read(host, &disk, self.number())? else {
            return Ok(Goal::unmet(
                format!("{partition} is not in the partition table of {disk}"),
                HINT,
            ));
        };
        let Some(block) = Block::look_up(host, &partition)? else {
            return Ok(Goal::unmet(
                format!("the kernel does not know {partition}"),
                HINT,
            ));
        };
        if let Err(refusal) = self
            .require_size(&partition, entry.bytes)
            .and(self.require_size(&partition, block.bytes))
        {
            return Ok(Goal::Unmet(refusal));
        }
        if !self.purpose.types().contains(&&*entry.kind) {
            return Ok(Goal::MetBut(format!(
                "{partition} keeps its type, which is not the one for this purpose"
            )));
        }
        Ok(Goal::Met)
    }
}

impl Partition {
    fn number(&self) -> u32 {
        self.number.map_or(1, Within::get)
    }

    /// Accepts a partition that exists, unless it has another size than was asked for.
    fn accept(&self, plan: &mut Draft, partition: &str) -> Result<()> {
        let found = Device::find(plan, partition)?;
        if !found.is_new
            && let Some(block) = &found.block
        {
            self.require_size(partition, block.bytes)?;
        }
        plan.note(format!(
            "{} exists, and keeps what is on it.",
            found.describe()
        ));
        Ok(())
    }

    fn require_size(&self, partition: &str, bytes: u64) -> Result<()> {
        // sfdisk rounds the end of a partition.
        if self
            .size
            .as_ref()
            .is_none_or(|size| size.bytes().abs_diff(bytes) <= MIB)
        {
            return Ok(());
        }
        Err(Refusal::invalid(
            format!("{partition} exists, and has {}", shown(bytes)),
            "give another `number`, or use disk.grow_partition",
        ))
    }

    fn require_room(&self, disk: &Device) -> Result<()> {
        let Some(block) = &disk.block else {
            return Ok(());
        };
        // The table and the alignment take up to a MiB at each end.
        let taken = block
            .children
            .iter()
            .map(|part| part.bytes)
            .fold(2 * MIB, u64::saturating_add);
        let free = block.bytes.saturating_sub(taken);
        // Logical partitions lie inside an extended one, and are counted twice.
        if self.size.as_ref().map_or(MIB, Size::bytes) <= free
            || disk.holds.as_deref() == Some("dos")
        {
            return Ok(());
        }
        Err(Refusal::invalid(
            format!("{} has only {} free", disk.path, shown(free)),
            "leave `size` out to take what is free, or choose another disk",
        ))
    }
}

/// Grow a partition into the free space behind it, with the file system or LVM physical volume on it.
///
/// This is the step after a virtual disk was enlarged. It works on ext4 and XFS while they are mounted, needs the
/// package `cloud-guest-utils`, and cannot be undone.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Grow {
    /// Such as `/dev/sda3`.
    partition: DevicePath,
}

impl Change for Grow {
    const NAME: &str = "disk.grow_partition";
    const EXAMPLE: &str = r#"{"partition": "/dev/sda3"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        plan.require(Program::Growpart)?;
        let device = Device::find(plan, &self.partition)?;
        let path = &device.path;
        let Some(block) = &device.block else {
            return Err(no_partition(path));
        };
        let slot = Slot::of(block)?;
        if plan.host().has(Program::Growpart) && !slot.has_room(plan.host())? {
            plan.note(format!("There is no free space directly behind {path}."));
            if slot.is_larger_than(plan.host(), block)? {
                plan.run(
                    telling_kernel(&slot.disk, slot.number)
                        .leaving(format!("the kernel knows the size of {path}")),
                )?;
                settle(plan)?;
            } else if device.is_new || !Content::of(plan.host(), path, block.bytes)?.is_smaller() {
                return Ok(());
            }
            return content::fill(plan, &device);
        }

        let fill = content::filling(plan, &device)?;
        plan.rate(Risk::High);
        let room = Fact::succeeds(
            format!("free space behind {path}"),
            slot.growing(&["--dry-run"]),
            "some",
            "none",
        );
        let grow = Run::new(slot.growing(&[])).sets(room, "none");
        plan.run(grow.irreversible(format!("{} cannot be shrunk again", device.describe())))?;
        if let Some(command) = fill {
            plan.run(Run::new(command))?;
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let block = Block::require(host, &self.partition)?;
        let path = &block.path;
        let slot = Slot::of(&block)?;
        if slot.has_room(host)? {
            return Ok(Goal::unmet(
                format!("there is still free space behind {path}"),
                "plan this again",
            ));
        }
        if slot.is_larger_than(host, &block)? {
            return Ok(Goal::unmet(
                format!("the kernel still has the old size of {path}"),
                "reboot, and plan this again",
            ));
        }
        Ok(Content::of(host, path, block.bytes)?.goal(path))
    }
}

/// Where a partition is.
struct Slot {
    disk: String,
    number: u32,
}

impl Slot {
    fn of(block: &Block) -> Result<Self> {
        let stem = block
            .path
            .trim_end_matches(|last: char| last.is_ascii_digit());
        match (&block.parent, block.path[stem.len()..].parse()) {
            (Some(disk), Ok(number)) if block.kind == "part" => Ok(Self {
                disk: format!("/dev/{disk}"),
                number,
            }),
            _ => Err(no_partition(&block.path)),
        }
    }

    fn growing(&self, options: &[&str]) -> Command {
        Program::Growpart
            .with(options)
            .arg(&self.disk)
            .arg(self.number)
    }

    fn has_room(&self, host: &dyn Host) -> Result<bool> {
        let trial = host.query(&self.growing(&["--dry-run"]))?;
        if trial.stdout.starts_with("NOCHANGE") {
            return Ok(false);
        }
        trial.text()?;
        Ok(true)
    }

    /// Whether the table gives the partition more than the kernel does.
    fn is_larger_than(&self, host: &dyn Host, block: &Block) -> Result<bool> {
        let entry = TableEntry::read(host, &self.disk, self.number)?
            .ok_or_else(|| no_partition(&block.path))?;
        Ok(entry.bytes > block.bytes)
    }
}

fn no_partition(path: &str) -> Refusal {
    Refusal::invalid(
        format!("{path} is not an existing partition"),
        "choose one from disk.list; a logical volume grows with lvm.grow_volume",
    )
}
