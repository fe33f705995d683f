//! Block devices as earlier steps will leave them, and the guard before one is overwritten.

use std::collections::BTreeSet;

use super::fstab::Fstab;
use super::probe::{contents, label, presence, signatures, tags};
use super::{known, mounted, report, size, swap_state, unexpected, volumes};
use crate::actions::prelude::*;
use crate::text;

/// The presence of a device that an earlier step creates or overwrites.
const NEW: &str = "new";
const SWAP_MOUNT: &str = "[SWAP]";

validated!(
    DevicePath,
    "a device such as \"/dev/sdb1\" or \"/dev/data/logs\"",
    |path| {
        path.strip_prefix("/dev/").is_some_and(|rest| {
            rest.split('/')
                .all(|name| is_token(name, "._+:-=@#\\", 255) && name != "..")
        })
    }
);

/// List the disks with their partitions and volumes: size, what each holds, and where it is mounted.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct List {}

impl Read for List {
    const NAME: &str = "disk.list";
    const RIGHTS: Rights = Rights::Root;

    fn read(&self, host: &dyn Host) -> Result<impl Serialize> {
        Ok(json!({"disks": report::<Listing>(host, &lsblk())?.blockdevices}))
    }
}

#[derive(Deserialize)]
struct Listing {
    blockdevices: Vec<Block>,
}

#[derive(Deserialize, Serialize)]
pub struct Block {
    #[serde(rename(serialize = "device"))]
    pub path: String,
    #[serde(rename(deserialize = "type"))]
    pub kind: String,
    #[serde(rename(deserialize = "size"))]
    pub bytes: u64,
    #[serde(rename(deserialize = "ro"))]
    pub read_only: bool,
    #[serde(rename(deserialize = "fstype"))]
    holds: Option<String>,
    #[serde(
        rename(deserialize = "pttype"),
        skip_serializing_if = "Option::is_none"
    )]
    partition_table: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    label: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    uuid: Option<String>,
    #[serde(rename(deserialize = "mountpoint"))]
    pub mount_point: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    model: Option<String>,
    /// Such as `dm-0` for a logical volume.
    #[serde(default, rename(deserialize = "kname"), skip_serializing)]
    pub kernel_name: String,
    /// The kernel's name for the device that it is a part of.
    #[serde(rename(deserialize = "pkname"), skip_serializing)]
    pub parent: Option<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub children: Vec<Block>,
}

fn lsblk() -> Command {
    // Without the NAME column, the list is flat.
    Program::Lsblk.with([
        "--json",
        "--bytes",
        "--output=NAME,PATH,TYPE,SIZE,RO,FSTYPE,PTTYPE,LABEL,UUID,MOUNTPOINT,MODEL,KNAME,PKNAME",
    ])
}

impl Block {
    /// The device as it is now; None if there is no such device.
    pub fn look_up(host: &dyn Host, name: &str) -> Result<Option<Self>> {
        let output = host.query(&lsblk().args(["--", name]))?;
        if !output.succeeded() {
            return Ok(None);
        }
        let listing: Listing =
            serde_json::from_str(&output.stdout).map_err(|_| unexpected(Program::Lsblk))?;
        Ok(listing.blockdevices.into_iter().next())
    }

    pub fn require(host: &dyn Host, name: &str) -> Result<Self> {
        Self::look_up(host, name)?.ok_or_else(|| no_such_device(name))
    }

    /// Itself last, which is the order to erase them in.
    fn with_parts(&self) -> Vec<&Self> {
        self.children
            .iter()
            .flat_map(Self::with_parts)
            .chain([self])
            .collect()
    }

    /// With its UUID, so that an approval does not carry over to another disk that has taken its name.
    fn describe(&self) -> String {
        let facts = [
            Some(size::shown(self.bytes)),
            self.model.clone(),
            self.holds.clone(),
            self.label
                .as_ref()
                .map(|label| format!("label {}", text::word(label))),
            self.uuid.as_ref().map(|uuid| format!("UUID {uuid}")),
        ];
        format!(
            "{} ({})",
            self.path,
            facts.into_iter().flatten().collect::<Vec<_>>().join(", ")
        )
    }
}

pub struct Device {
    /// Its real name, whatever link it was asked for by.
    pub path: String,
    /// None if an earlier step creates it.
    pub block: Option<Block>,
    /// The type of its file system, partition table or other signature.
    pub holds: Option<String>,
    /// An earlier step creates or overwrites it.
    pub is_new: bool,
}

