//! Swap files and swap devices.

use super::device::{self, Block, Device};
use super::fstab::{self, Entry, Fstab};
use super::place::Place;
use super::probe::contents;
use super::size::{MIB, Size, shown};
use super::swap_state::{IN_USE, activity, is_device};
use super::{known, units};
use crate::actions::prelude::*;
use crate::text::word;

/// What a new swap file must leave free.
const SPARE_BYTES: u64 = 64 * MIB;

/// List the swap files and devices in use, with their size and how much of it is used.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {}

impl Read for List {
    const NAME: &str = "swap.list";

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        let area = |line: &str| {
            let [path, kind, size, used, priority] =
                line.split_whitespace().collect::<Vec<_>>()[..]
            else {
                return None;
            };
            let bytes = |kib: &str| kib.parse::<u64>().ok()?.checked_mul(1024);
            Some(json!({
                "path": fstab::unescaped(path),
                "kind": kind,
                "bytes": bytes(size)?,
                "used_bytes": bytes(used)?,
                "priority": priority.parse::<i32>().ok()?,
            }))
        };
        Ok(json!({"swap": host.text("/proc/swaps")?.lines().filter_map(area).collect::<Vec<_>>()}))
    }
}

/// Use a file or a device as swap space, now and at every boot.
///
/// A missing file is created; no file is ever overwritten. A device needs disk.format with `swap` first. Swap files on
/// Btrfs and ZFS are not supported.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Add {
    /// Such as `/swapfile` or `/dev/sdb2`.
    path: Place,
    /// Of a new file, such as `2G`.
    size: Option<Size>,
}

impl Change for Add {
    const NAME: &str = "swap.add";
    const EXAMPLE: &str = r#"{"path": "/swapfile", "size": "2G"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        plan.rate(Risk::Medium);
        let (area, source) = if is_device(&self.path) {
            let device = self.device(plan)?;
            (
                Area {
                    path: device.path.clone(),
                    names: device.names(plan)?,
                },
                device.lasting_name(plan)?,
            )
        } else {
            self.file(plan)?;
            (Area::of_file(&self.path), fstab::escaped(&self.path))
        };
        // An earlier step may take the unit away.
        if !plan.is_uncertain()
            && let Some(refusal) = units::overruling(plan.host(), &area.names, "swap")?
        {
            return Err(refusal);
        }
        let path = &area.path;
        plan.run(
            Run::new(switch_on(path))
                .sets(activity(path), IN_USE)
                .undone_by(switch_off(path)),
        )?;
        let fstab = Fstab::load(plan)?;
        match fstab.entries().find(|entry| area.is_listed_by(entry)) {
            None => fstab
                .with(&format!("{source} none swap sw,nofail 0 0"))
                .save(plan),
            Some(line) if line.applies_at_boot() => Ok(()),
            Some(_) => Err(Refusal::invalid(
                format!(
                    "/etc/fstab lists {} with `noauto`, so it is not used at boot",
                    word(path)
                ),
                "put swap.remove before this step",
            )),
        }
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let area = Area::on(host, &self.path)?;
        let path = word(&area.path);
        if !area.is_in_use(host)? {
            return Ok(Goal::unmet(
                format!("the kernel does not use {path} as swap"),
                "see swap.list",
            ));
        }
        if let Some(refusal) = units::overruling(host, &area.names, "swap")? {
            return Ok(Goal::Unmet(refusal));
        }
        let is_listed = Fstab::read(host)
            .entries()
            .any(|entry| area.is_listed_by(&entry) && entry.applies_at_boot());
        Ok(Goal::met_if(
            is_listed,
            format!("/etc/fstab does not use {path} at boot"),
            "look at it with file.read",
        ))
    }
}

impl Add {
    fn device(&self, plan: &mut Draft) -> Result<Device> {
        let device = Device::find(plan, &self.path)?;
        if self.size.is_some() {
            return Err(Refusal::invalid(
                "a device is used whole",
                "leave `size` out",
            ));
        }
        if device.holds.as_deref() != Some("swap") {
            return Err(Refusal::invalid(
                format!(
                    "{} holds {}, not swap space",
                    device.path,
                    device.holds.as_deref().unwrap_or("nothing")
                ),
                "put disk.format with the file system `swap` before this step",
            ));
        }
        Ok(device)
    }

