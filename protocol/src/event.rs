//! What the daemon's log records. `docs/audit-format.md` describes each event.

use std::fmt;
use std::str::FromStr;

use jiff::{SignedDuration, Timestamp};
use serde::{Deserialize, Serialize};
use sysknife_base::{ActionCall, Refusal, Risk, text};

use crate::signature::Signed;
use crate::{Live, State};

/// What one row of the log records.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Event {
    /// The first row of every segment, so that start-up reads one segment only.
    Opened {
        host: String,
        live: Vec<Live>,
    },
    DaemonStarted {
        version: String,
        /// The file that a half-written row was moved to.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        torn_row: Option<String>,
    },
    Read {
        by: Person,
        call: ActionCall,
        /// The transaction whose grant let the caller read what their own rights would not.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        grant: Option<TxnId>,
    },
    /// The grant to read that `txn` gave was ended before its time.
    GrantEnded {
        txn: TxnId,
        by: Person,
    },
    Refused {
        by: Person,
        request: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        txn: Option<TxnId>,
        cause: String,
    },
    /// This user has used up their share of the disk. What they are refused meanwhile is not logged.
    Throttled {
        by: Person,
    },
    /// `doctor` has found out whether a row can be written.
    LogChecked {
        by: Person,
    },
    Proposed {
        txn: TxnId,
        by: Person,
        reason: String,
        /// File content is replaced by salted digests, and other free text is masked.
        steps: Vec<ActionCall>,
        summary: Vec<String>,
        /// Every file that the plan writes or deletes, but for those of sealed steps.
        paths: Vec<String>,
        risk: Risk,
        digest: String,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        undoes: Option<TxnId>,
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        two_approvers: bool,
        /// From the requester's guard, for the approver.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        warning: Option<String>,
    },
    /// The first of two approvals. It mints no receipt.
    Endorsed {
        txn: TxnId,
        by: Person,
        method: Method,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        proof: Option<ProofKind>,
        digest: String,
        login_uid: u32,
        /// With the method `ssh-key`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        signed: Option<Signed>,
    },
    Approved {
        txn: TxnId,
        by: Person,
        method: Method,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        proof: Option<ProofKind>,
        receipt: Receipt,
        /// With the method `ssh-key`.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        signed: Option<Signed>,
    },
    Denied {
        txn: TxnId,
        by: Person,
        reason: String,
    },
    /// Spends the receipt. Nothing runs before this row is on disk.
    Started {
        txn: TxnId,
        by: Person,
        receipt: String,
        digest: String,
        at: Moment,
        /// The files of sealed steps.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        paths: Vec<String>,
    },
    /// Every step has run, and will be reverted at `until` unless a person confirms.
    Applied {
        txn: TxnId,
        until: Timestamp,
    },
    Confirmed {
        txn: TxnId,
        by: Person,
        method: Method,
        #[serde(default, skip_serializing_if = "Option::is_none")]
        proof: Option<ProofKind>,
    },
    /// Reverts an applied change without waiting for its timer.
    Rejected {
        txn: TxnId,
        by: Person,
        reason: String,
    },
    /// Every other way for a transaction to end.
    Ended {
        txn: TxnId,
        state: State,
        message: String,
        /// What remains, or may remain, of a plan that failed, was rolled back or is undone by this one.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        left: Vec<String>,
    },
    KeyRotated {
        by: Person,
    },
    /// The first `rows` rows were moved off this log.
    Archived {
        by: Person,
        rows: u64,
    },
    /// From a later release. It cannot change a transaction.
    #[serde(other)]
    Other,
}

impl Event {
    /// The transaction that it moves.
    pub fn txn(&self) -> Option<&TxnId> {
        match self {
            Self::Proposed { txn, .. }
            | Self::Endorsed { txn, .. }
            | Self::Approved { txn, .. }
            | Self::Denied { txn, .. }
            | Self::Started { txn, .. }
            | Self::Applied { txn, .. }
            | Self::Confirmed { txn, .. }
            | Self::Rejected { txn, .. }
            | Self::Ended { txn, .. } => Some(txn),
            _ => None,
        }
    }
}

/// An account on the host, as it acted in one request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Person {
    pub uid: u32,
    pub name: String,
    /// The request came from another PID namespace than the daemon's, as it does under `sysknife run`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub confined: bool,
}

/// What the approver had that an agent lacks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum ProofKind {
    Password,
    Signature,
    /// Nothing more than the daemon's own rights.
    Root,
    /// Nothing more than an account that `accounts_without_agents` lists.
    AccountWithoutAgents,
    /// From a later release.
    #[serde(other)]
    Other,
}

/// How the approver stands to the requester.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// The requester, with an administrator's password.
    Polkit,
    /// Another user, from a login of their own.
    OtherUser,
    /// Another user, reached from the requester's own login.
    Sudo,
    /// The requester, with nothing more than a terminal.
    Terminal,
    /// The holder of an enrolled SSH key.
    SshKey,
}

impl fmt::Display for Method {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::Polkit => "polkit",
            Self::OtherUser => "other-user",
            Self::Sudo => "sudo",
            Self::Terminal => "terminal",
            Self::SshKey => "ssh-key",
        })
    }
}

/// Leave to run one plan, once, for a limited time. An approval mints it, and a `started` row spends it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    pub id: String,
    /// The only uid that can spend it.
    pub requester: u32,
    /// Of what the approver was shown.
    pub digest: String,
    pub issued: Moment,
    pub seconds: u32,
}

/// A time on two clocks. The wall clock can be set back; the boot clock cannot, but starts again at a reboot.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Moment {
    pub wall: Timestamp,
    pub boot_id: String,
    pub boot_ms: u64,
}

impl Receipt {
    pub fn expires_at(&self) -> Timestamp {
        self.issued
            .wall
            .checked_add(SignedDuration::from_secs(self.seconds.into()))
            .unwrap_or(self.issued.wall)
    }

    /// Whether it can still be spent, by both clocks and within the same boot.
    pub fn is_fresh(&self, now: &Moment) -> bool {
        let elapsed = now.boot_ms.checked_sub(self.issued.boot_ms);
        now.boot_id == self.issued.boot_id
            && elapsed.is_some_and(|elapsed| elapsed < u64::from(self.seconds) * 1000)
            && now.wall < self.expires_at()
    }
}

/// A transaction's id: letters and digits, so that it is safe as a file name, in a unit name and on a terminal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub struct TxnId(String);

impl FromStr for TxnId {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let id = text.trim();
        if (1..=32).contains(&id.len()) && id.bytes().all(|byte| byte.is_ascii_alphanumeric()) {
            return Ok(Self(id.to_ascii_lowercase()));
        }
        Err(Refusal::invalid(
            format!(
                "{} is not a transaction id",
                text::word(&text::clipped(text, 40))
            ),
            "use the `txn` that plan returned; history lists them",
        ))
    }
}

impl TryFrom<String> for TxnId {
    type Error = Refusal;

    fn try_from(text: String) -> Result<Self, Refusal> {
        text.parse()
    }
}

impl fmt::Display for TxnId {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.pad(&self.0)
    }
}
