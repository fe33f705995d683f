//! The stretches without spaces that are not plain words. Secrets, addresses and encodings are among them.

use std::ops::Range;

const IN_RUN: u8 = 1;
pub const DIGIT: u8 = 2;
pub const AT: u8 = 4;
pub const ESCAPE: u8 = 8;
const SHORTEST_TOKEN: usize = 16;

const KINDS: [u8; 256] = {
    let (mut table, mut byte) = ([0; 256], 0_u8);
    while byte < 128 {
        table[byte as usize] = match byte {
            b'0'..=b'9' => IN_RUN | DIGIT,
            b'@' => IN_RUN | AT,
            b'%' | b'\\' | b'#' => IN_RUN | ESCAPE,
            b'a'..=b'z'
            | b'A'..=b'Z'
            | b'+'
            | b'/'
            | b'='
            | b'_'
            | b'-'
            | b'.'
            | b':'
            | b'&'
            | b';'
            | b'!'
            | b'$'
            | b'~'
            | b'?' => IN_RUN,
            _ => 0,
        };
        byte += 1;
    }
    table
};

/// Each with the kinds of character in it.
pub fn of(text: &str) -> impl Iterator<Item = (Range<usize>, u8)> {
    let (bytes, mut at) = (text.as_bytes(), 0);
    std::iter::from_fn(move || {
        while at < bytes.len() {
            let (start, mut kinds) = (at, 0);
            while let Some(kind) = bytes.get(at).map(|it| KINDS[*it as usize]).filter(|it| *it != 0) {
                (kinds, at) = (kinds | kind, at + 1);
            }
            at += 1;
            if kinds > IN_RUN || at - start > SHORTEST_TOKEN {
                return Some((start..at - 1, kinds));
            }
        }
        None
    })
}

/// The longest stretches of `run` whose bytes all `belong`, if they have at least `shortest`.
pub fn parts(
    text: &str,
    run: Range<usize>,
    shortest: usize,
    belongs: impl Fn(u8) -> bool,
) -> impl Iterator<Item = Range<usize>> {
    let mut at = run.start;
    let long_enough = if run.len() >= shortest { &text.as_bytes()[run] } else { &[] };
    long_enough.split(move |it| !belongs(*it)).filter_map(move |part| {
        at += part.len() + 1;
        (part.len() >= shortest).then(|| at - 1 - part.len()..at - 1)
    })
}

/// In bits for each byte.
pub fn entropy(text: &str) -> f32 {
    let mut counts = [0_u32; 128];
    let sample = &text.as_bytes()[..text.len().min(256)];
    sample.iter().for_each(|it| counts[usize::from(it & 127)] += 1);
    counts
        .iter()
        .filter(|it| **it > 0)
        .map(|it| *it as f32 / sample.len() as f32)
        .map(|share| -share * share.log2())
        .sum()
}
