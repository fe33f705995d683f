//! What differs between the programs that send calls through the pipeline.

use std::path::Path;
use std::sync::Arc;

use serde_json::Value;
use sysknife_protocol::Transaction;
use sysknife_shell::Effect;

use super::scheduling::Scheduling;
use crate::call::ToolCall;
use crate::conversations::stored_session;
use crate::flow::{CallTraits, Impact};
use crate::handoffs::Handoff;
use crate::holds::Delivery;
use crate::judgement::Judgement;

/// A channel's answer to a check. The error is its objection, which takes the place of the call's score.
pub type Checked<T = ()> = Result<T, Box<Judgement>>;

/// The way by which one call has come: the hook, the proxy or the MCP server.
///
/// [`Guard::admit`](crate::Guard::admit) calls the methods from `check_scope` to `pay` in the order in which they
/// stand here. A channel that has no task and no quota needs none of them.
pub trait Channel {
    /// Who is calling.
    fn origin(&self) -> Origin;

    /// What to do about a step that has to wait.
    fn scheduling(&self) -> Scheduling;

    /// Tells the user of a new hold.
    fn announce(&self, hold: &Transaction);

    /// The tool as its server lists it, or null.
    fn definition(&self, _tool: &str) -> &Value {
        &Value::Null
    }

    /// Where the call will run.
    fn site(&self, _call: &ToolCall) -> Site {
        Site::Unknown
    }

    /// Whether what the agent types into a running program comes through here as well.
    fn sees_input(&self) -> bool {
        true
    }

    /// Whether the client lets a result be replaced.
    fn masking(&self) -> Masking {
        Masking::Possible
    }

    /// Whether a proxy has journalled the call whose result this is.
    fn was_also_proxied(&self) -> bool {
        false
    }

    /// Whether the task allows the call. This comes first, so that nobody is asked to approve what it would refuse.
    fn check_scope(&mut self, _call: &ToolCall) -> Checked {
        Ok(())
    }

    /// Whether the task allows what scoring has found the call to do.
    fn check_effects(&mut self, _call: &ToolCall, _effects: &[Effect]) -> Checked {
        Ok(())
    }

    /// Whether the call repeats one that was admitted before.
    fn standing(&mut self, _call: &ToolCall, _impact: Impact) -> Checked<Standing> {
        Ok(Standing::New)
    }

    /// Whether the call can still be paid for. No other call is admitted between this and `pay`.
    fn check_quota(&self, _call: &ToolCall) -> Checked {
        Ok(())
    }

    /// Adds what only the channel knows to the call's row.
    fn describe(&mut self, _call: &ToolCall, _details: &mut RowDetails) {}

    /// The row is written, and the call goes on.
    fn pay(&mut self) {}
}

/// Where a call came from, and how a person can be reached from there.
#[derive(Clone)]
pub struct Origin {
    pub client: String,
    /// The client's id of the conversation.
    pub session: Option<String>,
    /// Which start of a proxy it goes through.
    pub run: Option<String>,
    /// What the hook has said of a proxied call. The pipeline fills it in.
    pub handoff: Option<Handoff>,
    /// The client reliably asks its user when it is told to.
    pub can_ask: bool,
    /// Only for a client that may send one call to two hooks.
    pub delivery: Option<Delivery>,
    /// The daemon's socket, for strong holds.
    pub socket: Arc<Path>,
}

impl Origin {
    /// A client of which only the name is known.
    pub fn new(client: &str, socket: impl Into<Arc<Path>>) -> Self {
        Self {
            client: client.into(),
            session: None,
            run: None,
            handoff: None,
            can_ask: false,
            delivery: None,
            socket: socket.into(),
        }
    }

    /// The conversation that its rows name. No verdict depends on the one of a handoff.
    pub(crate) fn session_for_rows(&self) -> Option<String> {
        let handed = self
            .handoff
            .as_ref()
            .and_then(|handoff| handoff.session.as_deref());
        self.session.as_deref().or(handed).map(stored_session)
    }
}

/// Where a call runs.
#[derive(Clone, Copy, PartialEq)]
pub enum Site {
    /// On this machine and in the guard's folder, so the guard can look at what it would read or destroy.
    Here,
    /// A server may run it anywhere, and a terminal that is already open may be in any folder.
    Unknown,
}

/// Whether content can be changed before the agent reads it.
#[derive(Clone, Copy, PartialEq)]
pub enum Masking {
    Possible,
    /// It passes whole or not at all, so personal data is held as well.
    Impossible,
    /// The agent gets it in any case, and can only be warned.
    TooLate,
}

/// How a call relates to those before it.
#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    New,
    /// It brings input that the server asked for. No person is asked a second time.
    Continued,
    /// It only fetches a result that was withheld, so nothing runs.
    Replayed,
}

/// The parts of a call's row that its channel may fill in.
#[derive(Default)]
pub struct RowDetails {
    /// The resource or the prompt that was asked for.
    pub subject: Option<String>,
    /// It is no new call.
    pub continues: bool,
    /// At first, the paths that scoring found.
    pub paths: Vec<String>,
    /// At first, the hosts that scoring found.
    pub hosts: Vec<String>,
}

/// What the steps know of a call. It is shared, so that a step which has to wait can take it to another thread.
pub(super) struct CallContext {
    pub call: ToolCall,
    pub traits: CallTraits,
    pub origin: Origin,
}
