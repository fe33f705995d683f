//! Serving Streamable HTTP.

mod access;
mod bridge;
mod pass;
mod reply;
mod streams;

use std::convert::Infallible;
use std::io::Write;
use std::net::SocketAddr;
use std::rc::Rc;
use std::sync::Arc;

use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{ALLOW, HeaderValue, WWW_AUTHENTICATE};
use hyper::server::conn::http1;
use hyper::{Method, Request, StatusCode};
use hyper_util::rt::{TokioIo, TokioTimer};
use sysknife_base::{Refusal, Result};
use tokio::net::TcpListener;
use tokio::sync::Semaphore;

use self::access::Access;
use self::bridge::Bridge;
use self::pass::PassThrough;
use self::reply::Reply;
use crate::server::Upstream;
use crate::session::{SharedGate, TICK};
use crate::tell;
use crate::wire::frame::{Collector, Frame};
use crate::wire::headers;
use crate::wire::message::{self, HEADER_MISMATCH};

/// Each may need a second one to the server, and a process may have 1,024 files open.
const MAX_CONNECTIONS: usize = 400;

struct Listener {
    access: Access,
    /// For a server that speaks Streamable HTTP itself.
    pass: Option<PassThrough>,
    bridge: Bridge,
}

pub async fn serve(address: SocketAddr, gate: &SharedGate, upstream: Upstream) -> Result<u8> {
    let access = Access::new(address)?;
    let bound = TcpListener::bind(address)
        .await
        .and_then(|socket| Ok((socket.local_addr()?, socket)));
    let (address, socket) = bound.map_err(|error| {
        Refusal::unavailable(
            format!("cannot listen on {address}: {error}"),
            "choose another port; 0 takes a free one",
        )
    })?;
    if !address.ip().is_loopback() {
        tell(
            "this address is not loopback, and nothing here encrypts: put TLS in front of it, or tunnel it through SSH",
        );
    }
    let _ = writeln!(std::io::stdout(), "{}", access.url(address));
    let pass = if let Upstream::Remote(remote) = &upstream {
        Some(PassThrough::new(gate, remote))
    } else {
        None
    };
    let listener = Rc::new(Listener {
        access,
        pass,
        bridge: Bridge::new(gate, upstream),
    });
    let room = Arc::new(Semaphore::new(MAX_CONNECTIONS));
    loop {
        let place = Arc::clone(&room).acquire_owned().await;
        let Ok((connection, _)) = socket.accept().await else {
            tokio::time::sleep(TICK).await;
            continue;
        };
        let _ = connection.set_nodelay(true);
        let listener = Rc::clone(&listener);
        tokio::task::spawn_local(async move {
            let service = hyper::service::service_fn(|request| async {
                Ok::<_, Infallible>(listener.answer(request).await)
            });
            let _ = http1::Builder::new()
                .timer(TokioTimer::new())
                .serve_connection(TokioIo::new(connection), service)
                .await;
            drop(place);
        });
    }
}

impl Listener {
    async fn answer(&self, request: Request<Incoming>) -> Reply {
        if let Err((status, why)) = self.access.check(&request) {
            let mut reply = reply::refusal(status, why);
            if status == StatusCode::UNAUTHORIZED {
                reply
                    .headers_mut()
                    .insert(WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
            }
            return reply;
        }
        if !matches!(request.uri().path(), "/" | "/mcp" | "/mcp/") {
            return reply::refusal(StatusCode::NOT_FOUND, "MCP is served at /mcp");
        }
        let (head, mut body) = request.into_parts();
        let mut frame = None;
        match head.method {
            Method::GET | Method::DELETE => {}
            Method::POST => {
                let mut collector = Collector::default();
                while let Some(piece) = body.frame().await {
                    let Ok(piece) = piece else {
                        return reply::refusal(StatusCode::BAD_REQUEST, "the body was cut off");
                    };
                    collector.push(&piece.into_data().unwrap_or_default());
                }
                frame = Some(collector.finish().unwrap_or(Frame::Text("nothing".into())));
            }
            _ => return not_allowed(),
        }
        if let Some(Frame::Text(text)) = &frame
            && let Some((name, id)) = message::all(text).find_map(|message| {
                Some((headers::contradiction(&message, &head.headers)?, message.id))
            })
        {
            let why = format!("sysknife: the header {name} differs from the message");
            return reply::json(
                StatusCode::BAD_REQUEST,
                message::error(id.as_ref(), HEADER_MISMATCH, &why, None),
            );
        }
        match &self.pass {
            Some(pass) if !pass.needs_bridge(&head.headers, frame.as_ref()).await => {
                pass.answer(head, frame).await
            }
            _ => self.bridge.answer(head, frame).await,
        }
    }
}

fn not_allowed() -> Reply {
    let mut reply = reply::refusal(
        StatusCode::METHOD_NOT_ALLOWED,
        "POST a message; GET and DELETE need a session",
    );
    reply
        .headers_mut()
        .insert(ALLOW, HeaderValue::from_static("POST"));
    reply
}

fn is_handshake(frame: Option<&Frame>) -> bool {
    let Some(Frame::Text(text)) = frame else {
        return false;
    };
    message::all(text).any(|message| message.is("initialize") && message.id.is_some())
}
