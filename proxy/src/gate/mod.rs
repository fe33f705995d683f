//! The guard's channel for the proxy, with what all of its connections share: policy, task, pins and journal.
//!
//! Whatever may wait is `async`, and nothing is borrowed across an `await`, so other calls can be decided meanwhile.

mod admission;
mod content;
mod folders;
mod lists;
mod pins;
mod translation;

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use hyper::HeaderMap;
use serde_json::Value;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use sysknife_base::text::clipped;
use sysknife_base::{Refusal, Result};
pub use sysknife_guard::Rejection;
use sysknife_guard::journal::{Disposition, Ending, Journal};
use sysknife_guard::{
    Admitted, Channel, Folders, Guard, JournalQueue, Judgement, Origin, Scheduling, Stopped,
    ToolCall, Verdict, relays,
};
use sysknife_protocol::Transaction;

pub use self::admission::Request;
pub use self::content::Answer;
use self::content::Withheld;
use self::folders::Places;
pub use self::lists::List;
use self::pins::{PinFile, Pins};
use crate::task::Task;
use crate::task::listing::Listing;
use crate::wire::message::Message;
use crate::wire::{headers, json};
use crate::{Options, tell};

const MAX_CONTINUATIONS: usize = 1024;

pub struct Gate {
    pub server: String,
    pub task: Option<Task>,
    pub timeout: Option<Duration>,
    pub places: RefCell<Places>,
    pub pins: Pins,
    pub journal: Arc<JournalQueue>,
    /// The policy of some folder that has been worked in names a model.
    pub has_models: Cell<bool>,
    folders: Folders,
    socket: Arc<Path>,
    run: String,
    announce: fn(&Transaction),
    /// The calls whose server has asked for input. Repeating one with it is the same call.
    continuations: RefCell<Vec<[u8; 32]>>,
    withheld: RefCell<Vec<Withheld>>,
    _announcement: Option<File>,
}

/// A call that the guard has admitted, with what the proxy needs for its answer.
pub struct Passed {
    pub admitted: Admitted,
    /// The guard of the folder that it works in.
    guard: Rc<Guard>,
    /// Of the tool and its arguments, if the server may ask for the call to be repeated.
    digest: Option<Sha256>,
    pub listing: Option<Listing>,
    /// The server has answered this call before, and is not asked again.
    pub answer: Option<Rc<Answer>>,
}

pub type OrRejected<T> = Result<T, Box<Rejection>>;

/// One client's message, as the guard sees it. A call adds its task and its price to this, in `admission.rs`.
struct ProxyChannel<'a> {
    gate: &'a Gate,
    client: &'a str,
    pins: Arc<PinFile>,
}

impl Channel for ProxyChannel<'_> {
    fn origin(&self) -> Origin {
        Origin {
            run: Some(self.gate.run.clone()),
            ..Origin::new(self.client, Arc::clone(&self.gate.socket))
        }
    }

    fn scheduling(&self) -> Scheduling {
        Scheduling::Queued(Arc::clone(&self.gate.journal))
    }

    fn announce(&self, hold: &Transaction) {
        (self.gate.announce)(hold);
    }

    fn definition(&self, tool: &str) -> &Value {
        self.pins.definition(tool)
    }
}

impl Gate {
    pub fn open(options: &Options) -> Result<Self> {
        let folders = options.folders.clone();
        let task = options
            .task
            .as_ref()
            .map(|file| Task::load(file, &folders.home))
            .transpose()?;
        let (server, identity) = options.server.names(options.name.as_deref());
        // A journal that cannot be written would refuse every call, so it is better to say so now.
        drop(Journal::open(&folders)?);
        let places = Places::new(&folders, &options.server, task.as_ref())?;
        Ok(Self {
            has_models: places.start().policy.content.models.is_on().into(),
            places: places.into(),
            pins: Pins::load(&folders, &server, &identity)?,
            journal: JournalQueue::new(&folders, tell).into(),
            timeout: options.timeout,
            socket: options.socket.as_path().into(),
            run: crate::random_hex(4),
            announce: options.announce,
            continuations: RefCell::default(),
            withheld: RefCell::default(),
            _announcement: relays::announce(&folders, &server),
            server,
            task,
            folders,
        })
    }

    /// For a message that is refused before it can be judged. The refusal does not wait for its row.
    pub fn refuse(&self, client: &str, name: &str, judgement: &Judgement) -> Box<Rejection> {
        let origin = self.channel(client).origin();
        self.start()
            .reject(&self.bare_call(name), judgement, &origin, &self.journal)
    }

    /// Sets the headers that repeat a call's arguments.
    pub fn mirror_arguments(&self, call: &Message, into: &mut HeaderMap) {
        let written = call.param(&["arguments"]).filter(|_| call.is("tools/call"));
        let arguments = written.and_then(|written| json::strict(written.get()).ok());
        if let Some((name, arguments)) = headers::name_of(call).zip(arguments) {
            headers::mirror_arguments(
                &self.pins.current().definition(&name)["inputSchema"],
                &arguments,
                into,
            );
        }
    }

    pub fn end(&self, call: &Passed, outcome: Ending) {
        call.admitted.end(outcome, &self.journal);
    }

    /// The server wants `call` repeated with more input, and with `state`.
    pub fn await_input(&self, call: &Passed, state: Option<&RawValue>) {
        let Some(digest) = call.digest.clone() else {
            return;
        };
        let state = state.and_then(json::text).unwrap_or_default();
        let mut continuations = self.continuations.borrow_mut();
        if continuations.len() == MAX_CONTINUATIONS {
            continuations.remove(0);
        }
        continuations.push(digest.chain_update(state).finalize().into());
    }

    /// The guard of the folder that the proxy starts in.
    fn start(&self) -> Rc<Guard> {
        self.places.borrow().start()
    }

    /// A call of which only the name is known.
    fn bare_call(&self, name: &str) -> ToolCall {
        ToolCall {
            tool: name.into(),
            server: Some(self.server.clone()),
            ..ToolCall::default()
        }
    }

    fn channel<'a>(&'a self, client: &'a str) -> ProxyChannel<'a> {
        ProxyChannel {
            gate: self,
            client,
            pins: self.pins.current(),
        }
    }

    /// What the client is told of a call that the guard has stopped.
    fn rejection(&self, client: &str, name: &str, stopped: Stopped) -> Box<Rejection> {
        match stopped {
            Stopped::Rejected(rejection) => rejection,
            Stopped::FlowHistory(Refusal { error, hint, .. }) => {
                let judgement =
                    Judgement::by_rule(Verdict::Block, "guard.trail", name, &error, &hint);
                self.refuse(client, name, &judgement)
            }
            Stopped::Journal(cause) => {
                unrecorded("sysknife cannot journal this call, so nothing ran", cause)
            }
        }
    }
}

pub fn unreadable(words: &str, why: &str) -> Box<Judgement> {
    let why = format!("it cannot be judged: {}", clipped(why, 400));
    Box::new(Judgement::by_rule(
        Verdict::Block,
        "proxy.unreadable",
        words,
        &why,
        "correct that, and send it again",
    ))
}

fn unrecorded(consequence: &str, Refusal { error, hint, .. }: Refusal) -> Box<Rejection> {
    Box::new(Rejection {
        disposition: Disposition::Denied,
        verdict: Verdict::Block,
        rules: vec!["guard.journal".into()],
        txn: None,
        message: format!("{consequence}: {error}\nhint: {hint}"),
    })
}
