//! The closed list of requests that the daemon answers.
//!
//! A change goes through `propose`, `approve` and `execute`, in that order. `Session::dispatch` leads to all of them.

mod approve;
mod confined;
mod confirm;
mod execute;
mod grant;
mod history;
mod hold;
mod log;
mod page;
mod proof;
mod propose;
mod signed;
mod status;
mod view;

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;
use sysknife_base::{ActionCall, Refusal, Result, text};
use sysknife_catalogue::privacy::{HIDDEN, Mask};
use sysknife_catalogue::{Rights, find};
use sysknife_protocol::{Event, Request, TxnId};
use tokio::sync::Semaphore;

use crate::caller::Caller;
use crate::daemon::{Daemon, blocking};
use crate::store::Origin;

/// One connection. It lives on the async thread, and remembers the review that is open on it.
pub struct Session {
    handler: Arc<Handler>,
    work: Arc<Semaphore>,
    admitted: bool,
    review: Option<approve::OpenReview>,
}

/// Answers requests for one caller. Its methods may block, so a session calls them through `quick` or `heavy`.
struct Handler {
    daemon: Arc<Daemon>,
    caller: Caller,
}

impl Session {
    pub fn new(daemon: Arc<Daemon>, caller: Caller, work: Arc<Semaphore>) -> Self {
        Self {
            handler: Arc::new(Handler { daemon, caller }),
            work,
            admitted: false,
            review: None,
        }
    }

    pub fn is_reviewing(&self) -> bool {
        self.review.is_some()
    }

    /// Answers one request. A refusal is logged.
    pub async fn answer(&mut self, request: Request) -> Result<Value> {
        let (name, txn) = request.subject();
        let txn = txn.cloned();
        match self.dispatch(request).await {
            Ok(answer) => Ok(answer),
            Err(refusal) => Err(self.refused(name, txn, refusal).await),
        }
    }

    async fn dispatch(&mut self, request: Request) -> Result<Value> {
        if !self.admitted {
            self.quick(|handler| handler.caller.admit(&handler.daemon.config))
                .await?;
            self.admitted = true;
        }
        if self.handler.caller.is_confined() {
            confined::permit(&request)?;
        }
        match request {
            Request::Status => json(self.quick(|handler| Ok(handler.status())).await),
            Request::CheckLog => json(self.quick(Handler::check_log).await),
            Request::Read(call) if self.handler.daemon.config.approval.reads => {
                json(self.heavy(|handler| handler.propose_read(call)).await)
            }
            Request::Read(call) => self.heavy(|handler| handler.read(call)).await,
            Request::Plan {
                reason,
                steps,
                warning,
            } => json(
                self.heavy(|handler| handler.propose(reason, warning, Origin::Calls(steps)))
                    .await,
            ),
            Request::Undo { txn, warning } => json(
                self.heavy(|handler| handler.propose_undo(txn, warning))
                    .await,
            ),
            Request::Execute { txn, wait_seconds } => json(self.execute(txn, wait_seconds).await),
            Request::Hold { reason, call } => {
                json(self.heavy(|handler| handler.hold(reason, call)).await)
            }
            Request::Cancel { txn } => json(self.quick(move |handler| handler.cancel(&txn)).await),
            Request::Show { txn } => json(self.heavy(move |handler| handler.show(&txn)).await),
            Request::ShowMasked { txn } => {
                json(self.heavy(move |handler| handler.show_masked(&txn)).await)
            }
            Request::CanUndo { txn } => {
                json(self.heavy(move |handler| handler.can_undo(txn)).await)
            }
            Request::Pending => json(self.quick(Handler::pending).await),
            Request::History {
                since,
                limit,
                filter,
            } => json(
                self.heavy(move |handler| handler.history(since, limit, &filter))
                    .await,
            ),
            Request::Rows { from } => json(self.heavy(move |handler| handler.rows(from)).await),
            Request::Verify => json(self.heavy(Handler::verify).await),
            Request::Checkpoint => json(self.heavy(Handler::checkpoint).await),
            Request::RotateKey => json(self.heavy(Handler::rotate_key).await),
            Request::Archive { first_kept } => {
                json(self.heavy(move |handler| handler.archive(first_kept)).await)
            }
            Request::Deny { txn, reason } => {
                json(self.quick(move |handler| handler.deny(&txn, reason)).await)
            }
            Request::Review { txn, purpose } => json(self.review(txn, purpose).await),
            Request::Unseal { txn, signed } => json(self.unseal(txn, signed).await),
            Request::Approve {
                txn,
                digest,
                word,
                secrets,
                signed,
            } => json(self.approve(txn, digest, &word, secrets, signed).await),
        }
    }

