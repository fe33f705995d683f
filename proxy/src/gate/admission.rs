//! From a request to its place in the journal. Calls are admitted in turn, but one that has to wait lets others go ahead.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use serde_json::Value;
use sha2::{Digest, Sha256};
use sysknife_base::text::clipped;
use sysknife_base::{Refusal, Result};
use sysknife_guard::flow::CallTraits;
use sysknife_guard::journal::Event;
use sysknife_guard::{Decision, Guard, Judgement, Verdict};

use super::judging::Judged;
use super::{
    Admitted, Answer, CallContext, Gate, Passed, passes, require_passed, unjournalled, unreadable,
};
use crate::task::listing::Listing;
use crate::task::scope::Scoped;
use crate::task::{Checked, Grant};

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

/// A call on which the guard has decided. It has no row yet, and has paid nothing.
struct Decided<'a> {
    guard: Rc<Guard>,
    context: Arc<CallContext>,
    judgement: Judgement,
    decision: Decision,
    price: Price<'a>,
    scoped: Scoped,
    touched: Vec<String>,
    masked: Option<String>,
    answer: Option<Rc<Answer>>,
}

impl Gate {
    pub async fn admit(&self, request: Request<'_>) -> Admitted<(Passed, Scoped)> {
        let Request {
            client,
            name,
            subject,
            ..
        } = request;
        if subject.is_none() && self.pins.is_withheld(name) {
            self.review_pins(client, name).await?;
        }
        let digest = request.digest();
        let turn = self.rows.turn().await;
        let (decided, turn) = turn.during(self.decide(request, digest.as_ref())).await?;
        let Decided {
            guard,
            context,
            mut judgement,
            mut decision,
            price,
            mut scoped,
            touched,
            masked,
            answer,
        } = decided;

        // Others may have passed while this call waited. From here to the payment none can, so quotas are exact.
        if passes(&decision)
            && let Err(refusal) = self.can_pay(name, price)
        {
            judgement = *refusal;
            decision = self.enforce(&guard, &context, &judgement).await;
        }
        let mut entry = self.entry(&guard, &context, &judgement, &decision);
        entry.subject = subject.map(without_credentials);
        entry.continues = !matches!(price, Price::Quota(_));
        entry.paths = journalled_paths(&context, touched, entry.paths);
        let seq = turn
            .record(Event::Call(entry))
            .await
            .map_err(unjournalled)?;
        require_passed(decision, &judgement)?;
        self.pay(price);
        drop(turn);

        if answer.is_some() {
            self.forget_withheld(&context.call);
        }
        self.has_models
            .update(|has_models| has_models || guard.policy.content.models.is_on());
        let own_folders =
            (self.task.is_some() && name == "list_allowed_directories").then(Listing::default);
        let listing = scoped.listing.take().or(own_folders);
        let scan_time = Cell::new(Duration::ZERO);
        let passed = Passed {
            seq,
            started: Instant::now(),
            digest,
            listing,
            guard,
            context,
            scan_time,
            masked,
            answer,
        };
        Ok((passed, scoped))
    }

    /// Task, score, content and hold, in that order. The last two may wait.
    async fn decide(&self, request: Request<'_>, digest: Option<&Sha256>) -> Admitted<Decided<'_>> {
        let Request {
            client,
            name,
            subject,
            written,
            ..
        } = request;
        let continuation = self.continuation(digest, request.state);
        let is_retry = self.has_withheld(name, &request.arguments);
        let Judged {
            guard,
            call,
            judgement,
            scoped,
            touched,
        } = self.judge(request, continuation.is_some() || is_retry);
        let nature = CallTraits::of(&call, &judgement, self.pins.current().definition(name));
        let context = self.context(client, call, nature);

        let trail_failed = |refusal| self.refuse(client, name, &unusable_trail(name, &refusal));
        let written = written.filter(|_| scoped.rewritten.is_empty());
        let (mut judgement, masked) = self
            .screen(&guard, &context, written, judgement)
            .await
            .map_err(trail_failed)?;
        let answer = self.withheld_answer(&context);
        let price = match (continuation, &answer) {
            (Some(key), _) => Price::Continuation(key),
            (None, Some(_)) => Price::Nothing,
            (None, None) => Price::Quota(self.grant(name, subject)),
        };
        // A retry was judged as paid for, and its result may be gone.
        if is_retry && let Err(refusal) = self.can_pay(name, price) {
            judgement = *refusal;
        }
        if continuation.is_some() && judgement.verdict.needs_a_person() || answer.is_some() {
            judgement.verdict = Verdict::Allow;
        }
        let decision = self.enforce(&guard, &context, &judgement).await;
        if passes(&decision) {
            note_call(&guard, &context).await.map_err(trail_failed)?;
        }
        Ok(Decided {
            guard,
            context,
            judgement,
            decision,
            price,
            scoped,
            touched,
            masked,
            answer,
        })
    }

    /// The key of the server's request for input that this call answers, if it answers one.
    fn continuation(&self, digest: Option<&Sha256>, state: Option<&str>) -> Option<[u8; 32]> {
        let key = digest?.clone().chain_update(state?).finalize().into();
        self.continuations.borrow().contains(&key).then_some(key)
    }

    /// Adds what follows from the call's content and the calls before it. Also returns the arguments to send instead.
    async fn screen(
        &self,
        guard: &Guard,
        context: &Arc<CallContext>,
        written: Option<&str>,
        judgement: Judgement,
    ) -> Result<(Judgement, Option<String>)> {
        if judgement
            .objections()
            .iter()
            .any(|finding| finding.rule.starts_with("task."))
        {
            return Ok((judgement, None));
        }
        let context = Arc::clone(context);
        let pins = self.pins.current();
        let written = written.map(String::from);
        let screen = move |guard: &Guard| {
            let CallContext { call, nature, .. } = &*context;
            let definition = pins.definition(&call.tool);
            let mut screened = judgement.clone();
            let masked = guard.screen(
                call,
                nature,
                definition,
                written.as_deref(),
                &context.door(),
                &mut screened,
            )?;
            Ok((screened, masked))
        };
        guard.without_blocking(screen).await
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

async fn note_call(guard: &Guard, context: &Arc<CallContext>) -> Result<()> {
    let context = Arc::clone(context);
    guard
        .without_blocking(move |guard| guard.note_call(&context.result_source(), &context.door()))
        .await
}

fn unusable_trail(name: &str, Refusal { error, hint, .. }: &Refusal) -> Judgement {
    Judgement::by_rule(Verdict::Block, "guard.trail", name, error, hint)
}

/// `touched` are the paths in the arguments, and `judged` those that scoring found.
fn journalled_paths(
    context: &CallContext,
    mut touched: Vec<String>,
    judged: Vec<String>,
) -> Vec<String> {
    if context.call.command.is_some() {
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
