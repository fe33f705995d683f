//! Finding rare bytes, many at a time, where `memchr` takes too few.

use memchr::{memchr2_iter, memchr3_iter};

const BLOCK: usize = 16;

/// The first place from `from` on whose byte `is_wanted`. That must only compare, so that a block takes a few
/// vector instructions.
#[inline(always)]
pub fn next(bytes: &[u8], from: usize, is_wanted: impl Fn(u8) -> bool) -> Option<usize> {
    let mut at = from;
    while let Some(block) = bytes.get(at..)?.first_chunk::<BLOCK>()
        && block
            .iter()
            .fold(0, |any, byte| any | u8::from(is_wanted(*byte)))
            == 0
    {
        at += BLOCK;
    }
    bytes[at..]
        .iter()
        .position(|byte| is_wanted(*byte))
        .map(|offset| at + offset)
}

/// A byte of ones for each byte of `block` that `is_wanted`, the first in the lowest place. As for [`next`],
/// `is_wanted` must only compare.
#[inline(always)]
pub fn flags(block: &[u8; BLOCK], is_wanted: impl Fn(u8) -> bool) -> u128 {
    let mut flags = [0_u8; BLOCK];
    for (flag, byte) in flags.iter_mut().zip(block) {
        *flag = if is_wanted(*byte) { 0xff } else { 0 };
    }
    u128::from_le_bytes(flags)
}

/// The places of these bytes, in order.
pub fn all(bytes: &[u8], [a, b, c, d, e]: [u8; 5]) -> impl Iterator<Item = usize> {
    let mut some = memchr3_iter(a, b, c, bytes).peekable();
    let mut others = memchr2_iter(d, e, bytes).peekable();
    std::iter::from_fn(move || {
        some.next_if(|at| others.peek().is_none_or(|other| at < other))
            .or_else(|| others.next())
    })
}
