//! One client's conversation with one server. It sends nothing itself: each event yields what is to be sent.
//!
//! [`on_client`] and [`on_server`] may wait for the gate. They leave the session free for other messages meanwhile.

mod answers;
mod questions;
mod requests;
mod reserved;

use std::collections::{HashMap, HashSet, VecDeque};
use std::rc::Rc;
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use sysknife_guard::journal::Ending;

pub use self::answers::on_server;
pub use self::questions::{Questions, Readings};
pub use self::requests::on_client;
use self::reserved::Reserved;
use crate::gate::{Gate, List, Passed};
use crate::wire::message::{self, Id, PROXY_ERROR};

/// How often [`Session::tick`] is to be called.
pub const TICK: Duration = Duration::from_millis(250);
/// What a call still gets after the server printed something that may have been meant as its answer.
const AFTER_GARBAGE: Duration = Duration::from_secs(5);

pub type SharedGate = Rc<Gate>;

pub struct Session {
    gate: SharedGate,
    client: String,
    /// It began with `initialize`, so the server may speak unasked.
    pub has_handshake: bool,
    waiting: HashMap<Id, Waiting>,
    reserved: Reserved,
    /// The server's own questions. No call times out while a person or a model is answering one.
    asked: HashSet<Id>,
    /// The calls that the server goes on with as tasks, by their `taskId`.
    deferred: HashMap<String, Rc<Passed>>,
    /// A task's result may be fetched after its end has been reported.
    finished: VecDeque<(String, Rc<Passed>)>,
    progress: HashMap<Id, Id>,
    garbled_at: Option<Instant>,
    pins_generation: u64,
}

struct Waiting {
    kind: Kind,
    is_modern: bool,
    token: Option<Id>,
    heard_at: Instant,
    /// The models are reading its answer.
    is_answered: bool,
    /// It is remembered all the same, so that a late answer is not taken for that of another request.
    abandoned: Option<Ending>,
}

enum Kind {
    Tool(Rc<Passed>),
    /// A resource or a prompt.
    Fetch(Rc<Passed>),
    List(List),
    /// It asks after the task of that id.
    Poll(String),
    /// It is meant to stay unanswered for long.
    Lasting,
    /// With its method.
    Other(String),
}

/// What one event gives each side to be sent.
#[derive(Default)]
pub struct Outgoing {
    pub to_server: Vec<String>,
    pub to_client: Vec<String>,
    /// The requests in `to_server`, each with its progress token.
    pub awaited: Vec<(Id, Option<Id>)>,
}

impl Session {
    pub fn new(gate: &SharedGate) -> Self {
        Self {
            gate: Rc::clone(gate),
            client: "mcp".into(),
            has_handshake: false,
            waiting: HashMap::new(),
            reserved: Reserved::default(),
            asked: HashSet::new(),
            deferred: HashMap::new(),
            finished: VecDeque::new(),
            progress: HashMap::new(),
            garbled_at: None,
            pins_generation: gate.pins.generation.get(),
        }
    }

    pub fn awaits(&self, id: &Id) -> bool {
        self.reserved.contains(id)
            || self
                .waiting
                .get(id)
                .is_some_and(|waiting| waiting.abandoned.is_none())
    }

    pub fn awaited(&self) -> Vec<Id> {
        self.waiting
            .keys()
            .filter(|id| self.awaits(id))
            .cloned()
            .collect()
    }

    /// No answer will come. Returns the one to send in its place.
    pub fn fail(&mut self, id: &Id, ending: Ending, why: &str) -> Option<String> {
        let waiting = self
            .take(id)
            .filter(|waiting| waiting.abandoned.is_none())?;
        Some(self.failure(id, &waiting, ending, why))
    }

    /// The client no longer wants the answer.
    pub fn cancel(&mut self, id: &Id) {
        self.reserved.cancel(id);
        if let Some(waiting) = self
            .waiting
            .get_mut(id)
            .filter(|waiting| waiting.abandoned.is_none())
        {
            waiting.abandoned = Some(Ending::Cancelled);
            if let Some(call) = waiting.call() {
                self.gate.end(call, Ending::Cancelled);
            }
        }
    }

