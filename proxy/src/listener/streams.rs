//! Which of a conversation's open responses a message from the server belongs in.

use std::collections::VecDeque;
use std::time::Instant;

use super::reply::Outlet;
use crate::wire::json;
use crate::wire::message::{Id, Message};

const SUBSCRIPTION: [&str; 2] = ["_meta", "io.modelcontextprotocol/subscriptionId"];
const MAX_UNDELIVERED_BYTES: usize = 1 << 20;

pub struct Stream {
    pub outlet: Outlet,
    /// The requests that it waits for, with their progress tokens. None for the stream of a GET.
    pub owed: Option<Vec<(Id, Option<Id>)>>,
    /// It ends as one JSON value, so it takes only answers.
    pub is_single: bool,
    /// The id and the progress token as the client wrote them, if they were replaced.
    pub originals: Option<(String, Option<String>)>,
}

pub struct Streams {
    pub open: Vec<Stream>,
    pub used_at: Instant,
    /// A client that has had a GET open keeps one open for as long as it lives.
    pub has_listened: bool,
    undelivered: VecDeque<String>,
}

impl Streams {
    pub fn new() -> Self {
        Self {
            open: Vec::new(),
            used_at: Instant::now(),
            has_listened: false,
            undelivered: VecDeque::new(),
        }
    }

    /// Returns what was said while nobody listened.
    pub fn listen(&mut self, outlet: Outlet) -> Vec<String> {
        self.open.retain(|stream| stream.owed.is_some());
        self.open.push(Stream {
            outlet,
            owed: None,
            is_single: false,
            originals: None,
        });
        self.has_listened = true;
        self.undelivered.drain(..).collect()
    }

    /// `is_shared` if the streams may be different clients'.
    pub fn route(&mut self, message: &Message, is_shared: bool) -> Option<(Outlet, String)> {
        let token = message
            .progress_token()
            .filter(|_| message.is("notifications/progress"));
        let subscription = message
            .params
            .or(message.result)
            .and_then(|body| json::at(body, &SUBSCRIPTION));
        let answered = message.id.as_ref().filter(|_| message.method.is_none());
        let about = answered.cloned().or(subscription.and_then(Id::of));
        let by_token = token.and_then(Id::of);
        let is_about = |(id, token): &(Id, Option<Id>)| {
            about.as_ref() == Some(id) || token.is_some() && *token == by_token
        };
        let own = self
            .open
            .iter()
            .position(|stream| stream.owed.iter().flatten().any(is_about));
        let own = own.or_else(|| {
            self.open.iter().position(|stream| {
                stream
                    .owed
                    .iter()
                    .flatten()
                    .any(|(id, _)| answered.map(Id::in_other_type).as_ref() == Some(id))
            })
        });
        let at = match own {
            Some(at) if answered.is_some() || !self.open[at].is_single => at,
            _ if message.method.is_none()
                || is_shared
                    && (own.is_some()
                        || token.or(subscription).is_some()
                        || self.open.len() != 1) =>
            {
                return None;
            }
            _ => {
                // News of a list or a resource has nothing to do with any request.
                let is_news = message.method.as_ref().is_some_and(|method| {
                    method.ends_with("/list_changed") || method.ends_with("/updated")
                });
                let candidates = self
                    .open
                    .iter()
                    .enumerate()
                    .filter(|(_, stream)| !stream.is_single && !stream.outlet.is_closed());
                let best = candidates
                    .max_by_key(|(_, stream)| stream.owed.is_none() == is_news)
                    .map(|(at, _)| at);
                if best.is_none() && !is_shared {
                    self.undelivered.push_back(message.text.into());
                    while self.undelivered.len() > 256
                        || self.undelivered.iter().map(String::len).sum::<usize>()
                            > MAX_UNDELIVERED_BYTES
                    {
                        self.undelivered.pop_front();
                    }
                }
                best?
            }
        };
        let stream = &mut self.open[at];
        let restored = stream.originals.iter().flat_map(|(id, original_token)| {
            let ids = message
                .raw_id
                .filter(|_| answered.is_some())
                .into_iter()
                .chain(subscription)
                .map(|raw| (raw, id.clone()));
            ids.chain(token.zip(original_token.clone()))
        });
        let routed = (
            stream.outlet.clone(),
            json::spliced(message.text, restored.collect()),
        );
        if let (Some(owed), Some(answered)) = (&mut stream.owed, answered) {
            let exact = owed.iter().position(|(id, _)| id == answered);
            exact
                .or_else(|| {
                    owed.iter()
                        .position(|(id, _)| *id == answered.in_other_type())
                })
                .map(|at| owed.remove(at));
            if owed.is_empty() {
                self.open.remove(at);
            }
        }
        Some(routed)
    }
}
