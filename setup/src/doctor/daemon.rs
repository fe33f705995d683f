//! The daemon, and what it says of polkit, its key and its log.

use std::path::Path;

use sysknife_base::{Code, Result, text};
use sysknife_protocol::{Client, DEFAULT_SOCKET, Request, Status};

use super::{Check, Health, PATIENCE_WITH_THE_DAEMON, access, ask_polkit};
use crate::Person;

const LOW_SPACE_BYTES: u64 = 200 << 20;
const NO_SPACE_BYTES: u64 = 1 << 20;

pub fn answers(status: &Result<Status>, socket: &Path, person: &Person) -> Check {
    let is_installed = || {
        ["/usr/bin/sysknifed", "/usr/local/bin/sysknifed"]
            .iter()
            .any(|program| Path::new(program).exists())
    };
    let (detail, fix) = match status {
        Ok(status) => return version(status, socket),
        Err(_) if socket == Path::new(DEFAULT_SOCKET) && !socket.exists() && !is_installed() => (
            "sysknifed is not installed".into(),
            r#"install the sysknife package, or run: sudo "$(command -v sysknife)" install"#.into(),
        ),
        Err(refusal) if refusal.code == Code::Forbidden => (
            refusal.error.clone(),
            access::group(person, socket)
                .and_then(|check| check.fix)
                .unwrap_or(refusal.hint.clone()),
        ),
        Err(refusal) => (refusal.error.clone(), refusal.hint.clone()),
    };
    Health::Fail.check("daemon", detail, fix)
}

fn version(status: &Status, socket: &Path) -> Check {
    let ours = env!("CARGO_PKG_VERSION");
    let theirs = &status.version;
    let reads = if status.reads_need_approval {
        "; reads need approval"
    } else {
        ""
    };
    let detail = format!("sysknifed {theirs} answers on {}{reads}", socket.display());
    if theirs == ours {
        return Health::Ok.check("daemon", detail, "");
    }
    Health::Warn.check(
        "daemon",
        format!("{detail}, but this sysknife is {ours}"),
        "install one version of both, then `sudo systemctl restart sysknifed` and restart the MCP client",
    )
}

pub async fn approval(status: &Status) -> Check {
    let user = &status.user;
    if status.privileged {
        return Health::Ok.check(
            "approval",
            format!("{user} can approve at any terminal"),
            "",
        );
    }
    let problem = match &status.polkit_problem {
        Some(problem) => Some((problem.clone(), INSTALL_POLKIT)),
        None => polkit_problem_for(status).await,
    };
    match problem {
        Some((problem, fix)) => {
            let who = "Root, an enrolled SSH key and an approver in `accounts_without_agents`";
            Health::Warn.check(
                "approval",
                format!("a password may not be accepted, because {problem}. {who} need none"),
                fix,
            )
        }
        None => {
            let mut found =
                format!("{user} can approve their own requests with an administrator's password");
            if gives_own_password(status) {
                found += ", and other users' with their own";
            }
            Health::Ok.check("approval", found, "")
        }
    }
}

const INSTALL_POLKIT: &str =
    "install polkit (on Debian and Ubuntu, polkitd), and sysknife with its sysknife-authorize";

fn gives_own_password(status: &Status) -> bool {
    status.approver && !status.approves_without_password
}

/// polkit answers only about the caller, so nothing is said of other approvers.
async fn polkit_problem_for(status: &Status) -> Option<(String, &'static str)> {
    match polkit_problem("org.sysknife.approve").await {
        None if gives_own_password(status) => {
            polkit_problem("org.sysknife.approve-for-another").await
        }
        problem => problem,
    }
}

async fn polkit_problem(action: &str) -> Option<(String, &'static str)> {
    const RULES: &str =
        "find the rule under /etc/polkit-1 that covers that action, and leave the action out of it";
    let Some(answer) = ask_polkit(action).await else {
        return Some((
            "polkit is not installed, or does not answer".into(),
            INSTALL_POLKIT,
        ));
    };
    let keeps = String::from_utf8_lossy(&answer.stdout).contains("retains_authorization");
    match answer.status.code() {
        Some(2) if !keeps => None,
        Some(0 | 2) => Some((
            format!(
                "a polkit rule skips or remembers the password for {action}, which sysknife does not accept"
            ),
            RULES,
        )),
        Some(1) => Some((format!("a polkit rule refuses this user {action}"), RULES)),
        _ => Some((
            format!(
                "polkit says: {}",
                String::from_utf8_lossy(&answer.stderr).trim()
            ),
            INSTALL_POLKIT,
        )),
    }
}

pub fn key(status: &Status) -> Check {
    match &status.key_problem {
        None => Health::Ok.check("key", "the signing key is private, and is the one that the log is signed with", ""),
        Some(problem) => Health::Fail.check(
            "key",
            problem,
            "put audit.key back, owned by root with mode 0600, and restart sysknifed; if others could read it, distrust \
             the rows since then",
        ),
    }
}

/// Has the daemon write a row for this user, as it must before it does anything else for them.
pub async fn log(client: &Client, status: &Status) -> Check {
    let log = status.log.display();
    let make_room = format!(
        "free space on the disk that holds {log}; while no row can be written, nothing runs"
    );
    let repair = format!(
        "{make_room}; if the log was changed, see `sysknife audit verify`, then restart sysknifed"
    );
    let unwritable = |cause: &str, fix: &str| {
        Health::Fail.check("log", format!("no row can be written: {cause}"), fix)
    };
    match client
        .try_call_within::<()>(&Request::CheckLog, PATIENCE_WITH_THE_DAEMON)
        .await
    {
        Ok(Ok(())) => {}
        Ok(Err(refusal)) if refusal.code == Code::Unavailable => {
            return unwritable(&refusal.error, &repair);
        }
        Ok(Err(refusal)) | Err(refusal) => {
            return unwritable(
                status.log_problem.as_ref().unwrap_or(&refusal.error),
                &refusal.hint,
            );
        }
    }
    // That short row may have fitted into the last block of a full disk, where the one before it did not.
    if let Some(problem) = &status.log_problem
        && status.log_free_bytes < NO_SPACE_BYTES
    {
        return unwritable(problem, &repair);
    }
    if !status.throttled.is_empty() {
        let detail = format!(
            "these users have used up their share of the log: {}",
            status.throttled.join(", ")
        );
        return Health::Warn.check("log", detail, "stop whatever of theirs is looping");
    }
    let rows = status.log_rows + 1;
    let free = text::size(status.log_free_bytes);
    let reserve = text::size(status.log_reserve_bytes);
    let detail = format!(
        "{rows} rows in {log}, the last written just now, with {free} free and {reserve} in reserve"
    );
    let health = if status.log_free_bytes < LOW_SPACE_BYTES {
        Health::Warn
    } else {
        Health::Ok
    };
    health.check("log", detail, make_room)
}
