//! What a server sends, on its way through the content firewall.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use sysknife_base::Result;
use sysknife_guard::content::{
    Direction, Inspection, Masking, Privacy, Question, Reading, ScreenedResult, Source, rules,
};
use sysknife_guard::flow::CallTraits;
use sysknife_guard::holds::Holds;
use sysknife_guard::journal::{Disposition, Event, Inspected};
use sysknife_guard::{Guard, ToolCall, Verdict, waiting};
use sysknife_protocol::{State, TxnId};

use super::pins::PinFile;
use super::{Admitted, CallContext, Gate, Passed, Stopped};
use crate::tell;
use crate::wire::json;

/// Scanning more than this takes long enough to hold other messages up.
const LARGE_RESULT_BYTES: usize = 256 << 10;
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
        let (guard, tool, direction, privacy) = match call {
            Some(Passed { guard, context, .. }) => (
                Rc::clone(guard),
                &*context.call.tool,
                Direction::Result,
                context.nature.privacy(),
            ),
            None => (self.start(), "", Direction::Description, Privacy::Usual),
        };
        Question::about(
            json,
            direction,
            &guard.policy.content.settings(Some(&self.server), tool),
            privacy,
        )
    }

    /// The JSON to send instead, if it changes. `member` is the one of the message that holds it. With
    /// `is_kept`, a retry gets it once a person has released it.
    pub async fn receive(
        &self,
        passed: &Passed,
        member: &'static str,
        json: &str,
        reading: &Reading,
        is_kept: bool,
    ) -> Admitted<Option<String>> {
        let (reception, scan_time) = self
            .reception_of(passed, json, reading)
            .await
            .map_err(unrecorded)?;
        passed.scan_time.update(|before| before + scan_time);
        if reception.row.report.is_notable() {
            let row = self.event_of(Inspected {
                call: Some(passed.seq),
                ..reception.row.clone()
            });
            self.rows
                .turn()
                .await
                .record(row)
                .await
                .map_err(unrecorded)?;
        }
        if reception.passes() {
            return Ok(reception.masked);
        }
        let rules = reception.rules();
        let decision = reception.decision;
        if let Some(hold) = &decision.news {
            (self.announce)(hold);
        }
        let is_held = decision.outcome == Disposition::Held;
        if let Some(txn) = decision.txn.clone().filter(|_| is_held && is_kept) {
            self.keep(
                &passed.context.call,
                txn,
                Answer {
                    member,
                    json: json.into(),
                    reading: reading.clone(),
                },
            );
        }
        let verdict = if is_held {
            Verdict::Quarantine
        } else {
            Verdict::Block
        };
        Err(Box::new(Stopped {
            verdict,
            rules,
            txn: decision.txn,
            message: decision.message,
        }))
    }

    async fn reception_of(
        &self,
        passed: &Passed,
        json: &str,
        reading: &Reading,
    ) -> Result<(ScreenedResult, Duration)> {
        let Passed { guard, context, .. } = passed;
        let pins = self.pins.current();
        if json.len() < LARGE_RESULT_BYTES
            && let Some(received) =
                waiting::attempt(|| inspect_result(guard, context, &pins, json, reading))
        {
            return received;
        }
        let context = Arc::clone(context);
        let json = json.to_owned();
        let reading = reading.clone();
        guard
            .on_another_thread(move |guard| inspect_result(guard, &context, &pins, &json, &reading))
            .await
    }

    /// For what cannot be held or asked for again: a notice, a question, a list, a greeting.
    pub async fn receive_masked(
        &self,
        client: &str,
        name: &str,
        direction: Direction,
        json: &str,
        reading: &Reading,
    ) -> Option<String> {
        let guard = self.start();
        let context = self.context(client, self.bare_call(name), CallTraits::default());
        let (masked, row) =
            match waiting::attempt(|| mask(&guard, &context, direction, json, reading)) {
                Some(found) => found?,
                None => {
                    let json = json.to_owned();
                    let reading = reading.clone();
                    guard
                        .on_another_thread(move |guard| {
                            mask(guard, &context, direction, &json, &reading)
                        })
                        .await?
                }
            };
        match row {
            Ok(row) => self.rows.record_soon(self.event_of(row)),
            Err(refusal) => tell(&refusal.error),
        }
        masked
    }

    /// What an earlier call like this one gave, unless asking the server again does no harm and may give better.
    pub(super) fn withheld_answer(
        &self,
        CallContext { call, nature, .. }: &CallContext,
    ) -> Option<Rc<Answer>> {
        let mut all = self.withheld.borrow_mut();
        let at = all.iter().position(|withheld| withheld.is_for(call))?;
        let state = Holds(&self.folders)
            .get(&all[at].txn)
            .map_or(State::Proposed, |hold| hold.state());
        if state == State::Approved || state == State::Proposed && !nature.only_looks {
            return Some(Rc::clone(&all[at].answer));
        }
        all.remove(at);
        None
    }

    pub(super) fn has_withheld(&self, tool: &str, arguments: &Value) -> bool {
        self.withheld
            .borrow()
            .iter()
            .any(|withheld| withheld.tool == tool && withheld.arguments == *arguments)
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

    fn event_of(&self, row: Inspected) -> Event {
        Event::Inspected(Inspected {
            run: Some(self.run.clone()),
            ..row
        })
    }
}

