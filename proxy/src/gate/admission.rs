//! A request on its way through the guard's pipeline, to which the proxy adds the task, its quotas and repeated calls.

use std::rc::Rc;

use serde_json::Value;
use sha2::{Digest, Sha256};
use sysknife_base::text::clipped;
use sysknife_guard::flow::Impact;
use sysknife_guard::shape::Uses;
use sysknife_guard::{Channel, Checked, Origin, RowDetails, Scheduling, Standing, ToolCall};
use sysknife_protocol::Transaction;
use sysknife_shell::Effect;

use super::translation::Translated;
use super::{Answer, Gate, OrRejected, Passed, ProxyChannel, unreadable};
use crate::task::Grant;
use crate::task::listing::Listing;
use crate::task::scope::Scoped;

const MAX_JOURNALLED_PATHS: usize = 1000;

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

/// What a call uses up by passing.
#[derive(Clone, Copy)]
enum Price<'a> {
    /// The grant is None for a resource or a prompt.
    Quota(Option<&'a Grant>),
    /// The server's request for input that has this key.
    Continuation([u8; 32]),
    /// It only fetches a result that was withheld.
    Nothing,
}

/// The channel of one call, while the guard decides on it.
struct Admission<'a> {
    channel: ProxyChannel<'a>,
    subject: Option<&'a str>,
    /// Under this key the server would have asked for the input that the call brings.
    continuation_key: Option<[u8; 32]>,
    /// What the task makes of its tool and paths.
    scope: Checked,
    uses: Uses,
    touched: Vec<String>,
    price: Price<'a>,
    /// The withheld result that it fetches.
    answer: Option<Rc<Answer>>,
}

impl Channel for Admission<'_> {
    fn origin(&self) -> Origin {
        self.channel.origin()
    }

    fn scheduling(&self) -> Scheduling {
        self.channel.scheduling()
    }

    fn announce(&self, hold: &Transaction) {
        self.channel.announce(hold);
    }

    fn definition(&self, tool: &str) -> &Value {
        self.channel.definition(tool)
    }

    fn check_scope(&mut self, _call: &ToolCall) -> Checked {
        if let Some(key) = self.continuation_key
            && self.channel.gate.continuations.borrow().contains(&key)
        {
            self.price = Price::Continuation(key);
        }
        self.scope.clone()
    }

    fn check_effects(&mut self, call: &ToolCall, effects: &[Effect]) -> Checked {
        let gate = self.channel.gate;
        if let Some(task) = &gate.task
            && let Some(grant) = gate.grant(&call.tool, self.subject)
        {
            task.check_effects(grant, &self.uses, effects)?;
        }
        // An earlier call has paid for a result that is withheld.
        if gate.has_withheld(call) {
            return Ok(());
        }
        self.check_quota(call)
    }

    fn standing(&mut self, call: &ToolCall, impact: Impact) -> Checked<Standing> {
        let gate = self.channel.gate;
        let is_retry = gate.has_withheld(call);
        self.answer = gate.withheld_answer(call, impact);
        match (self.price, &self.answer) {
            (Price::Continuation(_), None) => Ok(Standing::Continued),
            (Price::Continuation(_), Some(_)) => Ok(Standing::Replayed),
            (_, Some(_)) => {
                self.price = Price::Nothing;
                Ok(Standing::Replayed)
            }
            (_, None) => {
                // A retry was let by as paid for, but its result is gone.
                if is_retry {
                    self.check_quota(call)?;
                }
                Ok(Standing::New)
            }
        }
    }

    fn check_quota(&self, call: &ToolCall) -> Checked {
        self.channel.gate.can_pay(&call.tool, self.price)
    }

    fn describe(&mut self, call: &ToolCall, details: &mut RowDetails) {
        details.subject = self.subject.map(without_credentials);
        details.continues = !matches!(self.price, Price::Quota(_));
        let touched = std::mem::take(&mut self.touched);
        let judged = std::mem::take(&mut details.paths);
        details.paths = journalled_paths(call, touched, judged);
    }

    fn pay(&mut self) {
        self.channel.gate.pay(self.price);
    }
}

