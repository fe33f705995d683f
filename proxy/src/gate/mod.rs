//! What all of a proxy's connections share: policy, task, pins and journal. Every call is decided here.

mod content;
mod folders;
mod judging;
mod lists;
mod pins;

use std::fs::File;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use hyper::HeaderMap;
use serde_json::Value;
use serde_json::value::RawValue;
use sha2::{Digest, Sha256};
use sysknife_catalogue::text::clipped;
use sysknife_catalogue::{Refusal, Result};
use sysknife_guard::content::{Direction, Source};
use sysknife_guard::flow::Nature;
use sysknife_guard::journal::{Ending, Entry, Event, Journal, Outcome, Recorder};
use sysknife_guard::{Call, Door, Folders, Guard, Judgement, Verdict, relays};
use sysknife_protocol::{Transaction, TxnId};

pub use self::content::Answer;
use self::content::Withheld;
use self::folders::Places;
use self::judging::Judged;
pub use self::lists::List;
use self::pins::Pins;
use crate::task::Task;
use crate::task::listing::Listing;
use crate::task::scope::Scoped;
use crate::wire::message::Message;
use crate::wire::{headers, json};
use crate::{Options, tell};

const MOST_JOURNALLED_PATHS: usize = 1000;
const MOST_CONTINUATIONS: usize = 1024;

pub struct Gate {
    pub server: String,
    pub task: Option<Task>,
    pub timeout: Option<Duration>,
    pub places: Places,
    pub pins: Pins,
    /// The policy of some folder that has been worked in names a model.
    pub has_models: bool,
    folders: Folders,
    socket: PathBuf,
    run: String,
    recorder: Recorder,
    announce: fn(&Transaction),
    /// The calls whose server has asked for input. Repeating one with it is the same call.
    continuations: Vec<[u8; 32]>,
    withheld: Vec<Withheld>,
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
    call: Call,
    nature: Nature,
    scan_time: Duration,
    /// The arguments to send instead, as JSON.
    pub masked: Option<String>,
    /// The server has answered this call before, and is not asked again.
    pub answer: Option<Answer>,
}

pub struct Stopped {
    pub verdict: Verdict,
    pub rules: Vec<String>,
    pub txn: Option<TxnId>,
    pub message: String,
}

pub type Admitted<T> = Result<T, Box<Stopped>>;

pub struct Request<'a> {
    pub client: &'a str,
    /// A tool, or the method that fetches `subject`.
    pub name: &'a str,
    pub subject: Option<&'a str>,
    pub arguments: Value,
    /// The arguments as they came, if they may be changed.
    pub written: Option<&'a str>,
    /// Some, with the `requestState` or nothing, in the lifecycle that repeats calls.
    pub state: Option<&'a str>,
}

impl Gate {
    pub fn open(options: &Options) -> Result<Self> {
        let folders = options.folders.clone();
        let task = options.task.as_ref().map(|it| Task::load(it, &folders.home)).transpose()?;
        let (server, identity) = options.server.names(options.name.as_deref());
        // A journal that cannot be written would refuse every call, so it is better to say so now.
        drop(Journal::open(&folders)?);
        let places = Places::new(&folders, &options.server, task.as_ref())?;
        Ok(Self {
            has_models: places.start().policy.content.models.is_on(),
            places,
            pins: Pins::load(&folders, &server, &identity)?,
            timeout: options.timeout,
            socket: options.socket.clone(),
            run: crate::random_hex(4),
            recorder: Recorder::default(),
            announce: options.announce,
            continuations: Vec::new(),
            withheld: Vec::new(),
            _announcement: relays::announce(&folders, &server),
            server,
            task,
            folders,
        })
    }

    pub fn admit(&mut self, request: Request) -> Admitted<(Passed, Scoped)> {
        let digest = request.state.map(|_| {
            let mut sorted = request.arguments.clone();
            sorted.sort_all_objects();
            Sha256::new_with_prefix(serde_json::json!([request.name, request.subject, sorted]).to_string())
        });
        let key = digest.clone().zip(request.state).map(|(digest, state)| digest.chain_update(state).finalize().into());
        let continued = self.continuations.iter().position(|it| Some(*it) == key);
        let (client, name, subject) = (request.client, request.name, request.subject);
        let (written, is_retry) = (request.written, self.has_withheld(name, &request.arguments));

        if subject.is_none() && self.pins.is_withheld(name) {
            self.review_pins(client, name)?;
        }
        let Judged { guard, call, mut judgement, mut scoped, touched } =
            self.judge(request, continued.is_some() || is_retry);
        let (definition, door) = (self.pins.definition(name), Door::new(client, &self.socket));
        let written = written.filter(|_| scoped.rewritten.is_empty());
        let nature = Nature::of(&call, &judgement, definition);
        let masked = match judgement.objections().iter().any(|it| it.rule.starts_with("task.")) {
            true => Ok(None),
            false => guard.screen(&call, &nature, definition, written, &door, &mut judgement),
        };
        let masked = masked.map_err(|it| self.refuse(client, name, &unusable(name, &it)))?;
        let answer = self.take_withheld(&call, &nature);
        if is_retry && answer.is_none() && continued.is_none() {
            let spent = self
                .task
                .as_ref()
                .and_then(|it| it.has_quota(name, it.grant(name).ok().filter(|_| subject.is_none())).err());
            spent.into_iter().for_each(|it| judgement = *it);
        }
        if continued.is_some() && judgement.verdict.needs_a_person() || answer.is_some() {
            judgement.verdict = Verdict::Allow;
        }
        let is_paid = continued.is_some() || answer.is_some();
        let seq = self.decide(&guard, &call, &judgement, client, |entry| {
            (entry.subject, entry.continues) = (subject.map(without_credentials), is_paid);
            if call.command.is_none() || !touched.is_empty() {
                let from_command = std::mem::take(&mut entry.paths).into_iter().filter(|_| call.command.is_some());
                entry.paths = journalled(touched.into_iter().chain(from_command));
            }
        })?;
        match (continued, &self.task) {
            (Some(at), _) => drop(self.continuations.remove(at)),
            (None, Some(task)) if !is_paid => task.spend(task.grant(name).ok().filter(|_| subject.is_none())),
            (None, _) => {}
        }
        let source = Source { call: &call, nature: &nature, direction: Direction::Result };
        let noted = guard.note_call(&source, &Door::new(client, &self.socket));
        noted.map_err(|it| self.refuse(client, name, &unusable(name, &it)))?;
        self.has_models |= guard.policy.content.models.is_on();
        let own_folders = (self.task.is_some() && name == "list_allowed_directories").then(Listing::default);
        let (started, listing, scan_time) = (Instant::now(), scoped.listing.take().or(own_folders), Duration::ZERO);
        Ok((Passed { seq, started, digest, listing, guard, call, nature, scan_time, masked, answer }, scoped))
    }

