//! The closed list of requests that the daemon answers.

mod approve;
mod confirm;
mod execute;
mod hold;
mod log;
mod proof;
mod propose;
mod signed;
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

/// One connection.
pub struct Session {
    context: Arc<Context>,
    work: Arc<Semaphore>,
    admitted: bool,
    review: Option<approve::OpenReview>,
}

/// The daemon, and who is asking.
struct Context {
    daemon: Arc<Daemon>,
    caller: Caller,
}

impl Session {
    pub fn new(daemon: Arc<Daemon>, caller: Caller, work: Arc<Semaphore>) -> Self {
        Self {
            context: Arc::new(Context { daemon, caller }),
            work,
            admitted: false,
            review: None,
        }
    }

    pub fn is_reviewing(&self) -> bool {
        self.review.is_some()
    }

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
            self.quick(|context| context.caller.admit(&context.daemon.config)).await?;
            self.admitted = true;
        }
        match request {
            Request::Status => json(self.quick(|context| Ok(context.status())).await),
            Request::CheckLog => json(self.quick(Context::check_log).await),
            Request::Read(call) if self.context.daemon.config.approval.reads => json(
                self.heavy(|context| {
                    context.propose(
                        "a read that needs approval on this host".into(),
                        None,
                        Origin::Read(call),
                    )
                })
                .await,
            ),
            Request::Read(call) => self.heavy(|context| context.read(call)).await,
            Request::Plan {
                reason,
                steps,
                warning,
            } => json(
                self.heavy(|context| context.propose(reason, warning, Origin::Calls(steps)))
                    .await,
            ),
            Request::Undo { txn, warning } => {
                json(self.heavy(|context| context.propose_undo(txn, warning)).await)
            }
            Request::Execute { txn, wait_seconds } => json(self.execute(txn, wait_seconds).await),
            Request::Hold { reason, call } => json(self.heavy(|context| context.hold(reason, call)).await),
            Request::Cancel { txn } => json(self.quick(move |context| context.cancel(&txn)).await),
            Request::Show { txn } => json(self.heavy(move |context| context.show(&txn)).await),
            Request::ShowMasked { txn } => {
                json(self.heavy(move |context| context.show_masked(&txn)).await)
            }
            Request::Pending => json(self.quick(Context::pending).await),
            Request::History { since, limit } => {
                json(self.heavy(move |context| context.history(since, limit)).await)
            }
            Request::Rows { from } => json(self.heavy(move |context| context.rows(from)).await),
            Request::Verify => json(self.heavy(Context::verify).await),
            Request::Checkpoint => json(self.heavy(|context| context.daemon.books().checkpoint()).await),
            Request::RotateKey => json(
                self.heavy(|context| context.as_root(|books, by| books.rotate_key(by)))
                    .await,
            ),
            Request::Archive { first_kept } => json(
                self.heavy(move |context| context.as_root(|books, by| books.archive(first_kept, by)))
                    .await,
            ),
            Request::Deny { txn, reason } => {
                json(self.quick(move |context| context.deny(&txn, reason)).await)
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
        let log = move |context: &Context| {
            context.log(&Event::Refused {
                by: context.caller.person.clone(),
                request: request.into(),
                txn,
                cause,
            })
        };
        let _ = self.quick(log).await;
        refusal
    }

    async fn quick<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Context) -> T + Send + 'static,
    ) -> T {
        let context = Arc::clone(&self.context);
        blocking(move || work(&context)).await
    }

    /// For work that can take long or much memory. Its place is held until it ends, even if the client leaves.
    async fn heavy<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Context) -> T + Send + 'static,
    ) -> T {
        let place = Arc::clone(&self.work).acquire_owned().await;
        self.quick(move |context| (work(context), place).0).await
    }
}

impl Context {
    /// The row comes first: if it cannot be written, nothing is read.
    fn read(&self, call: ActionCall) -> Result<Value> {
        let action = find(&call.action)?;
        action.expect_read(&call.args)?;
        self.permit(&call)?;
        let logged = ActionCall {
            action: call.action.clone(),
            args: action.redact(&call.args, &|_| HIDDEN.into()),
        };
        self.log(&Event::Read {
            by: self.caller.person.clone(),
            call: logged,
        })?;
        // This tells the caller what their own rights would not, so a power cut must not lose its row.
        if action.rights == Rights::Root {
            self.daemon.books().sync();
        }
        action.run_read(
            &call.args,
            &self.daemon.machine(&self.caller, action.rights),
        )
    }

    fn check_log(&self) -> Result<()> {
        self.log(&Event::LogChecked {
            by: self.caller.person.clone(),
        })
    }

    fn permit(&self, call: &ActionCall) -> Result<()> {
        self.daemon
            .config
            .policy
            .permit(find(&call.action)?.name, &self.caller.credentials.groups)
    }

    fn log(&self, event: &Event) -> Result<()> {
        self.daemon
            .books()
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
