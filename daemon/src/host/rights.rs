//! Borrowing a caller's rights on one thread.

use std::io;

use rustix::process::{Gid, Uid, getegid, geteuid, getgroups};
use rustix::thread::{set_thread_groups, set_thread_res_gid, set_thread_res_uid};

use crate::caller::Credentials;

/// Whether acting for `user` takes a switch at all.
pub fn differ(user: &Credentials) -> bool {
    ![0, geteuid().as_raw()].contains(&user.uid)
}

/// Runs `work` with the kernel checking every access as if `user` made it. `work` must not start programs or threads.
///
/// Only the effective ids change, which drops all capabilities. The real uid stays root's, so the user cannot signal or
/// trace the thread meanwhile.
pub fn as_user<T>(user: &Credentials, work: impl FnOnce() -> io::Result<T>) -> io::Result<T> {
    if !differ(user) {
        return work();
    }
    let _restore = Restore {
        uid: geteuid(),
        gid: getegid(),
        groups: getgroups()?,
    };
    set_thread_groups(
        &user
            .groups
            .iter()
            .map(|gid| Gid::from_raw(*gid))
            .collect::<Vec<_>>(),
    )?;
    set_thread_res_gid(None, Gid::from_raw(user.gid), None)?;
    set_thread_res_uid(None, Uid::from_raw(user.uid), None)?;
    work()
}

struct Restore {
    uid: Uid,
    gid: Gid,
    groups: Vec<Gid>,
}

impl Drop for Restore {
    fn drop(&mut self) {
        let restored = set_thread_res_uid(None, self.uid, None)
            .and_then(|()| set_thread_res_gid(None, self.gid, None));
        // The thread goes on to serve others, so it must not keep any of these rights.
        if restored.is_err() {
            std::process::abort();
        }
        let has_own_groups = getgroups().as_ref() == Ok(&self.groups);
        if !has_own_groups && set_thread_groups(&self.groups).is_err() {
            std::process::abort();
        }
    }
}
