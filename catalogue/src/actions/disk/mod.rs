//! Disks, LVM, mounts and swap.

mod attachment;
mod bind;
mod content;
mod device;
mod flags;
mod format;
mod fstab;
mod lvm;
mod mount;
mod mounted;
mod nfs;
mod partition;
mod place;
mod probe;
mod size;
mod swap;
mod swap_state;
mod units;
mod volumes;

pub(super) use self::units::of_fstab as units_of_fstab;
use super::prelude::*;

pub const ACTIONS: Registry = &[
    Action::read::<device::List>,
    Action::change::<partition::Partition>,
    Action::change::<partition::Grow>,
    Action::change::<format::Format>,
    Action::change::<mount::Add>,
    Action::change::<bind::Bind>,
    Action::change::<nfs::Nfs>,
    Action::change::<mount::Remove>,
    Action::read::<swap::List>,
    Action::change::<swap::Add>,
    Action::change::<swap::Remove>,
    Action::read::<lvm::List>,
    Action::change::<lvm::CreateGroup>,
    Action::change::<lvm::ExtendGroup>,
    Action::change::<lvm::CreateVolume>,
    Action::change::<lvm::GrowVolume>,
];

/// The value of `fact` by then, unless it is absent. No package install makes a partition or a volume, so here what is
/// missing now stays missing.
fn known(plan: &mut Draft, fact: &Fact) -> Result<Option<String>> {
    Ok(plan.fact(fact)?.filter(|value| value != fact.absent()))
}

/// What a program prints when asked for JSON.
fn report<T: serde::de::DeserializeOwned>(host: &dyn Host, command: &Command) -> Result<T> {
    // The parser's own error could quote the report.
    serde_json::from_str(&host.query(command)?.text()?).map_err(|_| unexpected(command.program))
}

fn unexpected(program: Program) -> Refusal {
    program.unexpected_report("see whether its package has an update")
}