    /// Ends the requests that have waited too long, of `only` these or else of all.
    pub fn tick(&mut self, only: Option<&[Id]>) -> Outgoing {
        let mut outgoing = Outgoing::default();
        let limit = self.gate.timeout;
        if !self.asked.is_empty() {
            for waiting in self.waiting.values_mut() {
                waiting.heard_at = Instant::now();
            }
        }
        let live = || {
            let unanswered = self
                .waiting
                .iter()
                .filter(|(_, waiting)| waiting.abandoned.is_none() && !waiting.is_answered);
            unanswered.filter(|(id, _)| only.is_none_or(|only| only.contains(id)))
        };
        let is_late = |waiting: &Waiting| {
            !matches!(waiting.kind, Kind::Lasting | Kind::Poll(_))
                && limit.is_some_and(|limit| waiting.heard_at.elapsed() > limit)
        };
        let mut ended: Vec<_> = live()
            .filter(|(_, waiting)| is_late(waiting))
            .map(|(id, _)| (id.clone(), Ending::TimedOut))
            .collect();
        if let Some(garbled_at) = self.garbled_at
            && garbled_at.elapsed() > AFTER_GARBAGE
            && ended.is_empty()
        {
            // Once the others are answered, it is clear whose answer it was.
            let suspects: Vec<_> = live()
                .filter(|(_, waiting)| waiting.call().is_some() && waiting.heard_at < garbled_at)
                .take(2)
                .collect();
            if let [(id, _)] = suspects[..] {
                ended.push((id.clone(), Ending::Malformed));
            }
            if suspects.len() <= 1 {
                self.garbled_at = None;
            }
        }
        for (id, ending) in ended {
            let why = match ending {
                Ending::TimedOut => format!(
                    "was silent for {} s (--timeout)",
                    limit.unwrap_or_default().as_secs()
                ),
                _ => "printed something that is no JSON-RPC message, and gave no answer".into(),
            };
            outgoing
                .to_client
                .push(self.failure(&id, &self.waiting[&id], ending, &why));
            outgoing
                .to_server
                .push(message::cancellation(&id, "sysknife gave up waiting"));
            self.waiting
                .entry(id)
                .and_modify(|waiting| waiting.abandoned = Some(ending));
        }

        self.gate.take_approval_of_pins(&self.client);
        let generation = self.gate.pins.generation.get();
        if self.has_handshake
            && only.is_none_or(<[Id]>::is_empty)
            && self.pins_generation != generation
        {
            self.pins_generation = generation;
            outgoing.to_client.push(
                json!({"jsonrpc": "2.0", "method": "notifications/tools/list_changed"}).to_string(),
            );
        }
        outgoing
    }

    /// Some servers answer the id 1 as "1".
    fn request_of(&self, answer: &Id) -> Id {
        if self.waiting.contains_key(answer) {
            answer.clone()
        } else {
            answer.in_other_type()
        }
    }

    fn is_in_use(&self, id: &Id) -> bool {
        self.waiting.contains_key(id) || self.reserved.contains(id)
    }

    /// The call that the server goes on with, or has finished, as the task of that id.
    fn call_of_task(&self, task: &str) -> Option<&Rc<Passed>> {
        let finished = self.finished.iter().find(|(id, _)| id == task);
        self.deferred.get(task).or(finished.map(|(_, call)| call))
    }

    fn take(&mut self, id: &Id) -> Option<Waiting> {
        let waiting = self.waiting.remove(id)?;
        if let Some(token) = &waiting.token {
            self.progress.remove(token);
        }
        Some(waiting)
    }

    /// `why` follows the server's name.
    fn failure(&self, id: &Id, waiting: &Waiting, ending: Ending, why: &str) -> String {
        if let Some(call) = waiting.call() {
            self.gate.end(call, ending);
        }
        let is_open = ending != Ending::Failed && matches!(waiting.kind, Kind::Tool(_));
        let effect = if is_open {
            " The call may or may not have taken effect: check before repeating it."
        } else {
            ""
        };
        let text = format!("sysknife: the server {} {why}.{effect}", self.gate.server);
        own_answer(
            id,
            waiting.error_form(),
            &text,
            json!({"verdict": "allow", "rules": [], "outcome": ending}),
        )
    }
}

/// How the proxy tells the client that a request failed.
#[derive(Clone, Copy, PartialEq)]
enum ErrorForm {
    /// A JSON-RPC error.
    Error,
    /// A tool's result with `isError`. A model is shown that, but not always an error.
    ToolResult,
    /// The same with a `resultType`, for a request that carries its own revision.
    TypedToolResult,
}

impl ErrorForm {
    fn for_tool(is_modern: bool) -> Self {
        if is_modern {
            Self::TypedToolResult
        } else {
            Self::ToolResult
        }
    }
}

impl Waiting {
    fn error_form(&self) -> ErrorForm {
        match self.kind {
            Kind::Tool(_) => ErrorForm::for_tool(self.is_modern),
            _ => ErrorForm::Error,
        }
    }
    fn call(&self) -> Option<&Rc<Passed>> {
        match &self.kind {
            Kind::Tool(call) | Kind::Fetch(call) => Some(call),
            _ => None,
        }
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        let unanswered = self
            .waiting
            .values()
            .filter(|waiting| waiting.abandoned.is_none())
            .filter_map(Waiting::call);
        for call in unanswered.chain(self.deferred.values()) {
            self.gate.end(call, Ending::Unknown);
        }
    }
}

/// The proxy's own answer to a request that was stopped, or that the server failed.
fn own_answer(id: &Id, form: ErrorForm, text: &str, details: Value) -> String {
    if form == ErrorForm::Error {
        return message::error(Some(id), PROXY_ERROR, text, Some(details));
    }
    let mut result = json!({"content": [{"type": "text", "text": text}], "isError": true, "_meta": {"sysknife": details}});
    if form == ErrorForm::TypedToolResult {
        result["resultType"] = "complete".into();
    }
    message::result(id, &result)
}

/// Messages that came in one frame, as one frame.
fn framed(is_batch: bool, mut messages: Vec<String>) -> Option<String> {
    if is_batch && !messages.is_empty() {
        Some(format!("[{}]", messages.join(",")))
    } else {
        messages.pop()
    }
}
