//! The ways in which programs change a value when they print it, each undone with a note of where every byte came from.

use std::ops::Range;

use crate::flow::disguises;

const ESCAPE: u8 = 0x1b;
/// Fewer digits than this cannot hold a secret.
const MIN_DIGITS: usize = 8;
const ENTITIES: [(&[u8], u8); 5] = [
    (b"&amp;", b'&'),
    (b"&lt;", b'<'),
    (b"&gt;", b'>'),
    (b"&quot;", b'"'),
    (b"&apos;", b'\''),
];

#[derive(Clone, Copy)]
pub enum Decoding {
    /// Drops what quoting and wrapping add. Secrets are fingerprinted in this form too.
    Quoting,
    /// Drops a terminal's control sequences, which `grep --color` puts in the middle of a value.
    Colours,
    /// `%21`, `\u0021`, `\x21`, `\n` and `&#33;`.
    Escapes,
    /// From this digit of each run on, since a run may start with other text.
    Base64(usize),
    Hex(usize),
}

impl Decoding {
    pub const ENCODINGS: [Self; 6] = [
        Self::Base64(0),
        Self::Base64(1),
        Self::Base64(2),
        Self::Base64(3),
        Self::Hex(0),
        Self::Hex(1),
    ];

    pub fn apply(self, text: &[u8]) -> Vec<u8> {
        let mut decoded = Vec::new();
        self.run(text, |byte, _| decoded.push(byte));
        decoded
    }

    /// Turns spans of what [`Self::apply`] gave into spans of `text`. Few texts hold a secret, so it decodes again
    /// instead of keeping every byte's place.
    pub fn trace_back<'a>(self, text: &[u8], spans: impl Iterator<Item = &'a mut Range<usize>>) {
        let mut bounds = Vec::new();
        for Range { start, end } in spans {
            bounds.push((*start, Side::Start, start));
            bounds.push((*end - 1, Side::End, end));
        }
        if bounds.is_empty() {
            return;
        }
        bounds.sort_by_key(|(place, ..)| std::cmp::Reverse(*place));
        let mut position = 0;
        self.run(text, |_, source| {
            while let Some((_, side, bound)) = bounds.pop_if(|(place, ..)| *place == position) {
                *bound = match side {
                    Side::Start => source.start,
                    Side::End => source.end,
                };
            }
            position += 1;
        });
    }

    fn run(self, text: &[u8], emit: impl FnMut(u8, Range<usize>)) {
        match self {
            Self::Quoting => without_quoting(text, emit),
            Self::Colours => without_colours(text, emit),
            Self::Escapes => unescaped(text, emit),
            Self::Base64(skipped) => unpacked(text, disguises::base64, 6, skipped, emit),
            Self::Hex(skipped) => unpacked(text, disguises::hex, 4, skipped, emit),
        }
    }
}

enum Side {
    Start,
    End,
}

pub fn has_colours(text: &[u8]) -> bool {
    text.contains(&ESCAPE)
}

fn without_quoting(text: &[u8], mut emit: impl FnMut(u8, Range<usize>)) {
    let mut previous = 0;
    for (at, &byte) in text.iter().enumerate() {
        match byte {
            b'\\' | b'"' | b'\'' | b'\r' | b'\n' => continue,
            // Compose and make double it.
            b'$' if previous == b'$' => {}
            // A form writes a space so.
            b'+' => emit(b' ', at..at + 1),
            _ => emit(byte, at..at + 1),
        }
        previous = byte;
    }
}

fn without_colours(text: &[u8], mut emit: impl FnMut(u8, Range<usize>)) {
    let mut at = 0;
    while at < text.len() {
        at += match &text[at..] {
            [ESCAPE, b'[', rest @ ..] => {
                let is_parameter = |byte: &&u8| (b'0'..=b'?').contains(*byte);
                3 + rest.iter().take_while(is_parameter).count()
            }
            [ESCAPE, b'(', ..] => 3,
            [ESCAPE, ..] => 1,
            _ => {
                emit(text[at], at..at + 1);
                1
            }
        };
    }
}

fn unescaped(text: &[u8], mut emit: impl FnMut(u8, Range<usize>)) {
    let mut at = 0;
    while at < text.len() {
        let rest = &text[at..];
        if let Some((byte, length)) = escaped_byte(rest) {
            emit(byte, at..at + length);
            at += length;
        } else if let Some((character, length)) = escaped_character(rest) {
            for byte in character.encode_utf8(&mut [0; 4]).bytes() {
                emit(byte, at..at + length);
            }
            at += length;
        } else {
            emit(text[at], at..at + 1);
            at += 1;
        }
    }
}

/// The byte that the start of `text` stands for, and the length of that escape.
fn escaped_byte(text: &[u8]) -> Option<(u8, usize)> {
    match text {
        [b'%', rest @ ..] => Some((number(rest.get(..2)?, 16)? as u8, 3)),
        [b'\\', b'x', rest @ ..] => Some((number(rest.get(..2)?, 16)? as u8, 4)),
        [b'\\', b'\\', ..] => Some((b'\\', 2)),
        [b'\\', b'n', ..] => Some((b'\n', 2)),
        [b'\\', b'r', ..] => Some((b'\r', 2)),
        [b'\\', b't', ..] => Some((b'\t', 2)),
        [b'&', ..] => ENTITIES
            .into_iter()
            .find(|(entity, _)| text.starts_with(entity))
            .map(|(entity, byte)| (byte, entity.len())),
        _ => None,
    }
}

fn escaped_character(text: &[u8]) -> Option<(char, usize)> {
    let (code, length) = match text {
        [b'\\', b'u', rest @ ..] => (number(rest.get(..4)?, 16)?, 6),
        [b'&', b'#', rest @ ..] => {
            let end = rest.iter().take(8).position(|byte| *byte == b';')?;
            let code = match &rest[..end] {
                [b'x', digits @ ..] => number(digits, 16)?,
                digits => number(digits, 10)?,
            };
            (code, end + 3)
        }
        _ => return None,
    };
    Some((char::from_u32(code)?, length))
}

fn number(digits: &[u8], radix: u32) -> Option<u32> {
    u32::from_str_radix(str::from_utf8(digits).ok()?, radix).ok()
}

/// Decodes each run of digits. A run goes on across the ends of lines, since `base64` and `xxd` wrap their output.
fn unpacked(
    text: &[u8],
    digit: impl Fn(u8) -> Option<u8>,
    bits: usize,
    skipped: usize,
    mut emit: impl FnMut(u8, Range<usize>),
) {
    let mut start = 0;
    for run in text.split(|byte| digit(*byte).is_none() && !b"\r\n".contains(byte)) {
        let run_start = start;
        start += run.len() + 1;
        if run.len() < MIN_DIGITS {
            continue;
        }
        let digits = (run_start..)
            .zip(run)
            .filter_map(|(at, byte)| Some((at, digit(*byte)?)));
        let mut held = 0_u32;
        let mut held_bits = 0;
        let mut previous = run_start;
        for (at, value) in digits.skip(skipped) {
            held = held << bits | u32::from(value);
            held_bits += bits;
            if held_bits >= 8 {
                held_bits -= 8;
                emit((held >> held_bits) as u8, previous..at + 1);
            }
            previous = at;
        }
    }
}
