//! The content firewall, for what the agent reads from this host and what it proposes.

use serde_json::Value;
use sysknife_catalogue::{Call as Step, Refusal, Result};
use sysknife_guard::content::{Direction, Inspection, Masking, Question, Source};
use sysknife_guard::flow::Nature;
use sysknife_guard::journal::{Event, Inspected, Journal, Outcome};
use sysknife_guard::{Call, Decision, Door, Folders, Guard, Judgement, absolute};
use sysknife_protocol::Client;
use sysknife_shell::{Access, Effect, host_of, hosts_in};

pub const SERVER: &str = "sysknife";
const CLIENT: &str = "mcp";

pub struct Firewall<'a> {
    guard: Guard,
    door: Door<'a>,
}

/// A read that has been let out.
pub struct Read {
    call: Call,
    nature: Nature,
}

impl<'a> Firewall<'a> {
    pub fn load(client: &'a Client) -> Result<Self> {
        let guard = Guard::load(Folders::of_this_user(None)?, &absolute(None).unwrap_or("/".into()))?;
        Ok(Self { guard, door: Door::new(CLIENT, client.socket()) })
    }

    pub fn admit(&self, step: &Step) -> Result<Read> {
        let text = |name: &str| step.args.get(name).and_then(Value::as_str);
        let files = text("path").filter(|_| step.action == "file.read").map(|it| (Access::Read, it.into()));
        let call = Call { files: files.into_iter().collect(), ..call(&step.action, step.args.clone().into()) };
        // The daemon decides what may be read. The guard's rules only say what kind of file it is.
        let mut known = self.guard.judge(&call);
        let host = text("host").or(text("name")).map(host_of).or_else(|| hosts_in(text("url")?).next());
        let host = host.filter(|_| step.action.starts_with("check."));
        known.effects.extend(host.map(|it| Effect::Network { hosts: vec![it], has_data: true }));
        let mut nature = Nature::of_effects(&known);
        // Anyone who can reach a service can write to its log.
        nature.is_untrusted |= ["journal.search", "service.status"].contains(&&*step.action)
            || text("path").is_some_and(|it| it.starts_with("/var/log/"));
        let mut judgement = Judgement::default();
        self.guard.screen(&call, &nature, &Value::Null, None, &self.door, &mut judgement)?;
        self.enforce(&call, &judgement).map(|()| Read { call, nature })
    }

    pub async fn receive(&self, Read { call, nature }: &Read, answer: Value) -> Result<Value> {
        let (json, settings) = (answer.to_string(), self.guard.policy.content.settings(Some(SERVER), &call.tool));
        let mut inspection = Inspection::of_json(&json, Direction::Result, &settings);
        if let Some(question) = Question::about(&json, Direction::Result, &settings, nature.privacy()) {
            inspection.add_reading(&question.answered().await);
        }
        let source = Source { call, nature, direction: Direction::Result };
        let reception = self.guard.receive(&inspection, &source, Masking::Possible, &self.door)?;
        self.record(&reception.row)?;
        passing(reception.decision).map(|()| or_masked(answer, reception.masked))
    }

    /// A transaction's state must always reach the agent, so what is found in its preview or output is masked.
    pub fn masked(&self, tool: &str, answer: Value) -> Result<Value> {
        let (json, settings) = (answer.to_string(), self.guard.policy.content.settings(Some(SERVER), tool));
        let inspection = Inspection::of_json(&json, Direction::Result, &settings);
        let nature = Nature { is_local: true, ..Nature::default() };
        let source = Source { call: &call(tool, Value::Null), nature: &nature, direction: Direction::Result };
        let (masked, row) = self.guard.receive_masked(&inspection, &source, &self.door);
        self.record(&row?).map(|()| or_masked(answer, masked))
    }

    pub fn refuse_masks(&self, steps: &[Step]) -> Result<()> {
        steps.iter().try_for_each(|step| {
            let (call, mut judgement) = (call(&step.action, step.args.clone().into()), Judgement::default());
            let path = step.args.get("path").and_then(Value::as_str);
            judgement.effects.extend(path.map(|it| Effect::File { access: Access::Replace, path: it.into() }));
            self.guard.screen_masks(&call, &mut judgement);
            self.enforce(&call, &judgement)
        })
    }

    /// For the approver of a plan that is proposed now.
    pub fn warning(client: &Client) -> Option<String> {
        match Firewall::load(client).and_then(|it| it.guard.caution()) {
            Ok(hops) => hops.map(|it| format!("This was proposed during a suspected attack chain: {it}")),
            Err(refusal) => Some(format!("Whether this follows suspect content is not known: {refusal}")),
        }
    }

    fn enforce(&self, call: &Call, judgement: &Judgement) -> Result<()> {
        let decision = self.guard.enforce(call, judgement, &self.door);
        // The daemon logs the call itself.
        if !judgement.report.findings.is_empty() {
            let entry = self.guard.entry(call, judgement, &self.door, &decision);
            Journal::open(&self.guard.folders)?.record(&Event::Call(entry))?;
        }
        passing(decision)
    }

    fn record(&self, row: &Inspected) -> Result<()> {
        if row.report.is_notable() {
            Journal::open(&self.guard.folders)?.record(&Event::Inspected(row.clone()))?;
        }
        Ok(())
    }
}

fn call(tool: &str, arguments: Value) -> Call {
    Call { tool: tool.into(), arguments, server: Some(SERVER.into()), ..Call::default() }
}

fn passing(decision: Decision) -> Result<()> {
    decision.news.iter().for_each(|it| crate::notify(it));
    match decision.outcome {
        Outcome::Passed | Outcome::Released => Ok(()),
        _ => Err(Refusal::forbidden(decision.message, "tell the user what was stopped, and why")),
    }
}

fn or_masked(answer: Value, masked: Option<String>) -> Value {
    masked.map_or(answer, |it| serde_json::from_str(&it).expect("masking keeps JSON valid"))
}
