//! The relay with no server and no client around it, for `fuzz/`.

use std::cell::RefCell;
use std::rc::Rc;

use sysknife_base::Result;
use tokio::runtime::Runtime;

use crate::Options;
use crate::gate::Gate;
use crate::session::{self, Readings, Session};
use crate::wire::frame::{Collector, Frame};
use crate::wire::sse::{Event, Reader};

pub struct Relay {
    session: RefCell<Session>,
    runtime: Runtime,
}

impl Relay {
    pub fn open(options: &Options) -> Result<Self> {
        let gate = Rc::new(Gate::open(options)?);
        let runtime = tokio::runtime::Builder::new_current_thread()
            .enable_time()
            .build()
            .expect("a runtime");
        Ok(Self {
            session: Session::new(&gate).into(),
            runtime,
        })
    }

    /// Returns what goes to the server, and what to the client.
    pub fn take(&mut self, line: &[u8], is_from_server: bool) -> [Vec<String>; 2] {
        let mut collector = Collector::default();
        collector.push(line);
        let Some(frame) = collector.finish() else {
            return Default::default();
        };
        let outgoing = if is_from_server {
            self.runtime.block_on(session::on_server(
                &self.session,
                frame,
                &Readings::default(),
            ))
        } else {
            self.runtime
                .block_on(session::on_client(&self.session, frame))
        };
        [outgoing.to_server, outgoing.to_client]
    }
}

/// The server-sent events in a stream, each as it would be written. Data that is no text is left out.
pub fn events<'a>(chunks: impl Iterator<Item = &'a [u8]>) -> Vec<String> {
    let mut reader = Reader::default();
    let mut events = Vec::new();
    for chunk in chunks {
        reader.push(chunk, &mut events);
    }
    let text = |frame| {
        if let Frame::Text(text) = frame {
            text
        } else {
            String::new()
        }
    };
    events
        .into_iter()
        .map(|event| {
            Event {
                fields: event.fields,
                data: event.data.map(text),
            }
            .written()
        })
        .collect()
}
