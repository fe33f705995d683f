//! One held call, and what follows from the time.

use jiff::{SignedDuration, Timestamp};
use nix::unistd::{Uid, User};
use serde::{Deserialize, Serialize};
use sysknife_base::text::{visible, word};
use sysknife_base::{Risk, text::QUOTE};
use sysknife_protocol::{
    Denial, Header, Kind, MAX_RECEIPT_SECONDS, Method, State, Transaction, TxnId,
};

use super::{CHANGED_TOOLS, SUSPECT_TOOLS, Subject};

/// How long a hold waits for a person.
const TIME_TO_ANSWER: SignedDuration = SignedDuration::from_hours(24);
/// How long an answer stands, counted from the answer.
pub(super) const ANSWER_LIFE: SignedDuration =
    SignedDuration::from_secs(MAX_RECEIPT_SECONDS as i64);
/// How long an approval stands that was given with `hour`.
const COVER_LIFE: SignedDuration = SignedDuration::from_hours(1);
/// Between two hooks that a client runs for one call.
const TWIN_WINDOW: SignedDuration = SignedDuration::from_secs(5);

/// A call, or content, that waits for a person. It is one file in the user's state folder.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Hold {
    pub txn: TxnId,
    #[serde(rename = "may_cover_rules")]
    pub may_stand_for_an_hour: bool,
    #[serde(default)]
    pub may_be_allowed_always: bool,
    /// What such answers cover. A hold of an earlier release has none, and covers only the very same call.
    #[serde(default)]
    pub(crate) subject: Option<Subject>,
    /// The client has asked its user, so nothing waits. It is stored only so that they can answer with `always`.
    #[serde(default)]
    pub(crate) is_left_to_client: bool,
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

/// For how long a person approves.
#[derive(Clone, Copy, PartialEq)]
pub enum Term {
    Once,
    Hour,
    Always,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Answer {
    Approved {
        at: Timestamp,
        #[serde(rename = "covers_rules")]
        is_for_an_hour: bool,
    },
    AllowedAlways {
        at: Timestamp,
    },
    Denied {
        at: Timestamp,
        reason: String,
    },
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

    /// Where it stands now. A hold that has been released is `succeeded`.
    pub fn state(&self) -> State {
        match &self.answer {
            _ if self.is_covering() => State::Approved,
            Some(Answer::Denied { .. }) => State::Denied,
            _ if self.claim.is_some() => State::Succeeded,
            Some(Answer::Approved { at, .. }) if is_within(ANSWER_LIFE, *at) => State::Approved,
            Some(Answer::AllowedAlways { at }) if is_within(ANSWER_LIFE, *at) => State::Approved,
            Some(Answer::AllowedAlways { .. }) => State::Succeeded,
            None if is_within(TIME_TO_ANSWER, self.held_at) => State::Proposed,
            _ => State::Expired,
        }
    }

    pub(crate) fn is_covering(&self) -> bool {
        matches!(self.answer, Some(Answer::Approved { at, is_for_an_hour: true }) if is_within(COVER_LIFE, at))
    }

    /// Whether a person may approve it for so long.
    pub fn offers(&self, term: Term) -> bool {
        match term {
            Term::Once => true,
            Term::Hour => self.may_stand_for_an_hour,
            Term::Always => self.may_be_allowed_always && self.subject.is_some(),
        }
    }

    /// `command`, `call` or `text`.
    pub fn subject_name(&self) -> &'static str {
        match &self.subject {
            Some(subject) => subject.kind.name(),
            None if self.is_content => "text",
            None => "call",
        }
    }

    /// Whether it was approved for an hour, and `new` is what was shown then.
    pub(crate) fn covers(&self, new: &Self) -> bool {
        if !self.is_covering() || !new.may_stand_for_an_hour {
            return false;
        }
        match &self.subject {
            Some(subject) => new.is_within(&self.project, &self.rules, subject),
            None => self.call == new.call && self.rules == new.rules,
        }
    }

    /// Whether an answer about `subject` says all that this hold would ask.
    pub(super) fn is_within(&self, project: &str, rules: &[String], subject: &Subject) -> bool {
        let is_same = |own: &Subject| own.is_same_as(subject);
        self.project == project
            && self.subject.as_ref().is_some_and(is_same)
            && self.rules.iter().all(|rule| rules.contains(rule))
    }

    pub(crate) fn was_answered_always(&self) -> bool {
        matches!(self.answer, Some(Answer::AllowedAlways { .. }))
    }

    pub(crate) fn is_unanswered_in_client(&self) -> bool {
        self.is_left_to_client && self.answer.is_none()
    }