impl Gate {
    /// Also returns how the task has rewritten the call's paths.
    pub async fn admit(&self, request: Request<'_>) -> OrRejected<(Passed, Scoped)> {
        let Request {
            client,
            name,
            subject,
            state,
            ..
        } = request;
        if subject.is_none() && self.pins.is_withheld(name) {
            self.review_pins(client, name).await?;
        }
        let digest = request.digest();
        let continuation_key = Option::zip(digest.clone(), state)
            .map(|(digest, state)| digest.chain_update(state).finalize().into());
        let Translated {
            guard,
            call,
            uses,
            scoped,
            touched,
        } = self.translate(request);
        let (mut scoped, scope) = match scoped {
            Ok(scoped) => (scoped, Ok(())),
            Err(objection) => (Scoped::default(), Err(objection)),
        };
        let mut admission = Admission {
            channel: self.channel(client),
            subject,
            continuation_key,
            scope,
            uses,
            touched,
            price: Price::Quota(self.grant(name, subject)),
            answer: None,
        };
        let admitted = guard.admit(call, &mut admission).await;
        let admitted = admitted.map_err(|stopped| self.rejection(client, name, stopped))?;

        if admission.answer.is_some() {
            self.forget_withheld(admitted.call());
        }
        if guard.policy.content.models.is_on() {
            self.has_models.set(true);
        }
        let mut listing = scoped.listing.take();
        if self.task.is_some() && name == "list_allowed_directories" {
            listing.get_or_insert_with(Listing::default);
        }
        let passed = Passed {
            admitted,
            guard,
            digest,
            listing,
            answer: admission.answer,
        };
        Ok((passed, scoped))
    }

    fn grant(&self, name: &str, subject: Option<&str>) -> Option<&Grant> {
        if subject.is_some() {
            return None;
        }
        self.task.as_ref()?.grant(name).ok()
    }

    fn can_pay(&self, name: &str, price: Price) -> Checked {
        match (price, &self.task) {
            (Price::Quota(grant), Some(task)) => task.has_quota(name, grant),
            (Price::Continuation(key), _) if !self.continuations.borrow().contains(&key) => {
                Err(unreadable(
                    name,
                    "another call has already given the input that the server asked for",
                ))
            }
            _ => Ok(()),
        }
    }

    fn pay(&self, price: Price) {
        match (price, &self.task) {
            (Price::Quota(grant), Some(task)) => task.spend(grant),
            (Price::Continuation(key), _) => {
                let mut continuations = self.continuations.borrow_mut();
                if let Some(at) = continuations.iter().position(|other| *other == key) {
                    continuations.remove(at);
                }
            }
            _ => {}
        }
    }
}

impl Request<'_> {
    /// Of the tool and its arguments, if the server may ask for the call to be repeated.
    fn digest(&self) -> Option<Sha256> {
        self.state?;
        let mut sorted = self.arguments.clone();
        sorted.sort_all_objects();
        Some(Sha256::new_with_prefix(
            serde_json::json!([self.name, self.subject, sorted]).to_string(),
        ))
    }
}

/// `touched` are the paths in the arguments, and `judged` those that scoring found.
fn journalled_paths(call: &ToolCall, mut touched: Vec<String>, judged: Vec<String>) -> Vec<String> {
    if call.command.is_some() {
        if touched.is_empty() {
            return judged;
        }
        touched.extend(judged);
    }
    // What has several lines is a file's content under a misleading name.
    let shown = |path: &String| {
        if path.contains('\n') {
            "…".into()
        } else {
            clipped(path, 500)
        }
    };
    let mut kept: Vec<_> = touched
        .iter()
        .take(MAX_JOURNALLED_PATHS)
        .map(shown)
        .collect();
    if touched.len() > MAX_JOURNALLED_PATHS {
        kept.push("…".into());
    }
    kept.dedup();
    kept
}

/// A `*` stands for the query, as it would in a task.
fn without_credentials(uri: &str) -> String {
    let (uri, rest) = uri
        .split_once(['?', '#'])
        .map_or((uri, ""), |(before, _)| (before, "*"));
    let uri = match uri.split_once("://") {
        _ if uri.starts_with("data:") => "data:*".into(),
        Some((scheme, after)) => {
            let host = after
                .split('/')
                .next()
                .unwrap_or_default()
                .rfind('@')
                .map_or(0, |at| at + 1);
            format!("{scheme}://{}", &after[host..])
        }
        None => uri.into(),
    };
    clipped(&uri, 500) + rest
}
