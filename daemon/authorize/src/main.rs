//! Asks polkit to take a password from one process, and reports through its exit status.
//!
//! `sysknifed` runs it as a user of its own, which keeps GLib out of the root process. It approves nothing itself.

use std::process::ExitCode;

use gio::Cancellable;
use polkit_rs::{Authority, CheckAuthorizationFlags, Details, UnixProcess};

fn main() -> ExitCode {
    match authenticate(&std::env::args().skip(1).collect::<Vec<_>>()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(cause) => {
            println!("{cause}");
            ExitCode::FAILURE
        }
    }
}

fn authenticate(args: &[String]) -> Result<(), Box<dyn std::error::Error>> {
    let [action, password, pid, start_time, uid, txn, summary] = args else {
        return Err(
            "sysknifed runs this program; to approve a request, use `sysknife approve`".into(),
        );
    };
    // The uid is the kernel's word from the socket, so a reused pid cannot stand in for a more privileged process.
    let subject = UnixProcess::new_for_owner(pid.parse()?, start_time.parse()?, uid.parse()?);
    let details = Details::new();
    details.insert("txn", Some(txn));
    details.insert("summary", Some(summary));
    let authority = Authority::sync(Cancellable::NONE)?;
    let check = |flags| {
        authority.check_authorization_sync(
            &subject,
            action,
            Some(&details),
            flags,
            Cancellable::NONE,
        )
    };

    let unprompted = check(CheckAuthorizationFlags::NONE)?;
    if unprompted.is_authorized() || unprompted.is_retains_authorization() {
        return Err(format!(
            "a polkit rule grants {action} without a fresh password, as it would to an agent"
        )
        .into());
    }
    let prompted = check(CheckAuthorizationFlags::ALLOW_USER_INTERACTION)?;
    match (prompted.is_authorized(), prompted.is_challenge()) {
        (true, _) => Ok(()),
        (false, true) => {
            Err("polkit had no way to ask for a password: is pkttyagent installed?".into())
        }
        (false, false) => Err(format!("polkit did not get {password}").into()),
    }
}
