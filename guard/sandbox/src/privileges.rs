//! Making namespaces, and giving up the privileges that came with them.

use std::os::fd::RawFd;
use std::{fs, io};

use nix::mount::{MntFlags, MsFlags, mount, umount2};
use nix::sched::{CloneFlags, unshare};
use nix::sys::prctl;
use nix::unistd::{Gid, Uid, getegid, geteuid, pivot_root, setgid, setgroups, setuid};
use rustix::thread::{
    CapabilitySet, CapabilitySets, capabilities, configure_capability_in_ambient_set,
    remove_capability_from_bounding_set, set_capabilities,
};

use crate::{Context, view};

pub fn close_inherited_descriptors() -> io::Result<()> {
    let names = fs::read_dir("/proc/self/fd")?
        .map(|entry| Ok(entry?.file_name()))
        .collect::<io::Result<Vec<_>>>()?;
    for descriptor in names
        .iter()
        .filter_map(|name| name.to_str()?.parse::<RawFd>().ok())
        .filter(|descriptor| *descriptor > 2)
    {
        // One of them was the listing's own, and is closed already.
        let _ = nix::unistd::close(descriptor);
    }
    Ok(())
}

/// The next program that is started keeps the `needed` capabilities.
///
/// Returns whether that took a user namespace. Root does without, since in one it could not copy other users' files.
pub fn enter_namespaces(needed: CapabilitySet) -> io::Result<bool> {
    let all = CloneFlags::CLONE_NEWNS
        | CloneFlags::CLONE_NEWPID
        | CloneFlags::CLONE_NEWNET
        | CloneFlags::CLONE_NEWIPC
        | CloneFlags::CLONE_NEWUTS;
    if geteuid().is_root() && unshare(all).is_ok() {
        return Ok(false);
    }
    unshare_as_user(all)?;

    let mut sets = capabilities(None)?;
    sets.inheritable = needed;
    set_capabilities(None, sets)?;
    for capability in needed.iter() {
        configure_capability_in_ambient_set(capability, true)?;
    }
    Ok(true)
}

/// Makes these namespaces within a new user namespace, in which the user keeps their ids.
pub fn unshare_as_user(namespaces: CloneFlags) -> io::Result<()> {
    let uid = geteuid();
    let gid = getegid();
    unshare(namespaces | CloneFlags::CLONE_NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
    fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))
}

/// Makes the view this process's root, with a `/proc` of its own that has these further `flags`.
pub fn enter_view(flags: MsFlags) -> io::Result<()> {
    std::env::set_current_dir(view::ROOT)?;
    let flags = flags | MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
    mount(Some("proc"), "proc", Some("proc"), flags, None::<&str>).while_doing("mounting /proc")?;
    pivot_root(".", ".")?;
    Ok(umount2(".", MntFlags::MNT_DETACH)?)
}

/// Becomes the `owner`, if there is one, and keeps no capability but the `kept` ones. No program can gain more.
pub fn drop_privileges(owner: Option<(u32, u32)>, kept: CapabilitySet) -> io::Result<()> {
    for bit in 0..u64::BITS {
        let capability = CapabilitySet::from_bits_retain(1 << bit);
        if kept.contains(capability) {
            continue;
        }
        match remove_capability_from_bounding_set(capability) {
            // Past the last one that this kernel has.
            Err(rustix::io::Errno::INVAL) => break,
            removed => removed?,
        }
    }
    if let Some((uid, gid)) = owner {
        setgroups(&[])?;
        setgid(Gid::from_raw(gid))?;
        setuid(Uid::from_raw(uid))?;
    }
    let kept = kept & capabilities(None)?.permitted;
    let sets = CapabilitySets {
        effective: kept,
        permitted: kept,
        inheritable: CapabilitySet::empty(),
    };
    set_capabilities(None, sets)?;
    prctl::set_no_new_privs()?;
    // Closes /proc/1 to the command: `exe` there is a file of the host, and `fd` leads outside.
    Ok(prctl::set_dumpable(false)?)
}
