//! The content firewall, for what the agent reads from this host and what it proposes.

use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;
use sysknife_base::{ActionCall, Refusal, Result};
use sysknife_guard::content::{Direction, Inspection, Masking, Question, Reading, Source};
use sysknife_guard::flow::CallTraits;
use sysknife_guard::journal::{Disposition, Event, Inspected, Journal};
use sysknife_guard::{Decision, Door, Folders, Guard, Judgement, ToolCall, absolute, waiting};
use sysknife_protocol::Client;
use sysknife_shell::{Access, Effect, host_of, hosts_in};

pub const SERVER: &str = "sysknife";
const CLIENT: &str = "mcp";

/// For one call of a tool.
pub struct Firewall {
    guard: Guard,
    socket: PathBuf,
}

/// A read that has been let out.
pub struct Read {
    call: ToolCall,
    nature: CallTraits,
}

impl Firewall {
    pub fn load(client: &Client) -> Result<Arc<Self>> {
        let guard = Guard::load(
            Folders::of_this_user(None)?,
            &absolute(None).unwrap_or("/".into()),
        )?;
        Ok(Arc::new(Self {
            guard,
            socket: client.socket().into(),
        }))
    }

    pub async fn admit(self: &Arc<Self>, step: ActionCall) -> Result<Read> {
        self.without_blocking(move |firewall| firewall.screen(&step))
            .await
    }

    pub async fn receive(self: &Arc<Self>, read: Read, answer: Value) -> Result<Value> {
        let json = answer.to_string();
        let settings = self
            .guard
            .policy
            .content
            .settings(Some(SERVER), &read.call.tool);
        let reading =
            match Question::about(&json, Direction::Result, &settings, read.nature.privacy()) {
                Some(question) => question.answered().await,
                None => Reading::default(),
            };
        let masked = self
            .without_blocking(move |firewall| firewall.inspect(&read, &json, &reading))
            .await?;
        Ok(or_masked(answer, masked))
    }

    /// A transaction's state must always reach the agent, so what is found in its preview or output is masked.
    pub async fn masked(self: &Arc<Self>, tool: &str, answer: Value) -> Result<Value> {
        let call = call(tool, Value::Null);
        let json = answer.to_string();
        let masked = self
            .without_blocking(move |firewall| firewall.mask(&call, &json))
            .await?;
        Ok(or_masked(answer, masked))
    }

    pub async fn refuse_masks(self: &Arc<Self>, steps: &[ActionCall]) -> Result<()> {
        for step in steps {
            let call = call(&step.action, step.args.clone().into());
            self.without_blocking(move |firewall| firewall.refuse_masks_in(&call))
                .await?;
        }
        Ok(())
    }

