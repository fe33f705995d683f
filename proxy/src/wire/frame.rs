//! Gathering one message's bytes, up to a limit.

use tokio::io::{AsyncBufRead, AsyncBufReadExt};

use super::json;
use super::message::Id;

pub const MAX_BYTES: usize = 64 << 20;
const MAX_OUTLINE_BYTES: usize = 16 << 10;
const MAX_KEPT_STRING_BYTES: usize = 2 << 10;

pub enum Frame {
    /// On one line, and trimmed.
    Text(String),
    Oversized(Outline),
    NotText(Outline),
}

impl Frame {
    /// How much memory its text takes.
    pub fn bytes_held(&self) -> usize {
        match self {
            Self::Text(text) => text.len(),
            Self::Oversized(_) | Self::NotText(_) => 0,
        }
    }
}

#[derive(Default)]
pub struct Collector {
    bytes: Vec<u8>,
    overflow: Option<Outline>,
}

impl Collector {
    pub fn push(&mut self, bytes: &[u8]) {
        match &mut self.overflow {
            Some(outline) => outline.push(bytes),
            None if self.bytes.len() + bytes.len() <= MAX_BYTES => self.bytes.extend(bytes),
            None => self
                .overflow
                .insert(Outline::of(&std::mem::take(&mut self.bytes)))
                .push(bytes),
        }
    }

    /// None if there was only white space.
    pub fn finish(&mut self) -> Option<Frame> {
        let Self { bytes, overflow } = std::mem::take(self);
        if let Some(outline) = overflow {
            return Some(Frame::Oversized(outline));
        }
        let mut text = match String::from_utf8(bytes) {
            Ok(text) => text,
            Err(error) => return Some(Frame::NotText(Outline::of(error.as_bytes()))),
        };
        text.truncate(text.trim_ascii_end().len());
        text.drain(..text.len() - text.trim_start_matches('\u{feff}').trim_ascii_start().len());
        // Python ends a line at a lone carriage return, and would find a second message inside the first.
        if text.contains('\r') || text.contains('\n') {
            text = text.replace(['\r', '\n'], "\t");
        }
        (!text.is_empty()).then_some(Frame::Text(text))
    }
}

/// None at the end of the stream.
pub async fn next_line(reader: &mut (impl AsyncBufRead + Unpin)) -> Option<Frame> {
    let mut line = Collector::default();
    loop {
        let bytes = reader.fill_buf().await.unwrap_or_default();
        if bytes.is_empty() {
            return line.finish();
        }
        let mut rest = bytes;
        let length = std::io::BufRead::skip_until(&mut rest, b'\n').unwrap_or_default();
        let is_whole = bytes[length - 1] == b'\n';
        line.push(&bytes[..length]);
        reader.consume(length);
        if is_whole && let Some(frame) = line.finish() {
            return Some(frame);
        }
    }
}

/// The top level of a message that cannot be read whole. It tells which call to fail, wherever the id stands.
#[derive(Default)]
pub struct Outline {
    kept: Vec<u8>,
    depth: usize,
    /// The length so far of the string that it is in.
    string: Option<usize>,
    is_escaped: bool,
    /// The end of the last whole member in `kept`.
    whole: usize,
}

impl Outline {
    pub fn of(bytes: &[u8]) -> Self {
        let mut outline = Self::default();
        outline.push(bytes);
        outline
    }

    fn push(&mut self, bytes: &[u8]) {
        for &byte in bytes {
            let mut is_kept = self.depth == 1;
            match (&mut self.string, byte) {
                (Some(_), b'"') if !self.is_escaped => self.string = None,
                (Some(length), _) => {
                    self.is_escaped = byte == b'\\' && !self.is_escaped;
                    *length += 1;
                    is_kept &= *length < MAX_KEPT_STRING_BYTES && byte.is_ascii() && byte != b'\\';
                }
                (None, b'"') if self.depth > 0 => self.string = Some(0),
                (None, b'{' | b'[') => {
                    self.depth += 1;
                    is_kept = self.depth <= 2;
                }
                (None, b'}' | b']' | b',') => {
                    is_kept = self.depth == 1 || self.depth == 2 && byte != b',';
                    if self.depth == 1 {
                        self.whole = self.kept.len();
                    }
                    self.depth = self.depth.saturating_sub(usize::from(byte != b','));
                }
                _ => {}
            }
            if is_kept && self.kept.len() < MAX_OUTLINE_BYTES {
                self.kept.push(byte);
            }
        }
    }

    pub fn id(&self) -> Option<Outlined> {
        let object = format!("{}}}", String::from_utf8_lossy(&self.kept[..self.whole]));
        let id = Id::of(json::members(&object, ["id"]).ok()?[0]?)?;
        match json::members(&object, ["method"]) {
            Ok([None]) => Some(Outlined::Answer(id)),
            _ => Some(Outlined::Request(id)),
        }
    }
}

/// What an [`Outline`] shows its message to be.
#[derive(Debug, PartialEq)]
pub enum Outlined {
    Request(Id),
    Answer(Id),
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_id_of_a_broken_message_is_found_at_either_end_and_never_inside() {
        for (text, id) in [
            (
                r#"{"result":{"id":1,"text":"\"},\"id\":2\\"},"jsonrpc":"2.0","id":3}"#,
                Some("3"),
            ),
            (
                r#"{"jsonrpc":"2.0","id":"a","result":{"content":[{"te"#,
                Some("\"a\""),
            ),
            (r#"ready {"id":0,"result":{}}"#, Some("0")),
            (r#"{"result":{"id":1},"id":2"#, None),
            ("no JSON at all", None),
        ] {
            assert_eq!(
                Outline::of(text.as_bytes()).id(),
                id.map(|id| Outlined::Answer(Id(id.into()))),
                "{text}"
            );
        }
    }
}
