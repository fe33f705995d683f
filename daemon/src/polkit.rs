//! Asking for a password, through the helper.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::unistd::{Uid, User};
use sysknife_base::{Refusal, Result, text};
use sysknife_catalogue::own;
use sysknife_protocol::{Header, Password, TxnId};

use crate::caller::Process;

pub const HELPER: &str = "sysknife-authorize";
const PROMPT_TIME: Duration = Duration::from_secs(180);

pub struct Polkit {
    helper: PathBuf,
    /// One prompt per user at a time, so that a password meant for one request cannot land in another's.
    prompts: Mutex<HashMap<u32, Arc<tokio::sync::Mutex<()>>>>,
}

/// Only [`Polkit::authenticate`] makes one.
pub struct Authenticated(());

/// Why polkit cannot be asked for a password.
#[derive(Debug, thiserror::Error)]
pub enum Unavailable {
    #[error("the daemon is not root")]
    NotRoot,
    #[error("{0} is missing")]
    MissingFile(PathBuf),
    #[error("there is no user {}", own::HELPER_USER)]
    MissingUser,
}

impl Polkit {
    pub fn beside(daemon: &Path) -> Self {
        Self {
            helper: daemon.with_file_name(HELPER),
            prompts: Mutex::default(),
        }
    }

    /// The user to run the helper as, or why polkit cannot be asked.
    pub fn helper_user(&self) -> Result<User, Unavailable> {
        if !Uid::effective().is_root() {
            return Err(Unavailable::NotRoot);
        }
        let needed = [
            &self.helper,
            Path::new("/usr/share/polkit-1/actions/org.sysknife.policy"),
            Path::new("/run/dbus/system_bus_socket"),
        ];
        if let Some(missing) = needed.iter().find(|path| !path.exists()) {
            return Err(Unavailable::MissingFile(missing.to_path_buf()));
        }
        User::from_name(own::HELPER_USER)
            .ok()
            .flatten()
            .ok_or(Unavailable::MissingUser)
    }

    /// Dropping the future kills the helper, which withdraws the prompt.
    pub async fn authenticate(
        &self,
        password: Password,
        uid: u32,
        process: Process,
        txn: &TxnId,
        header: &Header,
    ) -> Result<Authenticated> {
        let refusal = |cause: &str| {
            Refusal::forbidden(
                format!("{txn} was not approved: {}", cause.trim()),
                format!(
                    "try again with {password}, or have root or another approver run the same command"
                ),
            )
        };
        let user = self
            .helper_user()
            .map_err(|cause| refusal(&cause.to_string()))?;
        let prompt = Arc::clone(
            self.prompts
                .lock()
                .expect("a panic aborts")
                .entry(uid)
                .or_default(),
        );
        let _only = prompt
            .try_lock()
            .map_err(|_| refusal("this user has another password prompt open"))?;

        // polkit expands `$(name)` in the message.
        let steps = text::clipped(&header.steps.join("; "), 300).replace('$', "<U+0024>");
        let summary = format!(
            "{}, {} step(s): {steps}",
            header.rating(),
            header.steps.len()
        );
        let action = match password {
            Password::Administrator => "org.sysknife.approve",
            Password::Own => "org.sysknife.approve-for-another",
        };
        let helper = tokio::process::Command::new(&self.helper)
            .args([action, &password.to_string()])
            .args([
                process.pid.to_string(),
                process.start_time.to_string(),
                uid.to_string(),
                txn.to_string(),
                summary,
            ])
            .uid(user.uid.as_raw())
            .gid(user.gid.as_raw())
            .env_clear()
            .current_dir("/")
            .stdin(Stdio::null())
            .kill_on_drop(true)
            .output();
        match tokio::time::timeout(PROMPT_TIME, helper).await {
            Ok(Ok(output)) if output.status.success() => Ok(Authenticated(())),
            Ok(Ok(output)) => Err(refusal(&String::from_utf8_lossy(
                &[output.stdout, output.stderr].concat(),
            ))),
            Ok(Err(error)) => Err(refusal(&format!(
                "cannot run {}: {error}",
                self.helper.display()
            ))),
            Err(_) => Err(refusal("no password was given in time")),
        }
    }
}