    /// The server has one thread for all of its calls, so a step that has to wait is run on another.
    async fn without_blocking<T: Send + 'static>(
        self: &Arc<Self>,
        step: impl Fn(&Self) -> T + Send + 'static,
    ) -> T {
        if let Some(outcome) = waiting::attempt(|| step(self)) {
            return outcome;
        }
        let firewall = Arc::clone(self);
        waiting::on_another_thread(move || step(&firewall)).await
    }

    fn door(&self) -> Door<'_> {
        Door::new(CLIENT, &self.socket)
    }

    fn screen(&self, step: &ActionCall) -> Result<Read> {
        let text = |name: &str| step.args.get(name).and_then(Value::as_str);
        let files = text("path")
            .filter(|_| step.action == "file.read")
            .map(|path| (Access::Read, path.into()));
        let call = ToolCall {
            files: files.into_iter().collect(),
            ..call(&step.action, step.args.clone().into())
        };
        // The daemon decides what may be read. The guard's rules only say what kind of file it is.
        let mut known = self.guard.judge(&call);
        let host = text("host")
            .or(text("name"))
            .map(host_of)
            .or_else(|| hosts_in(text("url")?).next());
        let host = host.filter(|_| step.action.starts_with("check."));
        known.effects.extend(host.map(|host| Effect::Network {
            hosts: vec![host],
            has_data: true,
        }));
        let mut nature = CallTraits::of_effects(&known);
        // Anyone who can reach a service can write to its log.
        nature.is_untrusted |= ["journal.search", "service.status"].contains(&&*step.action)
            || text("path").is_some_and(|path| path.starts_with("/var/log/"));
        let mut judgement = Judgement::default();
        self.guard.screen(
            &call,
            &nature,
            &Value::Null,
            None,
            &self.door(),
            &mut judgement,
        )?;
        self.enforce(&call, &judgement)
            .map(|()| Read { call, nature })
    }

    /// Returns the JSON to send instead, if it changes.
    fn inspect(
        &self,
        Read { call, nature }: &Read,
        json: &str,
        reading: &Reading,
    ) -> Result<Option<String>> {
        let settings = self.guard.policy.content.settings(Some(SERVER), &call.tool);
        let mut inspection = Inspection::of_json(json, Direction::Result, &settings);
        inspection.add_reading(reading);
        let source = Source {
            call,
            nature,
            direction: Direction::Result,
        };
        let reception =
            self.guard
                .receive(&inspection, &source, Masking::Possible, &self.door())?;
        self.record(&reception.row)?;
        passing(reception.decision)?;
        Ok(reception.masked)
    }

    fn mask(&self, call: &ToolCall, json: &str) -> Result<Option<String>> {
        let settings = self.guard.policy.content.settings(Some(SERVER), &call.tool);
        let inspection = Inspection::of_json(json, Direction::Result, &settings);
        let nature = CallTraits {
            is_local: true,
            ..CallTraits::default()
        };
        let source = Source {
            call,
            nature: &nature,
            direction: Direction::Result,
        };
        let (masked, row) = self
            .guard
            .receive_masked(&inspection, &source, &self.door());
        self.record(&row?)?;
        Ok(masked)
    }

    fn refuse_masks_in(&self, call: &ToolCall) -> Result<()> {
        let mut judgement = Judgement::default();
        if let Some(path) = call.arguments["path"].as_str() {
            judgement.effects.push(Effect::File {
                access: Access::Replace,
                path: path.into(),
            });
        }
        self.guard.screen_masks(call, &mut judgement);
        self.enforce(call, &judgement)
    }

    /// For the approver of a plan that is proposed now.
    pub fn warning(client: &Client) -> Option<String> {
        match Firewall::load(client).and_then(|firewall| firewall.guard.caution()) {
            Ok(hops) => hops
                .map(|hops| format!("This was proposed during a suspected attack chain: {hops}")),
            Err(refusal) => Some(format!(
                "Whether this follows suspect content is not known: {refusal}"
            )),
        }
    }

    fn enforce(&self, call: &ToolCall, judgement: &Judgement) -> Result<()> {
        let decision = self.guard.enforce(call, judgement, &self.door());
        // The daemon logs the call itself.
        if !judgement.report.findings.is_empty() {
            let entry = self.guard.entry(call, judgement, &self.door(), &decision);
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

fn call(tool: &str, arguments: Value) -> ToolCall {
    ToolCall {
        tool: tool.into(),
        arguments,
        server: Some(SERVER.into()),
        ..ToolCall::default()
    }
}

fn passing(decision: Decision) -> Result<()> {
    decision.news.iter().for_each(|hold| crate::notify(hold));
    match decision.outcome {
        Disposition::Passed | Disposition::Released => Ok(()),
        _ => Err(Refusal::forbidden(
            decision.message,
            "tell the user what was stopped, and why",
        )),
    }
}

fn or_masked(answer: Value, masked: Option<String>) -> Value {
    masked.map_or(answer, |json| {
        serde_json::from_str(&json).expect("masking keeps JSON valid")
    })
}