    fn file(&self, plan: &mut Draft) -> Result<()> {
        let path = &self.path;
        let Some(found) = swap_file(plan, path)? else {
            return self.create(plan);
        };
        match self.size.as_ref().filter(|size| size.bytes() != found) {
            None => Ok(()),
            Some(_) => Err(Refusal::invalid(
                format!("{path} exists, and has {}", shown(found)),
                "add a second swap file, or put swap.remove with `delete` before this step",
            )),
        }
    }

    fn create(&self, plan: &mut Draft) -> Result<()> {
        let path = &self.path;
        let Some(bytes) = self.size.as_ref().map(Size::bytes) else {
            return Err(Refusal::invalid(
                format!("{path} does not exist"),
                "give a `size`, and it is created",
            ));
        };
        path.require_plain()?;
        let folder = path
            .rsplit_once('/')
            .map(|(folder, _)| folder)
            .filter(|above| !above.is_empty())
            .unwrap_or("/");
        if !plan.inspector().is_folder(folder) {
            plan.edit(folder, Edit::Directory(Access::default()))?;
        } else if !plan.is_uncertain()
            && !plan
                .host()
                .query(&Program::Test.with(["-e", path]))?
                .succeeded()
            && plan.host().space(folder)?.available_bytes < bytes + SPARE_BYTES
        {
            return Err(Refusal::invalid(
                format!("{folder} has no room for a file of {}", shown(bytes)),
                "see system.disks, and choose a smaller size or another file system",
            ));
        }
        // An earlier step, such as an install, may have put a file there that no preview could show.
        if plan.is_uncertain() {
            plan.run(Run::check(
                Program::Test.with(["!", "-e", path, "-a", "!", "-L", path]),
            ))?;
        }
        // The umask keeps the file private from its first moment: a descriptor opened earlier could read memory later.
        let allocate = Program::SystemdRun
            .with([
                "--quiet",
                "--wait",
                "--pipe",
                "--collect",
                "--property=UMask=0077",
                Program::Fallocate.name(),
            ])
            .args([&format!("--length={}MiB", bytes / MIB), "--", path]);
        let made = Run::new(allocate).sets(file_state(path), format!("{PRIVATE_FILE} {bytes}"));
        plan.run(made.undone_by(Program::Rm.with(["--force", "--", path])))?;
        plan.assume(contents(path), "swap");
        plan.run(Run::new(Program::Mkswap.with(["--", path])))
    }
}

/// Stop using a swap file or device, and take it out of `/etc/fstab`.
///
/// A swap unit that would use it again is named, and is left as it is.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Remove {
    /// Such as `/swapfile` or `/dev/sdb2`.
    path: Place,
    /// Delete the swap file too, which cannot be undone.
    #[serde(default)]
    delete: bool,
}

impl Change for Remove {
    const NAME: &str = "swap.remove";
    const EXAMPLE: &str = r#"{"path": "/swapfile"}"#;

    fn plan(&self, plan: &mut Draft) -> Result<()> {
        plan.rate(Risk::Medium);
        let area = match is_device(&self.path) {
            true if self.delete => {
                return Err(Refusal::invalid(
                    "a device cannot be deleted",
                    "leave `delete` out",
                ));
            }
            true => {
                let device = Device::find(plan, &self.path)?;
                Area {
                    path: device.path.clone(),
                    names: device.names(plan)?,
                }
            }
            false => Area::of_file(&self.path),
        };
        let path = &area.path;
        let deletes = self.delete && swap_file(plan, &self.path)?.is_some();
        let fact = activity(path);
        if known(plan, &fact)?.is_some() {
            plan.note("What is swapped out moves back into memory. If it does not fit, programs may be killed.");
            let switch_on = Program::Swapon
                .with::<&str>([])
                .option("--priority", area.priority(plan.host())?);
            let switch_off = Run::new(switch_off(path)).sets(fact.clone(), fact.absent());
            plan.run(switch_off.undone_by(switch_on.args(["--", path])))?;
        }
        let fstab = Fstab::load(plan)?;
        if fstab.entries().any(|entry| area.is_listed_by(&entry)) {
            fstab.without(|entry| area.is_listed_by(entry)).save(plan)?;
        }
        if deletes {
            plan.assume(file_state(path), file_state(path).absent());
            plan.run(
                Run::new(Program::Rm.with(["--", path]))
                    .irreversible(format!("no copy of {path} is kept")),
            )?;
        }
        if let Some(unit) = units::starting(plan.host(), &area.names, "swap")? {
            plan.note(format!(
                "At present {unit} also uses it at boot, which this step does not change."
            ));
        }
        Ok(())
    }

