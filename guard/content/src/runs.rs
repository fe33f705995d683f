//! The stretches without spaces that are not plain words. Secrets, addresses and encodings are among them.

use std::ops::Range;

use crate::search;

const IN_RUN: u8 = 1;
pub const DIGIT: u8 = 2;
pub const AT: u8 = 4;
pub const ESCAPE: u8 = 8;
const MIN_TOKEN_LENGTH: usize = 16;

const KINDS: [u8; 256] = {
    let mut table = [0; 256];
    let mut byte = 0_u8;
    while byte < 128 {
        table[byte as usize] = match byte {
            b'0'..=b'9' => IN_RUN | DIGIT,
            b'@' => IN_RUN | AT,
            b'%' | b'\\' | b'#' => IN_RUN | ESCAPE,
            _ if Alphabet::with("+/=_-.:&;!$~?").has(byte) => IN_RUN,
            _ => 0,
        };
        byte += 1;
    }
    table
};

/// The ASCII letters and digits, and some marks.
pub struct Alphabet([bool; 256]);

impl Alphabet {
    pub const fn with(marks: &str) -> Self {
        let mut table = [false; 256];
        let mut at = 0;
        while at < 128 {
            table[at] |= (at as u8).is_ascii_alphanumeric();
            if at < marks.len() {
                table[marks.as_bytes()[at] as usize] = true;
            }
            at += 1;
        }
        Self(table)
    }

    pub const fn has(&self, byte: u8) -> bool {
        self.0[byte as usize]
    }
}

/// Each with the kinds of character in it.
pub fn of(text: &str) -> impl Iterator<Item = (Range<usize>, u8)> {
    let bytes = text.as_bytes();
    let mut at = 0;
    let next_mark = |from| {
        let is_mark = |byte: u8| {
            byte.is_ascii_digit()
                | (byte == b'@')
                | (byte == b'%')
                | (byte == b'\\')
                | (byte == b'#')
        };
        search::next(bytes, from, is_mark).unwrap_or(bytes.len())
    };
    let mut mark = next_mark(0);
    std::iter::from_fn(move || {
        if mark < at {
            mark = next_mark(at);
        }
        // Looking back from the end of the shortest token passes over most of the plain words.
        while let Some(block) = bytes[at..mark].first_chunk::<MIN_TOKEN_LENGTH>()
            && let gaps @ 1.. = search::flags(block, is_gap)
        {
            at += MIN_TOKEN_LENGTH - gaps.leading_zeros() as usize / 8;
        }
        let start = loop {
            let end = mark.min(at + MIN_TOKEN_LENGTH);
            match bytes[at..end]
                .iter()
                .rposition(|byte| KINDS[*byte as usize] == 0)
            {
                Some(gap) => at += gap + 1,
                None if end < bytes.len() || end - at == MIN_TOKEN_LENGTH => break at,
                None => return None,
            }
        };
        let mut kinds = 0;
        while let Some(&byte) = bytes.get(at)
            && KINDS[byte as usize] != 0
        {
            kinds |= KINDS[byte as usize];
            at += 1;
        }
        Some((start..at, kinds))
    })
}

/// Whether `byte` is in no run. This is `KINDS` again, in comparisons that take many bytes at a time.
#[inline(always)]
fn is_gap(byte: u8) -> bool {
    let is_within = |first: u8, last: u8| byte.wrapping_sub(first) <= last - first;
    !is_within(b'!', b'~')
        | is_within(b'\'', b'*')
        | is_within(b'{', b'}')
        | is_within(b']', b'^')
        | (byte == b'"')
        | (byte == b',')
        | (byte == b'<')
        | (byte == b'>')
        | (byte == b'[')
        | (byte == b'`')
}

/// The longest stretches of `run` that are written in `alphabet`, if they have at least `shortest` bytes.
pub fn parts(
    text: &str,
    run: Range<usize>,
    shortest: usize,
    alphabet: &Alphabet,
) -> impl Iterator<Item = Range<usize>> {
    let bytes = &text.as_bytes()[..run.end];
    let mut at = run.start;
    std::iter::from_fn(move || {
        while let Some(gap) = bytes
            .get(at..at + shortest)?
            .iter()
            .rposition(|byte| !alphabet.has(*byte))
        {
            at += gap + 1;
        }
        let start = at;
        at += shortest
            + bytes[at + shortest..]
                .iter()
                .take_while(|byte| alphabet.has(**byte))
                .count();
        Some(start..at)
    })
}

/// In bits for each byte.
pub fn entropy(text: &str) -> f32 {
    let mut counts = [0_u32; 128];
    let sample = &text.as_bytes()[..text.len().min(256)];
    for byte in sample {
        counts[usize::from(byte & 127)] += 1;
    }
    counts
        .iter()
        .filter(|count| **count > 0)
        .map(|count| *count as f32 / sample.len() as f32)
        // The standard one would have every hook load the C maths library.
        .map(|share| -share * libm::log2f(share))
        .sum()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_comparisons_agree_with_the_table_on_every_byte() {
        for byte in 0..=u8::MAX {
            assert_eq!(is_gap(byte), KINDS[usize::from(byte)] == 0, "{byte}");
        }
    }
}