    /// Logs a refusal and hands it back. If even that cannot be logged, the refusal stands all the same.
    pub async fn refused(
        &self,
        request: &'static str,
        txn: Option<TxnId>,
        refusal: Refusal,
    ) -> Refusal {
        let cause = Mask::default().apply(&text::clipped(refusal.logged(), 1000));
        let record = move |handler: &Handler| {
            handler.record(&Event::Refused {
                by: handler.caller.person.clone(),
                request: request.into(),
                txn,
                cause,
            })
        };
        let _ = self.quick(record).await;
        refusal
    }

    /// Runs `work` on a thread that may block.
    async fn quick<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Handler) -> T + Send + 'static,
    ) -> T {
        let handler = Arc::clone(&self.handler);
        blocking(move || work(&handler)).await
    }

    /// As `quick`, for work that can take long or much memory, of which each user has only a few places. The place
    /// is held until it ends, even if the client leaves.
    async fn heavy<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Handler) -> T + Send + 'static,
    ) -> T {
        let place = Arc::clone(&self.work).acquire_owned().await;
        self.quick(move |handler| {
            let answer = work(handler);
            drop(place);
            answer
        })
        .await
    }
}

impl Handler {
    /// The row comes first: if it cannot be written, nothing is read.
    fn read(&self, call: ActionCall) -> Result<Value> {
        let action = find(&call.action)?;
        action.expect_read(&call.args)?;
        self.permit(&call)?;
        if self.caller.is_confined() {
            action.permit_in_confinement()?;
        }
        if action.rights == Rights::Caller {
            self.caller.reader().require_rights()?;
        }
        let logged = ActionCall {
            action: call.action.clone(),
            args: action.redact(&call.args, &|_| HIDDEN.into()),
        };
        let (grant, granted_folder) = self.grant_for(action, &call).unzip();
        self.record(&Event::Read {
            by: self.caller.person.clone(),
            call: logged,
            grant,
        })?;
        // This tells the caller what their own rights would not, so a power cut must not lose its row.
        if action.rights == Rights::Root || granted_folder.is_some() {
            self.daemon.log().sync();
        }
        let machine = self.daemon.machine(&self.caller, action.rights);
        action.run_read(&call.args, &machine.granted(granted_folder))
    }

    fn check_log(&self) -> Result<()> {
        self.record(&Event::LogChecked {
            by: self.caller.person.clone(),
        })
    }

    fn permit(&self, call: &ActionCall) -> Result<()> {
        self.permit_grant(call)?;
        self.daemon
            .config
            .policy
            .permit(find(&call.action)?.name, &self.caller.credentials.groups)
    }

    /// Writes a row at the cost of the caller's quota. It is synced within a second.
    fn record(&self, event: &Event) -> Result<()> {
        self.daemon
            .log()
            .record_for(&self.caller.person, event, 0)?;
        self.daemon.unsynced.notify_one();
        Ok(())
    }
}

fn json(answer: Result<impl Serialize>) -> Result<Value> {
    answer.map(|answer| serde_json::json!(answer))
}

/// A reason, from an agent or a person, short enough to read and to log.
fn checked_reason(reason: String) -> Result<String> {
    const MAX_BYTES: usize = 4000;
    match reason.len() {
        ..=MAX_BYTES => Ok(reason),
        length => Err(Refusal::limit(
            format!("the reason has {length} bytes, and the limit is {MAX_BYTES}"),
            "say it in a sentence or two",
        )),
    }
}