    fn goal(&self, host: &dyn Host) -> Result<Goal> {
        let area = Area::on(host, &self.path)?;
        let path = &area.path;
        let unmet = |state: &str| {
            Ok(Goal::unmet(
                format!("{} {state}", word(path)),
                "see swap.list",
            ))
        };
        if area.is_in_use(host)? {
            return unmet("is still in use as swap");
        }
        if Fstab::read(host)
            .entries()
            .any(|entry| area.is_listed_by(&entry))
        {
            return unmet("is still in /etc/fstab");
        }
        if self.delete && file_state(path).observe(host)? != file_state(path).absent() {
            return unmet("still exists");
        }
        Ok(match units::starting(host, &area.names, "swap")? {
            Some(unit) => units::still_started(&unit, path),
            None => Goal::Met,
        })
    }
}

/// A swap file or device.
struct Area {
    path: String,
    /// Each way in which fstab or a unit could name it.
    names: Vec<String>,
}

impl Area {
    fn of_file(path: &str) -> Self {
        Self {
            path: path.to_owned(),
            names: vec![path.to_owned()],
        }
    }

    /// As it is now.
    fn on(host: &dyn Host, name: &str) -> Result<Self> {
        if !is_device(name) {
            return Ok(Self::of_file(name));
        }
        let path = Block::require(host, name)?.path;
        Ok(Self {
            names: device::names(host, &path)?,
            path,
        })
    }

    fn is_listed_by(&self, entry: &Entry) -> bool {
        entry.is_swap() && entry.is_from(&self.names)
    }

    fn is_in_use(&self, host: &dyn Host) -> Result<bool> {
        Ok(activity(&self.path).observe(host)? == IN_USE)
    }

    /// None unless someone has chosen it: the kernel hands out negative ones by itself.
    fn priority(&self, host: &dyn Host) -> Result<Option<u16>> {
        let block = if is_device(&self.path) {
            Block::look_up(host, &self.path)?
        } else {
            None
        };
        let listed_as = block.map_or(self.path.clone(), |block| {
            format!("/dev/{}", block.kernel_name)
        });
        for line in host.text("/proc/swaps").unwrap_or_default().lines() {
            if let [path, .., priority] = line.split_ascii_whitespace().collect::<Vec<_>>()[..]
                && fstab::unescaped(path) == listed_as
            {
                return Ok(priority.parse().ok());
            }
        }
        Ok(None)
    }
}

const PRIVATE_FILE: &str = "-rw------- root";

/// Mode, owner and size.
fn file_state(path: &str) -> Fact {
    Fact::output(
        path,
        Program::Stat.with(["--format=%A %U %s", "--", path]),
        "missing",
    )
}

/// The size of the swap file at `path`; None if nothing is there. Refuses anything else.
fn swap_file(plan: &mut Draft, path: &Place) -> Result<Option<u64>> {
    path.refuse_system(plan)?;
    path.require_safe_parents(plan)?;
    // Anyone can see in /proc/swaps that a file is swap space, and how large it is.
    let is_in_use =
        known(plan, &activity(path))?.is_some() || activity(path).observe(plan.host())? == IN_USE;
    if !is_in_use {
        plan.depends_on(path);
    }
    let Some(state) = known(plan, &file_state(path))? else {
        if !is_in_use
            && plan
                .file(path)
                .is_ok_and(|node| node.is_some_and(|node| node != Node::Absent))
        {
            return Err(Refusal::invalid(
                format!("an earlier step creates {path}"),
                "choose another path",
            ));
        }
        return Ok(None);
    };
    let bytes = state
        .strip_prefix(PRIVATE_FILE)
        .and_then(|rest| rest.strip_prefix(' ')?.parse().ok());
    match bytes {
        Some(bytes) if is_in_use || known(plan, &contents(path))?.as_deref() == Some("swap") => {
            Ok(Some(bytes))
        }
        _ => Err(Refusal::invalid(
            format!("{path} exists, and is not a swap file that only root can read"),
            "choose another path",
        )),
    }
}

fn switch_on(path: &str) -> Command {
    Program::Swapon.with(["--", path])
}

fn switch_off(path: &str) -> Command {
    Program::Swapoff.with(["--", path])
}
