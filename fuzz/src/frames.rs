//! What arrives on the daemon's socket, and what a daemon on another host answers.

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use sysknife_base::text::{is_hidden, visible};
use sysknife_base::{ActionCall, Result};
use sysknife_catalogue::{actions, find};
use sysknife_protocol::{Listing, Request, Review, Rows, Status, Transaction, frame};
use tokio::io::AsyncReadExt;

use crate::listed;

pub fn seeds() -> Vec<Vec<u8>> {
    let calls = actions()
        .iter()
        .map(|action| json!({"action": action.name, "args": action.example()}));
    let plans = calls.map(|call| {
        json!({"plan": {"reason": "why", "steps": [call]}})
            .to_string()
            .into()
    });
    let framed = [Request::Status, Request::Rows { from: 1 }]
        .map(|request| frame::encode(&request).unwrap())
        .concat();
    plans
        .chain(listed(include_str!("../seeds/frames.txt")))
        .chain([framed])
        .collect()
}

pub fn check(data: &[u8]) {
    let bodies = bodies(data, data.len() / 3);
    let mut rest = data;
    for body in &bodies {
        rest = rest
            .strip_prefix(&(body.len() as u32).to_be_bytes())
            .expect("a body has the length that was sent");
        rest = rest
            .strip_prefix(&body[..])
            .expect("a body has the bytes that were sent");
    }
    let is_whole =
        |(length, body): (&[u8; 4], &[u8])| u32::from_be_bytes(*length) as usize <= body.len();
    assert!(
        !rest.split_first_chunk().is_some_and(is_whole),
        "a whole frame was not read"
    );

    // The input is also a body by itself, since most changes to a frame would only spoil its length.
    for body in bodies.iter().map(Vec::as_slice).take(8).chain([data]) {
        check_body(body);
    }
    assert!(!visible(&String::from_utf8_lossy(data)).contains(is_hidden));
}

/// The stream comes in two reads, with the second from `cut` on.
fn bodies(stream: &[u8], cut: usize) -> Vec<Vec<u8>> {
    let read = async {
        let mut stream = stream[..cut].chain(&stream[cut..]);
        let mut bodies = Vec::new();
        while let Ok(length) = frame::read_length(&mut stream).await
            && let Ok(body) = frame::read_body(&mut stream, length).await
        {
            bodies.push(body);
        }
        bodies
    };
    let Poll::Ready(bodies) = pin!(read).poll(&mut Context::from_waker(Waker::noop())) else {
        panic!("it waits")
    };
    bodies
}

fn check_body(body: &[u8]) {
    match round_trip(body) {
        Some(Request::Read(call)) => check_call(&call),
        Some(Request::Plan { steps, .. }) => {
            for call in steps.iter().take(8) {
                check_call(call);
            }
        }
        _ => {}
    }
    round_trip::<Result<Transaction>>(body);
    round_trip::<Result<Listing>>(body);
    round_trip::<Result<Review>>(body);
    round_trip::<Result<Rows>>(body);
    round_trip::<Result<Status>>(body);
}

fn round_trip<T: Serialize + DeserializeOwned>(body: &[u8]) -> Option<T> {
    let message: T = serde_json::from_slice(body).ok()?;
    let sent = frame::encode(&message).unwrap();
    let again: T = serde_json::from_slice(&bodies(&sent, 2)[0]).expect("what is sent can be read");
    assert!(
        frame::encode(&again).unwrap() == sent || has_fraction(&json!(message)),
        "it changed on its way"
    );
    Some(message)
}

/// serde_json may read one a last digit off.
pub(crate) fn has_fraction(value: &Value) -> bool {
    match value {
        Value::Array(items) => items.iter().any(has_fraction),
        Value::Object(members) => members.values().any(has_fraction),
        other => other.is_f64(),
    }
}

fn check_call(ActionCall { action, args }: &ActionCall) {
    match find(action).and_then(|action| action.validate(args)) {
        // So what is digested and logged is exactly what was sent.
        Ok(()) => assert!(
            !args.values().any(has_fraction),
            "an action takes a fraction"
        ),
        Err(refusal) => assert!(!refusal.error.is_empty() && !refusal.hint.is_empty()),
    }
}
