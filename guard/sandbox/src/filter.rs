//! The system calls that reach past namespaces, or that would let the command make its own.

use std::collections::BTreeMap;
use std::io;

use nix::libc;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

/// The network namespace confines these. It does not confine vsock, for one.
const SOCKET_FAMILIES: [i32; 4] = [
    libc::AF_UNIX,
    libc::AF_INET,
    libc::AF_INET6,
    libc::AF_NETLINK,
];

const REFUSED: [libc::c_long; 10] = [
    // The user's keyrings, and the kernel's log.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    libc::SYS_syslog,
    // No filter sees what these are asked to do.
    libc::SYS_io_uring_setup,
    libc::SYS_io_uring_enter,
    libc::SYS_io_uring_register,
    // Ways into the kernel that no build needs.
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
];

/// x32 programs make the same calls with this bit set.
const X32: i64 = 0x4000_0000;

/// Whether the command may make user namespaces, as the sandboxes of agents and browsers do.
#[derive(Clone, Copy, PartialEq)]
pub enum Nesting {
    Allowed,
    Refused,
}

pub fn install(nesting: Nesting) -> io::Result<()> {
    program(nesting)
        .and_then(|program| seccompiler::apply_filter(&program))
        .map_err(io::Error::other)
}

fn program(nesting: Nesting) -> seccompiler::Result<BpfProgram> {
    let first_argument =
        |test, value: i32| SeccompCondition::new(0, SeccompCmpArgLen::Dword, test, value as u64);
    let other_family = SOCKET_FAMILIES
        .into_iter()
        .map(|family| first_argument(SeccompCmpOp::Ne, family));
    let other_family = SeccompRule::new(other_family.collect::<Result<_, _>>()?)?;
    let new_user = first_argument(
        SeccompCmpOp::MaskedEq(libc::CLONE_NEWUSER as u64),
        libc::CLONE_NEWUSER,
    )?;
    let new_user = SeccompRule::new(vec![new_user])?;

    let mut rules = BTreeMap::from(REFUSED.map(|call| (call, Vec::new())));
    rules.extend(
        [libc::SYS_socket, libc::SYS_socketpair].map(|call| (call, vec![other_family.clone()])),
    );
    if nesting == Nesting::Refused {
        rules.extend(
            [libc::SYS_clone, libc::SYS_unshare].map(|call| (call, vec![new_user.clone()])),
        );
        // Its flags are in memory, where no filter sees them.
        rules.insert(libc::SYS_clone3, Vec::new());
    }
    if cfg!(target_arch = "x86_64") {
        rules.extend(
            rules
                .clone()
                .into_keys()
                .map(|call| (call | X32, Vec::new())),
        );
    }
    // ENOSYS makes a library fall back, as from clone3 to clone.
    let refusal = SeccompAction::Errno(libc::ENOSYS as u32);
    Ok(SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        refusal,
        std::env::consts::ARCH.try_into()?,
    )?
    .try_into()?)
}
