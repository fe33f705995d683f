//! The relay with no server and no client around it, for `fuzz/`.

use std::rc::Rc;

use sysknife_catalogue::Result;

use crate::Options;
use crate::gate::Gate;
use crate::session::{Readings, Session};
use crate::wire::frame::{Collector, Frame};
use crate::wire::sse::{Event, Reader};

pub struct Relay(Session);

impl Relay {
    pub fn open(options: &Options) -> Result<Self> {
        Ok(Self(Session::new(&Rc::new(Gate::open(options)?.into()))))
    }

    /// Returns what goes to the server, and what to the client.
    pub fn take(&mut self, line: &[u8], is_from_server: bool) -> [Vec<String>; 2] {
        let mut collector = Collector::default();
        collector.push(line);
        let flow = match collector.finish() {
            Some(frame) if is_from_server => self.0.on_server(frame, &Readings::default()),
            Some(frame) => self.0.on_client(frame),
            None => return Default::default(),
        };
        [flow.to_server, flow.to_client]
    }
}

/// The server-sent events in a stream, each as it would be written. Data that is no text is left out.
pub fn events<'a>(chunks: impl Iterator<Item = &'a [u8]>) -> Vec<String> {
    let (mut reader, mut events) = (Reader::default(), Vec::new());
    chunks.for_each(|it| reader.push(it, &mut events));
    let text = |frame| if let Frame::Text(text) = frame { text } else { String::new() };
    events.into_iter().map(|it| Event { fields: it.fields, data: it.data.map(text) }.written()).collect()
}
