//! Judging a step of an undo by what it does to the host as it is now: taking a harmless change back can do harm.

use super::prelude::*;
use super::service::systemd;
use super::user::{self, access, rights};
use super::{fail2ban, ssh_key};
use crate::Step;
use crate::step::FileStep;

/// For a step that has just been added to `plan`.
pub fn weigh(plan: &mut Draft, step: &Step) -> Result<()> {
    match step {
        Step::File(step) => weigh_file(plan, step),
        // A repeat is the action's own step again, and keeps its rating.
        Step::Run(step) if !step.again_after_undo => weigh_run(plan, step),
        _ => Ok(()),
    }
}

fn weigh_file(plan: &mut Draft, step: &FileStep) -> Result<()> {
    if step.path.starts_with("/etc/sudoers") || own::is_within(&step.path, fail2ban::FOLDER) {
        plan.cuts_access();
    }
    match step.before.as_ref().and_then(Node::meta) {
        Some(meta) if ssh_key::holds_keys(&step.path) => user::shuts_out(plan, &meta.owner.user),
        _ => Ok(()),
    }
}

fn weigh_run(plan: &mut Draft, step: &Run) -> Result<()> {
    let args: Vec<_> = step.command.args.iter().map(String::as_str).collect();
    // The policy may have come to name the group since.
    if let (
        Program::Gpasswd
        | Program::Groupadd
        | Program::Groupdel
        | Program::Useradd
        | Program::Userdel,
        [.., name],
    ) = (step.command.program, &args[..])
    {
        user::group::refuse_own(plan, name)?;
    }
    match (step.command.program, &args[..]) {
        (Program::Systemctl, ["stop" | "disable", .., unit]) => {
            systemd::guard_access(plan, unit)?;
            Ok(())
        }
        (Program::Systemctl, ["mask", .., unit]) => systemd::guard_definition(plan, unit),
        (Program::Systemctl, ["start", .., unit] | ["--no-block", "start", .., unit]) => {
            plan.vet_start(unit)?;
            systemd::weigh_instance(plan, unit);
            systemd::guard_start(plan, unit)
        }
        (Program::Systemctl, ["enable", .., unit]) => {
            plan.vet_start(unit)?;
            systemd::weigh_instance(plan, unit);
            systemd::refuse_halting(unit)
        }
        (Program::Gpasswd, ["--add" | "--administrators", _, group]) => {
            rights::weigh_joining(plan, group)
        }
        (Program::Gpasswd, ["--delete", _, group]) | (Program::Groupdel, [group]) => {
            rights::weigh_leaving(plan, group)
        }
        (Program::Groupadd, [.., members, group]) if members.starts_with("--users=") => {
            rights::weigh_joining(plan, group)
        }
        (Program::Useradd, [options @ .., name]) => {
            let groups = options
                .iter()
                .filter_map(|option| option.strip_prefix("--groups="))
                .flat_map(|list| list.split(','));
            for group in groups {
                user::group::refuse_own(plan, group)?;
                rights::weigh_joining(plan, group)?;
            }
            if let Some(gid) = options
                .iter()
                .find_map(|option| option.strip_prefix("--gid="))
            {
                let primary = user::canonical_name(plan, "group", gid)?;
                rights::weigh_joining(plan, &primary)?;
            }
            rights::weigh_creating(plan, name)
        }
        (Program::Userdel, [.., name]) => rights::weigh_deleting(plan, name),
        (Program::Chage | Program::Usermod, [.., name]) => access::weigh_reversal(plan, name, step),
        (Program::Fail2banClient, ["set", _, verb, _]) => {
            fail2ban::weigh_ban(plan, *verb == "banip");
            Ok(())
        }
        // What is seen there now belongs to the mounted file system, and not to the folder beneath.
        (Program::Umount, [.., path]) => {
            plan.leave_unknown((*path).into());
            Ok(())
        }
        // It may drive the network card.
        (Program::Modprobe, ["--remove", ..]) => {
            plan.cuts_access();
            Ok(())
        }
        _ => Ok(()),
    }
}
