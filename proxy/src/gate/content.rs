//! What a server sends, on its way through the content firewall.

use std::rc::Rc;

use serde_json::Value;
use sysknife_guard::content::{Direction, Privacy, Question, Reading};
use sysknife_guard::flow::Impact;
use sysknife_guard::holds::Holds;
use sysknife_guard::journal::Disposition;
use sysknife_guard::{Content, Delivered, Stopped, ToolCall};
use sysknife_protocol::{State, TxnId};

use super::{Gate, OrRejected, Passed, unrecorded};
use crate::tell;

const MAX_KEPT: usize = 32;
const MAX_KEPT_BYTES: usize = 128 << 20;

/// A result that waits for a person. A retry is answered from it, since making the call again could repeat its effect.
pub struct Withheld {
    tool: String,
    arguments: Value,
    txn: TxnId,
    answer: Rc<Answer>,
}

pub struct Answer {
    /// `result` or `error`.
    pub member: &'static str,
    pub json: String,
    pub reading: Reading,
}

impl Gate {
    /// For the models, about a call's answer, or else about a list or a greeting.
    pub fn question(&self, call: Option<&Passed>, json: &str) -> Option<Question> {
        if let Some(passed) = call {
            return passed.guard.question(&passed.admitted, json);
        }
        let settings = self.start().policy.content.settings(Some(&self.server), "");
        Question::about(json, Direction::Description, &settings, Privacy::Usual)
    }

    /// The JSON to send instead, if it changes. `member` is the one of the message that holds it. With
    /// `is_kept`, a retry gets it once a person has released it.
    pub async fn deliver(
        &self,
        passed: &Passed,
        member: &'static str,
        json: &str,
        reading: &Reading,
        is_kept: bool,
    ) -> OrRejected<Option<String>> {
        let Passed {
            guard, admitted, ..
        } = passed;
        let content = Content {
            reading: Some(reading),
            ..Content::result(json)
        };
        let channel = self.channel(&admitted.origin().client);
        let rejection = match guard.deliver(admitted, content, &channel).await {
            Ok(Delivered::Unchanged) => return Ok(None),
            Ok(Delivered::Masked(masked)) => return Ok(Some(masked)),
            Ok(Delivered::Warned(_) | Delivered::Exposed { .. }) => {
                unreachable!("the proxy can replace every result")
            }
            Err(Stopped::Rejected(rejection)) => rejection,
            Err(Stopped::FlowHistory(cause) | Stopped::Journal(cause)) => {
                let consequence =
                    "sysknife cannot record this result, so it is withheld, though the call ran";
                return Err(unrecorded(consequence, cause));
            }
        };
        if is_kept
            && rejection.disposition == Disposition::Held
            && let Some(txn) = &rejection.txn
        {
            let answer = Answer {
                member,
                json: json.into(),
                reading: reading.clone(),
            };
            self.keep(admitted.call(), txn.clone(), answer);
        }
        Err(rejection)
    }

    /// For what cannot be held or asked for again: a notice, a question, a list, a greeting.
    pub async fn mask(
        &self,
        client: &str,
        name: &str,
        direction: Direction,
        json: &str,
        reading: &Reading,
    ) -> Option<String> {
        let content = Content {
            text: json,
            direction,
            reading: Some(reading),
        };
        let guard = self.start();
        let masked = guard
            .mask(self.bare_call(name), content, &self.channel(client))
            .await;
        if let Err(refusal) = masked.recorded {
            tell(&refusal.error);
        }
        masked.json
    }

    /// What an earlier call like this one gave, unless asking the server again does no harm and may give better.
    pub(super) fn withheld_answer(&self, call: &ToolCall, impact: Impact) -> Option<Rc<Answer>> {
        let mut all = self.withheld.borrow_mut();
        let at = all.iter().position(|withheld| withheld.is_for(call))?;
        let state = Holds(&self.folders)
            .get(&all[at].txn)
            .map_or(State::Proposed, |hold| hold.state());
        if state == State::Approved || state == State::Proposed && impact != Impact::OnlyLooks {
            return Some(Rc::clone(&all[at].answer));
        }
        all.remove(at);
        None
    }

    pub(super) fn has_withheld(&self, call: &ToolCall) -> bool {
        self.withheld
            .borrow()
            .iter()
            .any(|withheld| withheld.is_for(call))
    }

    pub(super) fn forget_withheld(&self, call: &ToolCall) {
        self.withheld
            .borrow_mut()
            .retain(|withheld| !withheld.is_for(call));
    }

    fn keep(&self, call: &ToolCall, txn: TxnId, answer: Answer) {
        self.forget_withheld(call);
        let mut all = self.withheld.borrow_mut();
        all.push(Withheld {
            tool: call.tool.clone(),
            arguments: call.arguments.clone(),
            txn,
            answer: answer.into(),
        });
        while all.len() > MAX_KEPT
            || all.iter().map(|kept| kept.answer.json.len()).sum::<usize>() > MAX_KEPT_BYTES
        {
            all.remove(0);
        }
    }
}

impl Withheld {
    fn is_for(&self, call: &ToolCall) -> bool {
        self.tool == call.tool && self.arguments == call.arguments
    }
}
