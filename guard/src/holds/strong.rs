//! Holds that the daemon decides, by the same means as a change of the host.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::de::{DeserializeOwned, IgnoredAny};
use sysknife_base::{Refusal, Result, text};
use sysknife_protocol::{Client, DEFAULT_SOCKET, Request, State, Transaction, TxnId};

use super::Hold;
use super::hold::{ANSWER_LIFE, is_within};

/// For a daemon that is alive but busy. It is under the hook's deadline, so that the error can say what was waited for.
const TIME_LIMIT: Duration = Duration::from_secs(15);

pub struct Daemon {
    socket: PathBuf,
}

impl Daemon {
    pub fn at(socket: &Path, must_be_root: bool) -> Result<Self> {
        if must_be_root
            && socket
                .metadata()
                .is_ok_and(|found| !is_roots(socket, found.uid()))
        {
            return Err(Refusal::forbidden(
                format!(
                    "the system's policy has the system's daemon decide, and {} is not root's",
                    socket.display()
                ),
                "unset SYSKNIFE_SOCKET",
            ));
        }
        Ok(Self {
            socket: socket.into(),
        })
    }

    /// Fails if the daemon does not answer.
    pub fn require_answer(&self) -> Result<()> {
        self.call::<IgnoredAny>(&Request::Status)?.map(drop)
    }

    /// None if it is unknown or has ended, unless by a denial that still stands.
    pub fn standing(&self, txn: &TxnId) -> Result<Option<Transaction>> {
        let Ok(found) = self.call::<Transaction>(&Request::Show { txn: txn.clone() })? else {
            return Ok(None);
        };
        let is_denied = found.state == State::Denied
            && found.ended_at.is_some_and(|at| is_within(ANSWER_LIFE, at));
        let stands = !found.state.is_final() || is_denied;
        Ok(stands.then_some(found))
    }

    /// `table` is the dry-run's. The reason is logged, so it has none of the call's own words.
    pub fn claim(&self, hold: &Hold, table: &str) -> Result<Transaction> {
        let reason = format!(
            "{} is held by {}: {}\n{table}",
            hold.client,
            hold.rules.join(", "),
            hold.outline
        );
        self.call(&Request::Hold {
            reason: text::clipped(reason.trim_end(), 3900),
            call: hold.call.clone(),
        })?
    }

    /// The outer error says why there is no answer. The inner one is the daemon's own refusal.
    fn call<T: DeserializeOwned + Send>(&self, request: &Request) -> Result<Result<T>> {
        let call = || {
            let runtime = tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
                .map_err(|error| {
                    Refusal::unavailable(
                        format!("the daemon cannot be asked: {error}"),
                        "check this process's limits",
                    )
                })?;
            runtime.block_on(Client::new(&self.socket).try_call_within(request, TIME_LIMIT))
        };
        // The caller's thread may have a runtime already, and runtimes do not nest.
        std::thread::scope(|scope| scope.spawn(call).join().expect("the call does not panic"))
    }
}

/// In a user namespace, as for a confined agent's MCP server, root and all other users appear as one. There only the
/// usual socket counts, since only root can put one in its folder.
fn is_roots(socket: &Path, owner: u32) -> bool {
    let is_like_root = Path::new("/")
        .metadata()
        .is_ok_and(|top| top.uid() == owner);
    owner == 0 || is_like_root && socket == Path::new(DEFAULT_SOCKET)
}
