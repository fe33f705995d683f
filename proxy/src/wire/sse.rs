//! Server-sent events.

use super::frame::{Collector, Frame};

const MAX_FIELD_BYTES: usize = 16 << 10;

/// One event. Read, its data is a frame; to be written, it is one line.
pub struct Event<Data> {
    /// Its other lines as they came, comments included.
    pub fields: String,
    pub data: Option<Data>,
}

impl<Data> Event<Data> {
    pub fn field(&self, name: &str) -> Option<&str> {
        self.fields
            .lines()
            .rev()
            .find_map(|line| line.strip_prefix(name)?.strip_prefix(':'))
            .map(str::trim)
    }

    pub fn is_message(&self) -> bool {
        matches!(self.field("event"), None | Some("" | "message"))
    }
}

impl Event<String> {
    pub fn message(text: String) -> Self {
        Self {
            fields: "event: message\n".into(),
            data: Some(text),
        }
    }

    pub fn keep_alive() -> Self {
        Self {
            fields: ":\n".into(),
            data: None,
        }
    }

    pub fn written(self) -> String {
        match self.data {
            Some(data) => format!("{}data: {data}\n\n", self.fields),
            None => self.fields + "\n",
        }
    }
}

#[derive(Default)]
pub struct Reader {
    fields: String,
    data: Option<Collector>,
    /// The line so far, unless it is data.
    line: Vec<u8>,
    is_in_data: bool,
    follows_return: bool,
}

impl Reader {
    /// An event with empty data has the empty text.
    pub fn push(&mut self, bytes: &[u8], events: &mut impl Extend<Event<Frame>>) {
        for piece in bytes.split_inclusive(|byte| matches!(byte, b'\r' | b'\n')) {
            if std::mem::replace(&mut self.follows_return, piece.ends_with(b"\r")) && piece == b"\n"
            {
                continue;
            }
            let ends_line = matches!(piece.last(), Some(b'\r' | b'\n'));
            self.continue_line(&piece[..piece.len() - usize::from(ends_line)]);
            if ends_line {
                events.extend(self.end_line());
            }
        }
    }

    fn continue_line(&mut self, mut bytes: &[u8]) {
        while !self.is_in_data
            && let Some(&byte) = bytes.first()
        {
            if self.line.len() < MAX_FIELD_BYTES {
                self.line.push(byte);
            }
            self.is_in_data = self.line == b"data:" || self.line == b"\xef\xbb\xbfdata:";
            bytes = &bytes[1..];
        }
        if self.is_in_data {
            self.data.get_or_insert_default().push(bytes);
        }
    }

    fn end_line(&mut self) -> Option<Event<Frame>> {
        let line = std::mem::take(&mut self.line);
        if std::mem::take(&mut self.is_in_data) {
            self.data.get_or_insert_default().push(b"\n");
        } else if !line.is_empty() {
            if self.fields.len() < MAX_FIELD_BYTES {
                self.fields += &String::from_utf8_lossy(&line);
                self.fields.push('\n');
            }
        } else if self.data.is_some() || !self.fields.is_empty() {
            let data = self
                .data
                .take()
                .map(|mut data| data.finish().unwrap_or(Frame::Text(String::new())));
            return Some(Event {
                fields: std::mem::take(&mut self.fields),
                data,
            });
        }
        None
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn events_are_the_same_whatever_ends_a_line_and_wherever_the_stream_is_cut() {
        for ending in ["\n", "\r\n", "\r"] {
            let stream =
                ": hello\n\nid: 7\ndata: \n\nevent: message\ndata: {\"a\":\ndata:1}\n\ndata: cut"
                    .replace('\n', ending);
            for size in 1..stream.len() {
                let mut reader = Reader::default();
                let mut events = Vec::new();
                for chunk in stream.as_bytes().chunks(size) {
                    reader.push(chunk, &mut events);
                }
                let text = |frame| {
                    if let Frame::Text(text) = frame {
                        text
                    } else {
                        panic!("no text")
                    }
                };
                let written = events.into_iter().map(|event| {
                    Event {
                        fields: event.fields,
                        data: event.data.map(text),
                    }
                    .written()
                });
                assert_eq!(
                    written.collect::<String>(),
                    ": hello\n\nid: 7\ndata: \n\nevent: message\ndata: {\"a\":\t1}\n\n"
                );
            }
        }
    }
}
