//! What all of a proxy's connections share: policy, task, pins and journal. Every call is decided here.
//!
//! Whatever may wait is `async`, and nothing is borrowed across an `await`, so other calls can be decided meanwhile.

mod admission;
mod content;
mod folders;
mod judging;
mod lists;
mod pins;
mod rows;

use std::cell::{Cell, RefCell};
use std::fs::File;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use hyper::HeaderMap;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use sysknife_base::text::clipped;
use sysknife_base::{Refusal, Result};
use sysknife_guard::content::{Direction, Source};
use sysknife_guard::flow::CallTraits;
use sysknife_guard::journal::{Disposition, Ending, Entry, Event, Journal};
use sysknife_guard::{Decision, Door, Folders, Guard, Judgement, ToolCall, Verdict, relays};
use sysknife_protocol::{Transaction, TxnId};

pub use self::admission::Request;
pub use self::content::Answer;
use self::content::Withheld;
use self::folders::Places;
pub use self::lists::List;
use self::pins::Pins;
use self::rows::Rows;
use crate::Options;
use crate::task::Task;
use crate::task::listing::Listing;
use crate::wire::message::Message;
use crate::wire::{headers, json};

const MAX_CONTINUATIONS: usize = 1024;

pub struct Gate {
    pub server: String,
    pub task: Option<Task>,
    pub timeout: Option<Duration>,
    pub places: RefCell<Places>,
    pub pins: Pins,
    pub rows: Rows,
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

/// A call that is journalled, and may go on.
pub struct Passed {
    seq: u64,
    started: Instant,
    /// Of the tool and its arguments, if the server may ask for the call to be repeated.
    digest: Option<Sha256>,
    pub listing: Option<Listing>,
    guard: Rc<Guard>,
    context: Arc<CallContext>,
    scan_time: Cell<Duration>,
    /// The arguments to send instead, as JSON.
    pub masked: Option<String>,
    /// The server has answered this call before, and is not asked again.
    pub answer: Option<Rc<Answer>>,
}

/// What the guard needs to know of a call, in a form that can be handed to another thread.
struct CallContext {
    call: ToolCall,
    nature: CallTraits,
    client: String,
    socket: Arc<Path>,
}

pub struct Stopped {
    pub verdict: Verdict,
    pub rules: Vec<String>,
    pub txn: Option<TxnId>,
    pub message: String,
}

pub type Admitted<T> = Result<T, Box<Stopped>>;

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
            rows: Rows::new(&folders),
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
    pub fn refuse(&self, client: &str, name: &str, judgement: &Judgement) -> Box<Stopped> {
        let guard = self.start();
        let context = self.context(client, self.bare_call(name), CallTraits::default());
        let decision = guard.enforce(&context.call, judgement, &context.door());
        self.rows.record_soon(Event::Call(
            self.entry(&guard, &context, judgement, &decision),
        ));
        require_passed(decision, judgement).expect_err("a refusal does not pass")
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
        let milliseconds = call.started.elapsed().as_millis() as u64;
        let scan_time = call.scan_time.get();
        let scan_microseconds = (!scan_time.is_zero()).then_some(scan_time.as_micros() as u64);
        self.rows.record_soon(Event::CallEnded {
            call: call.seq,
            outcome,
            milliseconds,
            scan_microseconds,
        });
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

    fn context(&self, client: &str, call: ToolCall, nature: CallTraits) -> Arc<CallContext> {
        Arc::new(CallContext {
            call,
            nature,
            client: client.into(),
            socket: Arc::clone(&self.socket),
        })
    }

    /// Holds the call, or spends its approval. Both wait for the journal, and a strong hold for the daemon too.
    async fn enforce(
        &self,
        guard: &Guard,
        context: &Arc<CallContext>,
        judgement: &Judgement,
    ) -> Decision {
        if !judgement.verdict.needs_a_person() {
            return guard.enforce(&context.call, judgement, &context.door());
        }
        let context = Arc::clone(context);
        let judgement = judgement.clone();
        let enforce =
            move |guard: &Guard| guard.enforce(&context.call, &judgement, &context.door());
        let decision = guard.on_another_thread(enforce).await;
        if let Some(hold) = &decision.news {
            (self.announce)(hold);
        }
        decision
    }

    fn entry(
        &self,
        guard: &Guard,
        context: &CallContext,
        judgement: &Judgement,
        decision: &Decision,
    ) -> Entry {
        Entry {
            run: Some(self.run.clone()),
            ..guard.entry(&context.call, judgement, &context.door(), decision)
        }
    }
}

impl CallContext {
    fn door(&self) -> Door<'_> {
        Door::new(&self.client, &self.socket)
    }

    fn result_source(&self) -> Source<'_> {
        Source {
            call: &self.call,
            nature: &self.nature,
            direction: Direction::Result,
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

fn passes(decision: &Decision) -> bool {
    matches!(
        decision.outcome,
        Disposition::Passed | Disposition::Released | Disposition::Warned
    )
}

fn require_passed(decision: Decision, judgement: &Judgement) -> Admitted<()> {
    if passes(&decision) {
        return Ok(());
    }
    let verdict = if decision.outcome == Disposition::Denied {
        Verdict::Block
    } else {
        judgement.verdict
    };
    Err(Box::new(Stopped {
        verdict,
        rules: judgement.rules(),
        txn: decision.txn,
        message: decision.message,
    }))
}

fn unjournalled(Refusal { error, hint, .. }: Refusal) -> Box<Stopped> {
    let message =
        format!("sysknife cannot journal this call, so nothing ran: {error}\nhint: {hint}");
    Box::new(Stopped {
        verdict: Verdict::Block,
        rules: vec!["guard.journal".into()],
        txn: None,
        message,
    })
}
