//! The listener's responses.

use std::convert::Infallible;
use std::pin::Pin;
use std::task::{Context, Poll};

use hyper::body::{Bytes, Frame, SizeHint};
use hyper::header::{CACHE_CONTROL, CONTENT_TYPE, HeaderValue};
use hyper::{Response, StatusCode};
use tokio::sync::mpsc;

use crate::server::remote::{EVENT_STREAM, JSON};
use crate::wire::message::{self, INVALID_REQUEST};
use crate::wire::sse::Event;

pub type Reply = Response<Body>;
pub type EventSender = mpsc::Sender<Event<String>>;
pub type EventReceiver = mpsc::Receiver<Event<String>>;

pub struct Body {
    first: Option<String>,
    rest: Option<EventReceiver>,
}

pub fn channel() -> (EventSender, EventReceiver) {
    mpsc::channel(64)
}

fn reply(status: StatusCode, kind: &'static str, body: Body) -> Reply {
    let mut reply = Response::new(body);
    *reply.status_mut() = status;
    reply
        .headers_mut()
        .insert(CONTENT_TYPE, HeaderValue::from_static(kind));
    reply
}

pub fn empty(status: StatusCode) -> Reply {
    reply(
        status,
        "text/plain",
        Body {
            first: None,
            rest: None,
        },
    )
}

pub fn json(status: StatusCode, text: String) -> Reply {
    reply(
        status,
        JSON,
        Body {
            first: Some(text),
            rest: None,
        },
    )
}

pub fn refusal(status: StatusCode, why: &str) -> Reply {
    json(
        status,
        message::error(None, INVALID_REQUEST, &format!("sysknife: {why}"), None),
    )
}

/// For a POST that the server has nothing to answer to. `own` are the proxy's answers.
pub fn without_server(own: &[String]) -> Reply {
    match own {
        [] => empty(StatusCode::ACCEPTED),
        _ if own
            .iter()
            .flat_map(|frame| message::all(frame))
            .all(|message| message.id.is_none()) =>
        {
            json(StatusCode::BAD_REQUEST, joined(own))
        }
        _ => json(StatusCode::OK, joined(own)),
    }
}

/// Several frames as one.
pub fn joined(frames: &[String]) -> String {
    match frames {
        [only] => only.clone(),
        _ => format!(
            "[{}]",
            frames
                .iter()
                .flat_map(|frame| message::split(frame))
                .collect::<Vec<_>>()
                .join(",")
        ),
    }
}

pub fn stream(first: Vec<String>, rest: EventReceiver) -> Reply {
    let first = (!first.is_empty()).then(|| {
        first
            .into_iter()
            .map(|text| Event::message(text).written())
            .collect()
    });
    let mut reply = reply(
        StatusCode::OK,
        EVENT_STREAM,
        Body {
            first,
            rest: Some(rest),
        },
    );
    reply
        .headers_mut()
        .insert(CACHE_CONTROL, HeaderValue::from_static("no-cache"));
    reply
}

impl hyper::body::Body for Body {
    type Data = Bytes;
    type Error = Infallible;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context,
    ) -> Poll<Option<Result<Frame<Bytes>, Infallible>>> {
        let next = match (self.first.take(), &mut self.rest) {
            (None, Some(rest)) => rest
                .poll_recv(context)
                .map(|event| event.map(Event::written)),
            (first, _) => Poll::Ready(first),
        };
        next.map(|chunk| chunk.map(|text| Ok(Frame::data(text.into()))))
    }

    fn size_hint(&self) -> SizeHint {
        match self.rest {
            Some(_) => SizeHint::default(),
            None => SizeHint::with_exact(self.first.as_ref().map_or(0, |text| text.len() as u64)),
        }
    }
}
