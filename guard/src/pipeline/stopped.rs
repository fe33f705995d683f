//! Why a call or a result does not go on.

use sysknife_base::Refusal;
use sysknife_protocol::TxnId;

use crate::journal::Disposition;
use crate::verdict::Verdict;

/// Why a call must not run, or a result must not reach the agent.
#[derive(Debug, thiserror::Error)]
pub enum Stopped {
    /// The guard has held or denied it, and the journal says so.
    #[error("{}", .0.message)]
    Rejected(Box<Rejection>),
    /// The flow history cannot be read or changed, so there is no verdict.
    #[error("{}", .0.error)]
    FlowHistory(Refusal),
    /// Its row cannot be written.
    #[error("{}", .0.error)]
    Journal(Refusal),
}

/// What the agent is told of something that is held or denied.
#[derive(Debug)]
pub struct Rejection {
    /// `Held` or `Denied`.
    pub disposition: Disposition,
    pub verdict: Verdict,
    pub rules: Vec<String>,
    /// The hold that a person may answer, or has denied.
    pub txn: Option<TxnId>,
    pub message: String,
}