impl Device {
    pub fn find(plan: &mut Draft, name: &str) -> Result<Self> {
        let mut block = Block::look_up(plan.host(), name)?;
        let path = block
            .as_ref()
            .map_or_else(|| volumes::real_name(name), |block| block.path.clone());
        let is_new = plan.assumed(&presence(&path)) == Some(NEW);
        // wipefs and mkfs take any file, to which a link below /dev/shm could lead; lsblk takes only block devices.
        if !is_new && (block.is_none() || !Self::exists(plan, &path)?) {
            // A device that cannot be read must not pass for an empty one.
            if block.is_some() {
                plan.host().query(&signatures(&path))?.text()?;
            }
            return Err(no_such_device(name));
        }
        if is_new && let Some(block) = &mut block {
            block.children.clear();
            block.mount_point = None;
        }
        let holds =
            known(plan, &contents(&path))?.and_then(|all| Some(all.split(' ').next()?.to_owned()));
        Ok(Self {
            path,
            block,
            holds,
            is_new,
        })
    }

    pub fn exists(plan: &mut Draft, path: &str) -> Result<bool> {
        Ok(known(plan, &presence(path))?.is_some())
    }

    /// Tells later steps that the device at `path` is new, and what it holds.
    pub fn foresee(plan: &mut Draft, path: &str, holds: Option<&str>, with_label: Option<&str>) {
        plan.assume(presence(path), NEW);
        for (fact, value) in [(contents(path), holds), (label(path), with_label)] {
            let value = value.unwrap_or(fact.absent()).to_owned();
            plan.assume(fact, value);
        }
    }

    pub fn label(&self, plan: &mut Draft) -> Result<Option<String>> {
        known(plan, &label(&self.path))
    }

    pub fn describe(&self) -> String {
        match &self.block {
            Some(block) if !self.is_new => block.describe(),
            _ => self.path.clone(),
        }
    }

    /// Where it is mounted, unless an earlier step unmounts it.
    pub fn mount_point(&self, plan: &mut Draft) -> Result<Option<String>> {
        match &self.block {
            Some(block) => mount_point(plan, block),
            None => Ok(None),
        }
    }

    /// Each way in which fstab could name it, the best first.
    pub fn names(&self, plan: &mut Draft) -> Result<Vec<String>> {
        if !self.is_new {
            return names(plan.host(), &self.path);
        }
        let label = self.label(plan)?.map(|label| format!("LABEL={label}"));
        Ok(label
            .into_iter()
            .chain([self.path.clone()])
            .chain(volumes::short_name(&self.path))
            .collect())
    }

    /// A name for fstab that still holds when the disks are found in another order.
    pub fn lasting_name(&self, plan: &mut Draft) -> Result<String> {
        let twin = self.twin(plan.host())?;
        let lasts = |name: &String| {
            let is_own_tag = !name.starts_with('/') && twin.is_none();
            (is_own_tag || name.starts_with("/dev/mapper/")) && is_token(name, "=/._+-", 300)
        };
        self.names(plan)?.into_iter().find(lasts).ok_or_else(|| match &twin {
            Some(twin) => Refusal::invalid(
                format!("{} has the UUID of {twin}, so /etc/fstab could not tell them apart", self.path),
                "detach the other one, or have an administrator give the copy a UUID of its own",
            ),
            None => Refusal::invalid(
                format!("{} will have no UUID until it has been formatted, and has no label", self.path),
                "give disk.format a `label`, by which /etc/fstab can name it",
            ),
        })
    }

    /// Its clone or snapshot. The paths to one multipath disk, and the devices of one Btrfs, rightly share a UUID.
    fn twin(&self, host: &dyn Host) -> Result<Option<String>> {
        let has_uuid = |block: &&Block| {
            !self.is_new && block.uuid.is_some() && block.holds.as_deref() != Some("btrfs")
        };
        let Some(own) = self.block.as_ref().filter(has_uuid) else {
            return Ok(None);
        };
        let is_twin = |other: &&Block| {
            other.uuid == own.uuid && other.path != own.path && other.children.is_empty()
        };
        let all = report::<Listing>(host, &lsblk())?.blockdevices;
        Ok(all
            .iter()
            .flat_map(Block::with_parts)
            .find(is_twin)
            .map(|twin| twin.path.clone()))
    }