    /// For a message that is refused before it can be judged.
    pub fn refuse(&mut self, client: &str, name: &str, judgement: &Judgement) -> Box<Stopped> {
        let call = Call { tool: name.into(), server: Some(self.server.clone()), ..Call::default() };
        self.decide(&self.places.start(), &call, judgement, client, |_| {}).expect_err("a refusal does not pass")
    }

    /// Returns the `seq` of the call's row.
    fn decide(
        &mut self,
        guard: &Guard,
        call: &Call,
        judgement: &Judgement,
        client: &str,
        complete: impl FnOnce(&mut Entry),
    ) -> Admitted<u64> {
        let door = Door::new(client, &self.socket);
        let decision = guard.enforce(call, judgement, &door);
        let mut entry = guard.entry(call, judgement, &door, &decision);
        entry.run = Some(self.run.clone());
        complete(&mut entry);
        decision.news.iter().for_each(|it| (self.announce)(it));
        let seq = self.recorder.record(&self.folders, &Event::Call(entry)).map_err(|refusal| {
            let message =
                format!("sysknife cannot journal this call, so nothing ran: {}\nhint: {}", refusal.error, refusal.hint);
            Stopped { verdict: Verdict::Block, rules: vec!["guard.journal".into()], txn: None, message }
        })?;
        let verdict = match decision.outcome {
            Outcome::Passed | Outcome::Released | Outcome::Warned => return Ok(seq),
            Outcome::Held | Outcome::Asked => judgement.verdict,
            Outcome::Denied => Verdict::Block,
        };
        Err(Box::new(Stopped { verdict, rules: judgement.rules(), txn: decision.txn, message: decision.message }))
    }

    /// Sets the headers that repeat a call's arguments.
    pub fn mirror_arguments(&self, call: &Message, into: &mut HeaderMap) {
        let arguments =
            call.param(&["arguments"]).filter(|_| call.is("tools/call")).and_then(|it| json::strict(it.get()).ok());
        if let Some((name, arguments)) = headers::name_of(call).zip(arguments) {
            headers::mirror_arguments(&self.pins.definition(&name)["inputSchema"], &arguments, into);
        }
    }

    pub fn end(&mut self, call: &Passed, outcome: Ending) {
        let milliseconds = call.started.elapsed().as_millis() as u64;
        let scan_microseconds = (!call.scan_time.is_zero()).then_some(call.scan_time.as_micros() as u64);
        let ended = Event::CallEnded { call: call.seq, outcome, milliseconds, scan_microseconds };
        if let Err(refusal) = self.recorder.record(&self.folders, &ended) {
            tell(&refusal.error);
        }
    }

    /// The server wants `call` repeated with more input, and with `state`.
    pub fn await_input(&mut self, call: &Passed, state: Option<&RawValue>) {
        let state = state.and_then(json::text).unwrap_or_default();
        self.continuations.extend(call.digest.clone().map(|it| <[u8; 32]>::from(it.chain_update(state).finalize())));
        self.continuations.drain(..self.continuations.len().saturating_sub(MOST_CONTINUATIONS));
    }
}

pub fn unreadable(words: &str, why: &str) -> Box<Judgement> {
    let why = format!("it cannot be judged: {}", clipped(why, 400));
    Box::new(Judgement::by_rule(Verdict::Block, "proxy.unreadable", words, &why, "correct that, and send it again"))
}

fn unusable(name: &str, Refusal { error, hint, .. }: &Refusal) -> Judgement {
    Judgement::by_rule(Verdict::Block, "guard.trail", name, error, hint)
}

fn journalled(paths: impl Iterator<Item = String>) -> Vec<String> {
    // What has several lines is a file's content under a misleading name.
    let mut paths = paths.map(|it| if it.contains('\n') { "…".into() } else { clipped(&it, 500) });
    let mut kept: Vec<_> = paths.by_ref().take(MOST_JOURNALLED_PATHS).collect();
    kept.extend(paths.next().map(|_| "…".into()));
    kept.dedup();
    kept
}

/// A `*` stands for the query, as it would in a task.
fn without_credentials(uri: &str) -> String {
    let (uri, rest) = uri.split_once(['?', '#']).map_or((uri, ""), |(before, _)| (before, "*"));
    let uri = match uri.split_once("://") {
        _ if uri.starts_with("data:") => "data:*".into(),
        Some((scheme, after)) => {
            let host = after.split('/').next().unwrap_or_default().rfind('@').map_or(0, |it| it + 1);
            format!("{scheme}://{}", &after[host..])
        }
        None => uri.into(),
    };
    clipped(&uri, 500) + rest
}
