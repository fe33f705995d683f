//! Which of a conversation's open responses a message from the server belongs in.

use std::collections::VecDeque;
use std::time::Instant;

use super::reply::EventSender;
use crate::wire::json;
use crate::wire::message::{Id, Message};

const SUBSCRIPTION: [&str; 2] = ["_meta", "io.modelcontextprotocol/subscriptionId"];
const MAX_UNDELIVERED_MESSAGES: usize = 256;
const MAX_UNDELIVERED_BYTES: usize = 1 << 20;

pub struct Stream {
    pub sender: EventSender,
    /// The requests that it waits for, with their progress tokens. None for the stream of a GET.
    pub awaited: Option<Vec<(Id, Option<Id>)>>,
    /// It ends as one JSON value, so it takes only answers.
    pub is_single: bool,
    pub originals: Option<Originals>,
}

/// A request's id and progress token as the client wrote them, where the server was sent others.
pub struct Originals {
    pub id: String,
    pub token: Option<String>,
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
    pub fn listen(&mut self, sender: EventSender) -> Vec<String> {
        self.open.retain(|stream| stream.awaited.is_some());
        self.open.push(Stream {
            sender,
            awaited: None,
            is_single: false,
            originals: None,
        });
        self.has_listened = true;
        self.undelivered.drain(..).collect()
    }

    /// `is_shared` if the streams may be different clients'.
    pub fn route(&mut self, message: &Message, is_shared: bool) -> Option<(EventSender, String)> {
        let token = if message.is("notifications/progress") {
            message.progress_token()
        } else {
            None
        };
        let subscription = message
            .params
            .or(message.result)
            .and_then(|body| json::at(body, &SUBSCRIPTION));
        let answered = if message.method.is_none() {
            message.id.as_ref()
        } else {
            None
        };
        let about = answered.cloned().or(subscription.and_then(Id::of));
        let by_token = token.and_then(Id::of);
        let is_about = |(id, token): &(Id, Option<Id>)| {
            about.as_ref() == Some(id) || token.is_some() && *token == by_token
        };
        let own = self.stream_awaiting(is_about).or_else(|| {
            let other_spelling = answered?.in_other_type();
            self.stream_awaiting(|(id, _)| *id == other_spelling)
        });
        let may_be_anothers = is_shared
            && (own.is_some() || token.or(subscription).is_some() || self.open.len() != 1);
        let at = match own {
            Some(at) if answered.is_some() || !self.open[at].is_single => at,
            _ if message.method.is_none() || may_be_anothers => return None,
            _ => {
                let any = self.any_stream_for(message);
                if any.is_none() && !is_shared {
                    self.keep_undelivered(message.text);
                }
                any?
            }
        };

        let stream = &mut self.open[at];
        let mut edits = Vec::new();
        if let Some(originals) = &stream.originals {
            if answered.is_some()
                && let Some(id) = message.raw_id
            {
                edits.push((id, originals.id.clone()));
            }
            if let Some(id) = subscription {
                edits.push((id, originals.id.clone()));
            }
            edits.extend(token.zip(originals.token.clone()));
        }
        let routed = (stream.sender.clone(), json::spliced(message.text, edits));
        if let Some(answered) = answered {
            self.settle(at, answered);
        }
        Some(routed)
    }

    fn stream_awaiting(&self, is_wanted: impl Fn(&(Id, Option<Id>)) -> bool) -> Option<usize> {
        self.open
            .iter()
            .position(|stream| stream.awaited.iter().flatten().any(&is_wanted))
    }

    /// For a message that names no request.
    fn any_stream_for(&self, message: &Message) -> Option<usize> {
        // News of a list or a resource has nothing to do with any request.
        let method = message.method.as_deref().unwrap_or_default();
        let is_news = method.ends_with("/list_changed") || method.ends_with("/updated");
        self.open
            .iter()
            .enumerate()
            .filter(|(_, stream)| !stream.is_single && !stream.sender.is_closed())
            .max_by_key(|(_, stream)| stream.awaited.is_none() == is_news)
            .map(|(at, _)| at)
    }

    fn keep_undelivered(&mut self, text: &str) {
        self.undelivered.push_back(text.into());
        while self.undelivered.len() > MAX_UNDELIVERED_MESSAGES
            || self.undelivered.iter().map(String::len).sum::<usize>() > MAX_UNDELIVERED_BYTES
        {
            self.undelivered.pop_front();
        }
    }

    /// The stream at `at` has had this answer. It ends with the last one that it waits for.
    fn settle(&mut self, at: usize, answered: &Id) {
        let Some(awaited) = &mut self.open[at].awaited else {
            return;
        };
        let place_of = |wanted: &Id| awaited.iter().position(|(id, _)| id == wanted);
        if let Some(place) = place_of(answered).or_else(|| place_of(&answered.in_other_type())) {
            awaited.remove(place);
        }
        if awaited.is_empty() {
            self.open.remove(at);
        }
    }
}
