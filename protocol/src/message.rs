//! Requests and answers. No request says who is asking: the daemon learns that from the kernel.

use std::collections::BTreeSet;
use std::fmt;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use sysknife_base::{ActionCall, Risk, Tag};

use crate::history::Filter;
use crate::signature::Signed;
use crate::{Denial, Method, State, TxnId};

/// Some clients cut a tool call off at 30 seconds.
pub const MAX_WAIT_SECONDS: u32 = 25;

/// All that the daemon can be asked. It is not `Debug`, because it can hold secrets.
#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
pub enum Request {
    Status,
    /// Has the daemon write a row for this caller, as it would for a read.
    CheckLog,
    Read(ActionCall),
    Plan {
        reason: String,
        steps: Vec<ActionCall>,
        /// From the requester's guard, for the approver.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        warning: Option<String>,
    },
    Undo {
        txn: TxnId,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        warning: Option<String>,
    },
    Execute {
        txn: TxnId,
        wait_seconds: u32,
    },
    /// Asks for a call that the guard holds to be released. The daemon runs nothing: it answers `succeeded`, once, to
    /// the first request with the same `call` after the approval.
    Hold {
        reason: String,
        call: String,
    },
    Cancel {
        txn: TxnId,
    },
    Show {
        txn: TxnId,
    },
    /// As `Show`, without any value that the log does not have.
    ShowMasked {
        txn: TxnId,
    },
    /// Whether the caller could propose its undo now. The answer is a `bool`, and nothing is stored.
    CanUndo {
        txn: TxnId,
    },
    Pending,
    History {
        since: Option<Timestamp>,
        limit: usize,
        #[serde(default, skip_serializing_if = "Filter::is_empty")]
        filter: Box<Filter>,
    },
    /// The log from that row on, a page at a time.
    Rows {
        from: u64,
    },
    /// Has the daemon verify its own log.
    Verify,
    Checkpoint,
    /// These two are root's.
    RotateKey,
    /// Deletes the segments before that row, of which the caller has made a copy.
    Archive {
        first_kept: u64,
    },
    Deny {
        txn: TxnId,
        reason: String,
    },
    /// Opens an approval on this connection.
    Review {
        txn: TxnId,
        #[serde(default)]
        purpose: Purpose,
    },
    /// Asks for the password, or takes a signature, first, for a preview that the requester may not see.
    Unseal {
        txn: TxnId,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        signed: Option<Signed>,
    },
    /// Approves or confirms, as the review was opened for.
    Approve {
        txn: TxnId,
        digest: String,
        word: String,
        #[serde(default)]
        secrets: Vec<String>,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        signed: Option<Signed>,
    },
}

/// What a review is opened for.
#[derive(Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    #[default]
    Approve,
    Confirm,
    /// To approve with the method `ssh-key`.
    Sign,
}

impl Request {
    /// Its name and its transaction, for the log.
    pub fn subject(&self) -> (&'static str, Option<&TxnId>) {
        match self {
            Self::Status => ("status", None),
            Self::CheckLog => ("check-log", None),
            Self::Read(_) => ("read", None),
            Self::Plan { .. } => ("plan", None),
            Self::Undo { txn, .. } => ("undo", Some(txn)),
            Self::Execute { txn, .. } => ("execute", Some(txn)),
            Self::Hold { .. } => ("hold", None),
            Self::Cancel { txn } => ("cancel", Some(txn)),
            Self::Show { txn } | Self::ShowMasked { txn } | Self::CanUndo { txn } => {
                ("show", Some(txn))
            }
            Self::Pending => ("pending", None),
            Self::History { .. } => ("history", None),
            Self::Rows { .. } => ("rows", None),
            Self::Verify => ("verify", None),
            Self::Checkpoint => ("checkpoint", None),
            Self::RotateKey => ("rotate-key", None),
            Self::Archive { .. } => ("archive", None),
            Self::Deny { txn, .. } => ("deny", Some(txn)),
            Self::Review {
                txn,
                purpose: Purpose::Confirm,
            } => ("confirm", Some(txn)),
            Self::Review { txn, .. } | Self::Unseal { txn, .. } | Self::Approve { txn, .. } => {
                ("approve", Some(txn))
            }
        }
    }
}

/// What a person is asked to approve.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// Changes to the host, which the daemon carries out.
    Plan,
    /// A read, on a host where reads need approval.
    Read,
    /// The reversal of an earlier transaction.
    Undo,
    /// A call of the agent's own tools that the guard holds. The agent makes it again once it is approved.
    ///
    /// The daemon is told only the text of a hold, so every hold that it decides is of this kind.
    HeldCall,
    /// A result or a prompt that the guard keeps from the agent.
    HeldContent,
    /// A proxied server's tool definitions, which have changed or hold suspect text.
    HeldTools,
}

impl Kind {
    /// Whether an approval only releases something that the guard holds, so that the daemon runs nothing.
    pub fn is_hold(self) -> bool {
        match self {
            Self::Plan | Self::Read | Self::Undo => false,
            Self::HeldCall | Self::HeldContent | Self::HeldTools => true,
        }
    }
}

/// What is fixed when a transaction is proposed.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Header {
    pub kind: Kind,
    pub risk: Risk,
    /// A step is sealed, so `risk` is high whatever that step does. Only the approver learns its own rating.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub risk_is_assumed: bool,
    pub requester: String,
    pub requester_uid: u32,
    /// The request came from inside `sysknife run`, or from a container.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub requester_confined: bool,
    pub reason: String,
    pub steps: Vec<String>,
    pub proposed_at: Timestamp,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undoes: Option<TxnId>,
    /// From the requester's guard.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub warning: Option<String>,
}

