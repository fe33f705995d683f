//! What a server sends, on its way through the content firewall.

use std::rc::Rc;

use serde_json::Value;
use sysknife_catalogue::Result;
use sysknife_guard::content::{Direction, Inspection, Masking, Privacy, Question, Reading, Source, rules};
use sysknife_guard::flow::Nature;
use sysknife_guard::holds::Holds;
use sysknife_guard::journal::{Event, Inspected, Outcome};
use sysknife_guard::{Call, Door, Verdict};
use sysknife_protocol::{State, TxnId};

use super::{Admitted, Gate, Passed, Stopped};
use crate::tell;
use crate::wire::json;

const MOST_KEPT: usize = 32;
const MOST_KEPT_BYTES: usize = 128 << 20;

/// A result that waits for a person. A retry is answered from it, since making the call again could repeat its effect.
pub struct Withheld {
    tool: String,
    arguments: Value,
    txn: TxnId,
    pub answer: Answer,
}

#[derive(Clone)]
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
            Some(it) => (Rc::clone(&it.guard), &*it.call.tool, Direction::Result, it.nature.privacy()),
            None => (self.places.start(), "", Direction::Description, Privacy::Usual),
        };
        Question::about(json, direction, &guard.policy.content.settings(Some(&self.server), tool), privacy)
    }

    /// The JSON to send instead, if it changes. `member` is the one of the message that holds it. With
    /// `is_kept`, a retry gets it once a person has released it.
    pub fn receive(
        &mut self,
        client: &str,
        passed: &mut Passed,
        member: &'static str,
        json: &str,
        reading: &Reading,
        is_kept: bool,
    ) -> Admitted<Option<String>> {
        let Passed { guard, call, nature, .. } = &*passed;
        let settings = guard.policy.content.settings(Some(&self.server), &call.tool);
        let mut inspection = Inspection::of_json(json, Direction::Result, &settings);
        inspection.add_reading(reading);
        let schema = &self.pins.definition(&call.tool)["outputSchema"];
        let whole = schema.is_object().then(|| json::strict(json).ok()).flatten();
        let mut masking = Masking::Possible;
        if let Some(whole) = whole.filter(|it| !structured(it).is_null() && it["isError"] != true) {
            inspection.hold_to_schema(rules::RESULT, structured(&whole), schema);
            if inspection.masked_within(schema, structured).is_none() && inspection.verdict() == Verdict::Sanitize {
                masking = Masking::Impossible;
            }
        }
        let source = Source { call, nature, direction: Direction::Result };
        let reception =
            guard.receive(&inspection, &source, masking, &Door::new(client, &self.socket)).map_err(unrecorded)?;
        passed.scan_time += inspection.time;
        if reception.row.report.is_notable() {
            self.record(Inspected { call: Some(passed.seq), ..reception.row.clone() }).map_err(unrecorded)?;
        }
        if reception.passes() {
            return Ok(reception.masked);
        }
        let (rules, decision) = (reception.rules(), reception.decision);
        decision.news.iter().for_each(|it| (self.announce)(it));
        let is_held = decision.outcome == Outcome::Held;
        if let Some(txn) = decision.txn.clone().filter(|_| is_held && is_kept) {
            self.keep(&passed.call, txn, Answer { member, json: json.into(), reading: reading.clone() });
        }
        let verdict = if is_held { Verdict::Quarantine } else { Verdict::Block };
        Err(Box::new(Stopped { verdict, rules, txn: decision.txn, message: decision.message }))
    }

    /// For what cannot wait or be asked for again: a notice, a question, a list, a greeting.
    pub fn receive_masked(
        &mut self,
        client: &str,
        name: &str,
        direction: Direction,
        json: &str,
        reading: &Reading,
    ) -> Option<String> {
        let guard = self.places.start();
        let settings = guard.policy.content.settings(Some(&self.server), name);
        let mut inspection = Inspection::of_json(json, direction, &settings);
        inspection.add_reading(reading);
        if inspection.findings().next().is_none() && inspection.unheard.is_empty() {
            return None;
        }
        let call = Call { tool: name.into(), server: Some(self.server.clone()), ..Call::default() };
        let source = Source { call: &call, nature: &Nature::default(), direction };
        let (masked, row) = guard.receive_masked(&inspection, &source, &Door::new(client, &self.socket));
        row.and_then(|it| self.record(it)).err().iter().for_each(|it| tell(&it.error));
        masked
    }

    /// What an earlier call like this one gave, unless asking the server again does no harm and may give better.
    pub(super) fn take_withheld(&mut self, call: &Call, nature: &Nature) -> Option<Answer> {
        let at = self.withheld.iter().position(|it| it.is_for(call))?;
        let Withheld { txn, answer, .. } = self.withheld.remove(at);
        let state = Holds(&self.folders).get(&txn).map_or(State::Proposed, |it| it.state());
        (state == State::Approved || state == State::Proposed && !nature.only_looks).then_some(answer)
    }

    pub(super) fn has_withheld(&self, tool: &str, arguments: &Value) -> bool {
        self.withheld.iter().any(|it| it.tool == tool && it.arguments == *arguments)
    }

    fn keep(&mut self, call: &Call, txn: TxnId, answer: Answer) {
        self.withheld.retain(|it| !it.is_for(call));
        self.withheld.push(Withheld { tool: call.tool.clone(), arguments: call.arguments.clone(), txn, answer });
        while self.withheld.len() > MOST_KEPT
            || self.withheld.iter().map(|it| it.answer.json.len()).sum::<usize>() > MOST_KEPT_BYTES
        {
            self.withheld.remove(0);
        }
    }

    fn record(&mut self, row: Inspected) -> Result<u64> {
        self.recorder.record(&self.folders, &Event::Inspected(Inspected { run: Some(self.run.clone()), ..row }))
    }
}

impl Withheld {
    fn is_for(&self, call: &Call) -> bool {
        self.tool == call.tool && self.arguments == call.arguments
    }
}

/// A task holds its call's result one level down.
fn structured(whole: &Value) -> &Value {
    whole.get("structuredContent").unwrap_or(&whole["result"]["structuredContent"])
}

fn unrecorded(refusal: sysknife_catalogue::Refusal) -> Box<Stopped> {
    let message = format!(
        "sysknife cannot record this result, so it is withheld, though the call ran: {}\nhint: {}",
        refusal.error, refusal.hint
    );
    Box::new(Stopped { verdict: Verdict::Block, rules: vec!["guard.journal".into()], txn: None, message })
}