    /// Refuses a device that is in use, or that holds something unless `erase`; adds the steps that erase it.
    pub fn clear(&mut self, plan: &mut Draft, erase: bool) -> Result<()> {
        let path = self.path.clone();
        if self.block.as_ref().is_some_and(|block| block.read_only) {
            return Err(Refusal::invalid(
                format!("{path} is read-only"),
                "choose another device from disk.list",
            ));
        }
        if self.is_new {
            let Some(holds) = &self.holds else {
                return Ok(());
            };
            return Err(Refusal::invalid(
                format!("an earlier step puts {holds} on {path}"),
                "leave one of the two out",
            ));
        }
        let parts = self
            .block
            .as_ref()
            .map(Block::with_parts)
            .unwrap_or_default();
        for part in &parts {
            refuse_in_use(plan, part, part.path == path)?;
        }
        if self.holds.is_none() && parts.len() < 2 {
            return Ok(());
        }
        if !erase {
            let inventory: Vec<_> = parts.iter().rev().map(|part| part.describe()).collect();
            return Err(Refusal::invalid(
                format!("{path} holds data: {}", self.holds.as_deref().unwrap_or("partitions")),
                "choose an empty device from disk.list, or set `erase` if all of this may be destroyed",
            )
            .with_detail(inventory.join("\n")));
        }
        plan.warn(format!("This destroys all data on {path}."));
        for part in parts {
            // wipefs opens the device exclusively, so it fails on one that has come into use after all.
            let wipe = Run::new(Program::Wipefs.with(["--all", "--lock", "--", &part.path]));
            plan.run(wipe.irreversible(format!("everything on {} is lost", part.describe())))?;
            plan.assume(presence(&part.path), presence(&part.path).absent());
        }
        Self::foresee(plan, &path, None, None);
        self.holds = None;
        self.is_new = true;
        if let Some(block) = &mut self.block {
            block.children.clear();
        }
        settle(plan)
    }
}

fn mount_point(plan: &mut Draft, block: &Block) -> Result<Option<String>> {
    let Some(at) = &block.mount_point else {
        return Ok(None);
    };
    let fact = if at == SWAP_MOUNT {
        swap_state::activity(&block.path)
    } else {
        mounted::presence(at)
    };
    // lsblk may name a mount of the daemon's sandbox, which the fact does not see. The device is in use all the same.
    let is_released = plan.lacks(&fact)? && fact.observe(plan.host())? != fact.absent();
    Ok((!is_released).then(|| at.clone()))
}

fn refuse_in_use(plan: &mut Draft, block: &Block, is_top: bool) -> Result<()> {
    const RELEASE: &str =
        "choose another device, or release this one first with mount.remove or swap.remove";
    const BY_HAND: &str =
        "choose another device; an administrator must take this one out of use by hand";
    let path = &block.path;
    let in_use =
        |how: String, hint| Err(Refusal::invalid(format!("{path} is in use: {how}"), hint));
    if let Some(at) = mount_point(plan, block)? {
        let how = if at == SWAP_MOUNT {
            "it is swap space".into()
        } else {
            format!("it is mounted at {}", text::word(&at))
        };
        return in_use(how, RELEASE);
    }
    if !is_top && block.kind != "part" {
        return in_use(
            format!(
                "it is an active {} device on the one to be overwritten",
                block.kind
            ),
            BY_HAND,
        );
    }
    if block.holds.as_deref() == Some(volumes::MEMBER)
        && let Some(group) = known(plan, &volumes::group_of(path))?
    {
        return in_use(format!("it is part of the volume group {group}"), BY_HAND);
    }
    let names = names(plan.host(), path)?;
    let fstab = Fstab::load(plan)?;
    if fstab.entries().any(|entry| entry.is_from(&names)) {
        return in_use(
            "/etc/fstab names it, so the next boot needs it".into(),
            RELEASE,
        );
    }
    Ok(())
}

fn no_such_device(name: &str) -> Refusal {
    Refusal::invalid(
        format!("there is no block device {name}"),
        "find its name with disk.list, or create it in an earlier step",
    )
}

/// Each way in which fstab could name the device that is at `path` now, the best first.
pub fn names(host: &dyn Host, path: &str) -> Result<Vec<String>> {
    const MAX_LINKS: usize = 32;
    let mut names = tags(host, path)?;
    names.push(path.to_owned());
    names.extend(volumes::short_name(path));
    if host.has(Program::Udevadm) {
        let links = host.query(
            &Program::Udevadm
                .with(["info", "--query=symlink"])
                .option("--name", Some(path)),
        )?;
        // udev lists them in no fixed order.
        let links: BTreeSet<_> = links.stdout.split_whitespace().collect();
        names.extend(
            links
                .into_iter()
                .take(MAX_LINKS)
                .map(|link| format!("/dev/{link}")),
        );
    }
    Ok(names)
}

/// Waits for udev, which holds a changed device open for a moment and makes the links to it.
pub fn settle(plan: &mut Draft) -> Result<()> {
    if plan.host().has(Program::Udevadm) {
        plan.run(Run::new(Program::Udevadm.with(["settle"])))
    } else {
        Ok(())
    }
}