impl Header {
    /// The risk in words for a person, such as `low risk`.
    pub fn rating(&self) -> String {
        if self.risk_is_assumed {
            "rating sealed".into()
        } else {
            format!("{} risk", self.risk)
        }
    }
}

/// Something that needs an approval, and where it stands. Its header's [`Kind`] says what it is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Transaction {
    pub txn: TxnId,
    /// None for this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub host: Option<String>,
    pub state: State,
    /// What happened, or what it is waiting for.
    pub message: String,
    /// What remains, or may remain, of a plan that failed, was rolled back or was undone.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub left: Vec<String>,
    /// The transaction that has undone this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub undone_by: Option<TxnId>,
    /// Each of its steps is a read or a check.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub only_reads: bool,
    /// The next step.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    /// The command that a person runs; there is none once it has been decided.
    pub approve_with: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub confirm_with: Option<String>,
    #[serde(flatten)]
    pub header: Header,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub approver: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub method: Option<Method>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub expires_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ended_at: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub denial: Option<Denial>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub preview: Option<String>,
    /// The failing program's own output.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// What the plan's one read or check returned, or the list of them if it has several.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<Value>,
}

impl Transaction {
    /// One on this host, with none of the optional fields.
    pub fn new(txn: TxnId, header: Header, state: State, message: String) -> Self {
        Self {
            txn,
            host: None,
            state,
            message,
            left: Vec::new(),
            undone_by: None,
            only_reads: false,
            hint: None,
            approve_with: None,
            confirm_with: None,
            header,
            approver: None,
            method: None,
            expires_at: None,
            ended_at: None,
            denial: None,
            preview: None,
            detail: None,
            result: None,
        }
    }
}

/// The answer to [`Request::Pending`] and [`Request::History`].
#[derive(Debug, Serialize, Deserialize)]
pub struct Listing {
    pub transactions: Vec<Transaction>,
    /// Older ones were left out for the limit.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub truncated: bool,
}

/// One page of the log.
#[derive(Debug, Serialize, Deserialize)]
pub struct Rows {
    /// As they are stored, without newlines.
    pub lines: Vec<String>,
    /// The row to ask for next.
    pub next: u64,
    pub total: u64,
    /// The caller is given every row, and not only those that concern them.
    pub is_whole: bool,
}

/// The answer to [`Request::Verify`].
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Verified {
    pub rows: u64,
    pub damage: Option<String>,
}

/// What an approver is shown, and what they must send back.
#[derive(Debug, Serialize, Deserialize)]
pub struct Review {
    /// Once the whole preview is shown, it has the unmasked values and the steps' own rating.
    pub header: Header,
    /// One for each of the header's steps.
    pub steps: Vec<StepBrief>,
    pub method: Method,
    /// What polkit will ask for, if anything.
    pub password: Option<Password>,
    pub preview: String,
    /// None until the whole preview has been shown, which may take `Unseal`.
    pub word: Option<String>,
    /// What the approver must type, by the marks that stand for it in the preview.
    pub secrets: Vec<String>,
    pub digest: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub challenge: Option<Challenge>,
}

/// What the approval screen says of one step, besides its summary.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct StepBrief {
    /// None while the step is sealed.
    pub risk: Option<Risk>,
    pub tags: BTreeSet<Tag>,
    pub outlook: Outlook,
    /// The argument vectors that the requester chose: the command, and then its undo if it has one.
    pub commands: Vec<Vec<String>>,
    /// Where those run, if the request says so.
    pub working_folder: Option<String>,
}

/// What planning foresees for a step. The later ones matter more to an approver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outlook {
    NothingToDo,
    #[default]
    Runs,
    Fails,
}

/// Whose password an approval takes.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Password {
    /// For the caller's own request.
    Administrator,
    /// For an approver who decides on another user's.
    Own,
}

impl fmt::Display for Password {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Administrator => "an administrator's password",
            Self::Own => "your own password",
        })
    }
}

/// What a signature covers besides the transaction, the digest and the preview.
#[derive(Debug, Serialize, Deserialize)]
pub struct Challenge {
    pub log: String,
    pub nonce: String,
    /// By the daemon's clock, which the expiry is held to.
    pub now: Timestamp,
}

/// The daemon's health, and what the caller may do.
#[derive(Debug, Serialize, Deserialize)]
pub struct Status {
    pub version: String,
    pub user: String,
    pub groups: Vec<String>,
    /// The caller is inside `sysknife run` or a container, and so neither privileged nor an approver.
    #[serde(default)]
    pub confined: bool,
    /// The caller has the daemon's own rights.
    pub privileged: bool,
    pub approver: bool,
    #[serde(default)]
    pub approves_without_password: bool,
    pub approver_group: String,
    /// Why polkit cannot be asked, if it cannot.
    pub polkit_problem: Option<String>,
    pub reads_need_approval: bool,
    /// What has become of the key's files since the daemon started, if anything.
    pub key_problem: Option<String>,
    pub log: PathBuf,
    pub log_rows: u64,
    /// Why no row can be written, if none can.
    pub log_problem: Option<String>,
    pub log_free_bytes: u64,
    /// Set aside so that a plan to free a full disk can still be logged.
    pub log_reserve_bytes: u64,
    /// Users who have used up their share of the disk.
    pub throttled: Vec<String>,
    /// The log's first.
    pub public_key: String,
}
