//! One held call, and what follows from the time.

use jiff::{SignedDuration, Timestamp};
use nix::unistd::{Uid, User};
use serde::{Deserialize, Serialize};
use sysknife_base::text::{visible, word};
use sysknife_base::{Risk, text::QUOTE};
use sysknife_protocol::{
    Denial, Header, Kind, MAX_RECEIPT_SECONDS, Method, State, Transaction, TxnId,
};

use super::{CHANGED_TOOLS, SUSPECT_TOOLS};

const WAITS: SignedDuration = SignedDuration::from_hours(24);
/// How long an answer stands, counted from the answer.
pub(super) const STANDS: SignedDuration = SignedDuration::from_secs(MAX_RECEIPT_SECONDS as i64);
const COVERS: SignedDuration = SignedDuration::from_hours(1);
/// Between two hooks that a client runs for one call.
const TWINS: SignedDuration = SignedDuration::from_secs(5);

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub txn: TxnId,
    /// Whether one answer may stand for these rules in this project.
    pub may_cover_rules: bool,
    pub rules: Vec<String>,
    pub project: String,
    /// It is about a result or a prompt, and not a call.
    #[serde(default)]
    pub is_content: bool,
    pub(crate) client: String,
    pub(crate) call: String,
    pub(crate) outline: String,
    /// The findings, and the dry-run's table.
    pub(crate) notes: String,
    pub(crate) held_at: Timestamp,
    /// The daemon decides, and this file only remembers the id and the notes.
    pub(crate) is_strong: bool,
    pub(crate) answer: Option<Answer>,
    pub(crate) claim: Option<Claim>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer {
    Approved { at: Timestamp, covers_rules: bool },
    Denied { at: Timestamp, reason: String },
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Claim {
    pub at: Timestamp,
    /// None once no second hook can follow.
    pub delivery: Option<Delivery>,
}

/// How a call arrived, for clients that also run the hooks of other clients and so may deliver it twice.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Delivery {
    pub event: String,
    pub call_id: Option<String>,
}

/// A clock that was set back ends things too.
pub(super) fn is_within(span: SignedDuration, start: Timestamp) -> bool {
    (SignedDuration::ZERO..span).contains(&Timestamp::now().duration_since(start))
}

impl Hold {
    /// What is held: a call, content, or a server's tool definitions.
    pub fn kind(&self) -> Kind {
        let is_about_tools = |rule: &String| rule == CHANGED_TOOLS || rule == SUSPECT_TOOLS;
        if self.rules.iter().any(is_about_tools) {
            Kind::HeldTools
        } else if self.is_content {
            Kind::HeldContent
        } else {
            Kind::HeldCall
        }
    }

    pub fn state(&self) -> State {
        match &self.answer {
            _ if self.is_covering() => State::Approved,
            Some(Answer::Denied { .. }) => State::Denied,
            _ if self.claim.is_some() => State::Succeeded,
            Some(Answer::Approved { at, .. }) if is_within(STANDS, *at) => State::Approved,
            None if is_within(WAITS, self.held_at) => State::Proposed,
            _ => State::Expired,
        }
    }

    pub(crate) fn is_covering(&self) -> bool {
        matches!(self.answer, Some(Answer::Approved { at, covers_rules: true }) if is_within(COVERS, at))
    }

    /// The reason, while a retry is still told of it.
    pub(crate) fn standing_denial(&self) -> Option<&str> {
        match &self.answer {
            Some(Answer::Denied { at, reason }) if is_within(STANDS, *at) => Some(reason),
            _ => None,
        }
    }

    /// Whether `second` is the call that has just claimed this, seen by another hook.
    pub(crate) fn was_claimed_by_twin_of(&self, second: Option<&Delivery>) -> bool {
        let (
            Some(Claim {
                at,
                delivery: Some(first),
            }),
            Some(second),
        ) = (&self.claim, second)
        else {
            return false;
        };
        is_within(TWINS, *at)
            && (first.event != second.event
                || first.call_id.is_some() && first.call_id == second.call_id)
    }

    pub(super) fn is_forgotten(&self) -> bool {
        !is_within(WAITS + COVERS, self.held_at)
    }