/// Also returns how long the scan took.
fn inspect_result(
    guard: &Guard,
    context: &CallContext,
    pins: &PinFile,
    json: &str,
    reading: &Reading,
) -> Result<(ScreenedResult, Duration)> {
    let call = &context.call;
    let settings = guard
        .policy
        .content
        .settings(call.server.as_deref(), &call.tool);
    let mut inspection = Inspection::of_json(json, Direction::Result, &settings);
    inspection.add_reading(reading);
    let schema = &pins.definition(&call.tool)["outputSchema"];
    let whole = schema
        .is_object()
        .then(|| json::strict(json).ok())
        .flatten();
    let mut masking = Masking::Possible;
    if let Some(whole) =
        whole.filter(|whole| !structured(whole).is_null() && whole["isError"] != true)
    {
        inspection.hold_to_schema(rules::RESULT, structured(&whole), schema);
        if inspection.masked_within(schema, structured).is_none()
            && inspection.verdict() == Verdict::Sanitize
        {
            masking = Masking::Impossible;
        }
    }
    let reception = guard.receive(
        &inspection,
        &context.result_source(),
        masking,
        &context.door(),
    )?;
    Ok((reception, inspection.time))
}

/// The masked text and its row. None if there is nothing to report.
fn mask(
    guard: &Guard,
    context: &CallContext,
    direction: Direction,
    json: &str,
    reading: &Reading,
) -> Option<(Option<String>, Result<Inspected>)> {
    let call = &context.call;
    let settings = guard
        .policy
        .content
        .settings(call.server.as_deref(), &call.tool);
    let mut inspection = Inspection::of_json(json, direction, &settings);
    inspection.add_reading(reading);
    if inspection.findings().next().is_none() && inspection.unheard.is_empty() {
        return None;
    }
    let source = Source {
        direction,
        ..context.result_source()
    };
    Some(guard.receive_masked(&inspection, &source, &context.door()))
}

impl Withheld {
    fn is_for(&self, call: &ToolCall) -> bool {
        self.tool == call.tool && self.arguments == call.arguments
    }
}

/// A task holds its call's result one level down.
fn structured(whole: &Value) -> &Value {
    whole
        .get("structuredContent")
        .unwrap_or(&whole["result"]["structuredContent"])
}

fn unrecorded(refusal: sysknife_base::Refusal) -> Box<Stopped> {
    let message = format!(
        "sysknife cannot record this result, so it is withheld, though the call ran: {}\nhint: {}",
        refusal.error, refusal.hint
    );
    Box::new(Stopped {
        verdict: Verdict::Block,
        rules: vec!["guard.journal".into()],
        txn: None,
        message,
    })
}
