//! What a change to accounts and groups gives or takes away. An action and an undo are judged alike.

use super::group_names;
use crate::actions::prelude::*;
use crate::actions::sudoers;

/// Members of these groups can become root, whatever sudoers says.
const ADMIN_GROUPS: [&str; 10] = [
    "root",
    "sudo",
    "wheel",
    "admin",
    "docker",
    "lxd",
    "incus-admin",
    "libvirt",
    "disk",
    "shadow",
];

/// Members of these can read logs, keys, memory or keystrokes, or can change what root runs.
const TRUSTED_GROUPS: [&str; 11] = [
    "adm",
    "systemd-journal",
    "ssl-cert",
    "kmem",
    "input",
    "tty",
    "wireshark",
    "staff",
    "lpadmin",
    "podman",
    "microk8s",
];

fn is_admin_group(plan: &Draft, group: &str) -> Result<bool> {
    Ok(ADMIN_GROUPS.contains(&group) || sudoers::names_group(plan, group)?)
}

pub fn weigh_joining(plan: &mut Draft, group: &str) -> Result<()> {
    if ADMIN_GROUPS.contains(&group) {
        plan.warn_of(
            Tag::GrantsAccess,
            format!("This grants root: members of {group} can become root."),
        );
    } else if sudoers::names_group(plan, group)? {
        plan.warn_of(
            Tag::GrantsAccess,
            format!("This grants root, or as much of it as sudoers gives the group {group}."),
        );
    } else if TRUSTED_GROUPS.contains(&group) {
        plan.warn_of(
            Tag::GrantsAccess,
            format!("Members of {group} can read or change what is otherwise root's alone."),
        );
    }
    Ok(())
}

/// For a step that takes one member of `group` away, or all.
pub fn weigh_leaving(plan: &mut Draft, group: &str) -> Result<()> {
    if is_admin_group(plan, group)? {
        plan.warn_of(
            Tag::LocksOut,
            format!("This takes away the administrator's rights that the group {group} gives."),
        );
        plan.cuts_access();
    }
    Ok(())
}

/// Rules go by name, so they may be waiting for the account, or for the group that comes with it.
pub fn weigh_creating(plan: &mut Draft, name: &str) -> Result<()> {
    if sudoers::names_user(plan, name)? {
        plan.warn_of(
            Tag::GrantsAccess,
            format!("This grants root, or as much of it as sudoers gives the user {name}."),
        );
    }
    weigh_joining(plan, name)
}

pub fn weigh_deleting(plan: &mut Draft, name: &str) -> Result<()> {
    for group in &group_names(plan.host(), name)? {
        if plan.inspector().is_own_account(group) {
            return Err(Refusal::protected(format!(
                "the group {group}, which {name} is in,"
            )));
        }
        weigh_leaving(plan, group)?;
    }
    if sudoers::names_user(plan, name)? {
        plan.cuts_access();
    }
    plan.warn_of(
        Tag::LocksOut,
        "Whoever uses this account, and any service that runs as it, loses access.",
    );
    Ok(())
}
