//! The guard's channel for the verbs: what an agent reads through `sysknife mcp`, and every plan that is proposed.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use sysknife_base::{ActionCall, Refusal, Result};
use sysknife_guard::{
    Admitted, CallKind, Channel, Content, Delivered, Folders, Guard, Origin, Scheduling, Stopped,
    ToolCall, absolute,
};
use sysknife_protocol::{Client, Transaction};
use sysknife_shell::{Access, Effect, host_of, hosts_in};

pub const SERVER: &str = "sysknife";
const CLIENT: &str = "mcp";

/// The guard, for one call of a tool.
pub struct Firewall {
    guard: Guard,
    socket: Arc<Path>,
}

struct McpChannel {
    socket: Arc<Path>,
}

impl Channel for McpChannel {
    fn origin(&self) -> Origin {
        Origin::new(CLIENT, Arc::clone(&self.socket))
    }

    fn scheduling(&self) -> Scheduling {
        Scheduling::Concurrent
    }

    fn announce(&self, hold: &Transaction) {
        crate::notify(hold);
    }
}

impl Firewall {
    pub fn load(client: &Client) -> Result<Self> {
        let cwd = absolute(None).unwrap_or("/".into());
        Ok(Self {
            guard: Guard::load(Folders::of_this_user(None)?, &cwd)?,
            socket: client.socket().into(),
        })
    }

    /// Lets a read go to the daemon.
    pub async fn admit(&self, read: ActionCall) -> Result<Admitted> {
        let admitted = self
            .guard
            .admit(read_call(&read), &mut self.channel())
            .await;
        admitted.map_err(refusal)
    }

    /// The daemon's answer to a read, as the agent may see it.
    pub async fn receive(&self, read: Admitted, answer: Value) -> Result<Value> {
        let json = answer.to_string();
        let delivered = self
            .guard
            .deliver(&read, Content::result(&json), &self.channel())
            .await;
        match delivered.map_err(refusal)? {
            Delivered::Unchanged => Ok(answer),
            Delivered::Masked(masked) => Ok(parse_masked(&masked)),
            Delivered::Warned(_) | Delivered::Exposed { .. } => {
                unreachable!("this channel can replace every result")
            }
        }
    }

    /// A transaction's state must always reach the agent, so what is found in its preview or output is masked.
    pub async fn masked(&self, tool: &str, answer: Value) -> Result<Value> {
        let source = call(CallKind::HostRead, tool, Value::Null);
        let json = answer.to_string();
        let masked = self
            .guard
            .mask(source, Content::result(&json), &self.channel())
            .await;
        masked.recorded?;
        Ok(masked.json.as_deref().map_or(answer, parse_masked))
    }

    /// Refuses a plan that would write a mask in place of the text that it stood for.
    pub async fn refuse_masks(&self, steps: &[ActionCall]) -> Result<()> {
        for step in steps {
            let admitted = self.guard.admit(step_call(step), &mut self.channel()).await;
            admitted.map_err(refusal)?;
        }
        Ok(())
    }

    /// For the approver of a plan that is proposed now.
    pub fn warning(client: &Client) -> Option<String> {
        match Self::load(client).and_then(|firewall| firewall.guard.caution()) {
            Ok(None) => None,
            Ok(Some(hops)) => Some(format!(
                "This was proposed during a suspected attack chain: {hops}"
            )),
            Err(refusal) => Some(format!(
                "Whether this follows suspect content is not known: {refusal}"
            )),
        }
    }

    fn channel(&self) -> McpChannel {
        McpChannel {
            socket: Arc::clone(&self.socket),
        }
    }
}

fn call(kind: CallKind, tool: &str, arguments: Value) -> ToolCall {
    ToolCall {
        kind,
        tool: tool.into(),
        arguments,
        server: Some(SERVER.into()),
        ..ToolCall::default()
    }
}

fn read_call(read: &ActionCall) -> ToolCall {
    let text = |name: &str| read.args.get(name).and_then(Value::as_str);
    let mut call = call(CallKind::HostRead, &read.action, read.args.clone().into());
    if read.action == "file.read"
        && let Some(path) = text("path")
    {
        call.files.push((Access::Read, path.into()));
    }
    if read.action.starts_with("check.") {
        let named = text("host").or(text("name")).map(host_of);
        if let Some(host) = named.or_else(|| hosts_in(text("url")?).next()) {
            call.effects.push(Effect::Network {
                hosts: vec![host],
                has_data: true,
            });
        }
    }
    call
}

fn step_call(step: &ActionCall) -> ToolCall {
    let mut call = call(CallKind::PlanStep, &step.action, step.args.clone().into());
    if let Some(path) = step.args.get("path").and_then(Value::as_str) {
        call.effects.push(Effect::File {
            access: Access::Replace,
            path: path.into(),
        });
    }
    call
}

fn refusal(stopped: Stopped) -> Refusal {
    match stopped {
        Stopped::Rejected(rejection) => {
            Refusal::forbidden(rejection.message, "tell the user what was stopped, and why")
        }
        Stopped::FlowHistory(cause) | Stopped::Journal(cause) => cause,
    }
}

fn parse_masked(json: &str) -> Value {
    serde_json::from_str(json).expect("masking keeps JSON valid")
}