    /// In the form of the daemon's transactions, so that both are listed and shown alike.
    pub fn as_transaction(&self) -> Transaction {
        let state = self.state();
        let uid = Uid::current();
        let user = User::from_uid(uid)
            .ok()
            .flatten()
            .map_or_else(|| uid.to_string(), |user| user.name);
        let (approved_at, denial) = match &self.answer {
            Some(Answer::Approved { at, .. }) => (Some(*at), None),
            Some(Answer::Denied { reason, .. }) => (
                None,
                Some(Denial {
                    by: user.clone(),
                    reason: reason.clone(),
                }),
            ),
            None => (None, None),
        };
        let message = match state {
            State::Proposed if self.is_content => {
                "waiting for a person to release it; the agent has not seen it".into()
            }
            State::Proposed => "waiting for a person to approve it; nothing has run".into(),
            State::Approved if self.is_covering() => {
                format!(
                    "for an hour, the agent is not asked about {} in {}",
                    self.rules.join(", "),
                    word(&self.project)
                )
            }
            State::Approved if self.kind() == Kind::HeldTools => {
                "the tools come back at once, or when their proxy starts within 15 minutes".into()
            }
            State::Approved => "the agent may make the same call again, once".into(),
            State::Succeeded => "released, once".into(),
            State::Denied => denial
                .iter()
                .map(|denial| format!("denied by {user}: {}", denial.reason))
                .collect::<String>(),
            _ => "its time ran out".into(),
        };
        let expires_at = match approved_at {
            Some(at) => at.checked_add(if self.is_covering() { COVERS } else { STANDS }),
            None => self.held_at.checked_add(WAITS),
        };
        Transaction {
            txn: self.txn.clone(),
            host: None,
            state,
            message: message.trim_end_matches(": ").into(),
            left: Vec::new(),
            undone_by: None,
            hint: None,
            approve_with: (state == State::Proposed)
                .then(|| format!("sysknife approve {}", self.txn)),
            confirm_with: None,
            approver: approved_at.map(|_| user.clone()),
            method: approved_at.map(|_| Method::Terminal),
            expires_at: expires_at.ok().filter(|_| !state.is_final()),
            ended_at: self.claim.as_ref().map(|claim| claim.at),
            header: Header {
                kind: self.kind(),
                risk: Risk::Medium,
                requester: user,
                requester_uid: uid.as_raw(),
                reason: format!(
                    "{} {} is held by {}",
                    if self.is_content {
                        "content for"
                    } else {
                        "a call of"
                    },
                    self.client,
                    self.rules.join(", ")
                ),
                steps: vec![self.outline.clone()],
                proposed_at: self.held_at,
                undoes: None,
                warning: None,
            },
            denial,
            preview: None,
            detail: None,
            result: None,
        }
    }

    /// The findings come last, where no length of call can scroll them out of sight.
    pub fn preview(&self) -> String {
        let quoted = |text: &str| {
            text.split('\n')
                .map(|line| format!("\n{QUOTE}{}", visible(line)))
                .collect::<String>()
        };
        format!(
            "{} {}:{}\n\nWhy it is held:{}",
            if self.is_content {
                "Content for"
            } else {
                "The call, from"
            },
            visible(&self.client),
            quoted(&self.call),
            quoted(&self.notes)
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn hold(held_minutes_ago: i64, approved_minutes_ago: Option<i64>, covers_rules: bool) -> Hold {
        let ago = |minutes| {
            Timestamp::now()
                .checked_sub(SignedDuration::from_mins(minutes))
                .unwrap()
        };
        let answer = approved_minutes_ago.map(|minutes| Answer::Approved {
            at: ago(minutes),
            covers_rules,
        });
        let hold = serde_json::json!({"txn": "h1", "may_cover_rules": true, "rules": [], "project": "", "client": "",
            "call": "", "outline": "", "notes": "", "held_at": ago(held_minutes_ago), "is_strong": false, "answer": answer});
        serde_json::from_value(hold).unwrap()
    }

    #[test]
    fn time_is_counted_from_the_answer_and_a_clock_set_back_ends_it() {
        assert_eq!(hold(600, None, false).state(), State::Proposed);
        assert_eq!(hold(1441, None, false).state(), State::Expired);
        assert_eq!(hold(600, Some(14), false).state(), State::Approved);
        assert_eq!(hold(600, Some(16), false).state(), State::Expired);
        assert_eq!(hold(600, Some(-1), true).state(), State::Expired);
        assert!(
            hold(600, Some(59), true).is_covering() && !hold(600, Some(61), true).is_covering()
        );
    }
}