    /// Whether a client has asked the same before, and that can still be answered.
    pub(crate) fn is_open_question_like(&self, new: &Self) -> bool {
        self.is_left_to_client
            && self.state() == State::Proposed
            && self.subject == new.subject
            && self.call == new.call
            && self.rules == new.rules
    }

    /// The reason, while a retry is still told of it.
    pub(crate) fn standing_denial(&self) -> Option<&str> {
        match &self.answer {
            Some(Answer::Denied { at, reason }) if is_within(ANSWER_LIFE, *at) => Some(reason),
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
        is_within(TWIN_WINDOW, *at)
            && (first.event != second.event
                || first.call_id.is_some() && first.call_id == second.call_id)
    }

    pub(super) fn is_forgotten(&self) -> bool {
        !is_within(TIME_TO_ANSWER + COVER_LIFE, self.held_at)
    }

    /// In the form of the daemon's transactions, so that both are listed and shown alike. Its kind tells them apart.
    pub fn as_transaction(&self) -> Transaction {
        let state = self.state();
        let header = self.header();
        let user = header.requester.clone();
        let message = self.message(state, &user);
        let mut transaction = Transaction::new(self.txn.clone(), header, state, message);
        if state == State::Proposed {
            transaction.approve_with = Some(format!("sysknife approve {}", self.txn));
        }
        if !state.is_final() && !self.was_answered_always() {
            transaction.expires_at = self.expires_at();
        }
        transaction.ended_at = self.claim.as_ref().map(|claim| claim.at);
        match &self.answer {
            Some(Answer::Approved { .. } | Answer::AllowedAlways { .. }) => {
                transaction.approver = Some(user);
                transaction.method = Some(Method::Terminal);
            }
            Some(Answer::Denied { reason, .. }) => {
                transaction.denial = Some(Denial {
                    by: user,
                    reason: reason.clone(),
                });
            }
            None => {}
        }
        transaction
    }

    fn header(&self) -> Header {
        let uid = Uid::current();
        let requester = match User::from_uid(uid) {
            Ok(Some(user)) => user.name,
            _ => uid.to_string(),
        };
        let what = if self.is_content {
            "content for"
        } else {
            "a call of"
        };
        Header {
            kind: self.kind(),
            risk: Risk::Medium,
            risk_is_assumed: false,
            requester,
            requester_uid: uid.as_raw(),
            requester_confined: false,
            reason: format!(
                "{what} {} is held by {}",
                self.client,
                self.rules.join(", ")
            ),
            steps: vec![self.outline.clone()],
            proposed_at: self.held_at,
            undoes: None,
            warning: None,
        }
    }

    fn message(&self, state: State, user: &str) -> String {
        let message = match (state, &self.answer) {
            (_, Some(Answer::Denied { reason, .. })) => format!("denied by {user}: {reason}"),
            (_, Some(Answer::AllowedAlways { .. })) => format!(
                "this {} is always allowed in {}; `sysknife allow --remove {}` takes that back",
                self.subject_name(),
                word(&self.project),
                self.txn
            ),
            (State::Proposed, _) if self.is_left_to_client => {
                "the client has asked about it; an answer here is for the next such call".into()
            }
            (State::Proposed, _) if self.is_content => {
                "waiting for a person to release it; the agent has not seen it".into()
            }
            (State::Proposed, _) => "waiting for a person to approve it; nothing has run".into(),
            (State::Approved, _) if self.is_covering() => format!(
                "for an hour, the agent is not asked about this {} in {}",
                self.subject_name(),
                word(&self.project)
            ),
            (State::Approved, _) if self.kind() == Kind::HeldTools => {
                "the tools come back at once, or when their proxy starts within 15 minutes".into()
            }
            (State::Approved, _) => "the agent may make the same call again, once".into(),
            (State::Succeeded, _) => "released, once".into(),
            _ => "its time ran out".into(),
        };
        message.trim_end_matches(": ").into()
    }

    fn expires_at(&self) -> Option<Timestamp> {
        let (start, life) = match self.answer {
            Some(Answer::Approved { at, .. }) if self.is_covering() => (at, COVER_LIFE),
            Some(Answer::Approved { at, .. }) => (at, ANSWER_LIFE),
            _ => (self.held_at, TIME_TO_ANSWER),
        };
        start.checked_add(life).ok()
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

    fn hold(
        held_minutes_ago: i64,
        approved_minutes_ago: Option<i64>,
        is_for_an_hour: bool,
    ) -> Hold {
        let ago = |minutes| {
            Timestamp::now()
                .checked_sub(SignedDuration::from_mins(minutes))
                .unwrap()
        };
        let answer = approved_minutes_ago.map(|minutes| Answer::Approved {
            at: ago(minutes),
            is_for_an_hour,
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
