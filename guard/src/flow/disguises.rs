//! The readings of a text under each usual encoding.
//!
//! Nothing is detected. The whole text is decoded at each alignment, and what comes out printable is read again, so an
//! encoding is found wherever it starts and however it is wrapped.

use super::fingerprints::MIN_LENGTH;

const MAX_LAYERS: u8 = 4;
/// How many times its own length may be read on a text's account.
const MAX_READINGS: usize = 24;

/// Also true if there is more to read than is allowed, which only a text that is made for it brings about.
pub fn any(text: &[u8], is_it: &mut dyn FnMut(&[u8]) -> bool) -> bool {
    let reversed: Vec<_> = text.iter().rev().copied().collect();
    let rotated: Vec<_> = text.iter().map(|byte| rot13(*byte)).collect();
    let mut fuel = MAX_READINGS * text.len() + 4096;
    is_it(&rotated)
        || search(text, MAX_LAYERS, &mut fuel, is_it)
        || search(&reversed, 1, &mut fuel, is_it)
}

fn search(text: &[u8], layers: u8, fuel: &mut usize, is_it: &mut dyn FnMut(&[u8]) -> bool) -> bool {
    if text.len() < MIN_LENGTH {
        return false;
    }
    *fuel = fuel.saturating_sub(text.len());
    if *fuel == 0 || is_it(text) {
        return true;
    }
    let Some(layers) = layers.checked_sub(1) else {
        return false;
    };
    let mut search = |decoded: &[u8]| search(decoded, layers, fuel, is_it);
    let unescaped: Vec<_> = percent_encoding::percent_decode(text).collect();
    if unescaped.len() < text.len() && search(&unescaped) || search(&printable(numbers(text))) {
        return true;
    }
    let alphabets: [(u32, usize, Digit); 3] = [(6, 4, base64), (4, 2, hex), (5, 8, base32)];
    alphabets.into_iter().any(|(bits, alignments, digit)| {
        let digits: Vec<_> = text.iter().filter_map(|byte| digit(*byte)).collect();
        (0..alignments.min(digits.len()))
            .any(|start| search(&printable(packed(&digits[start..], bits))))
    })
}

type Digit = fn(u8) -> Option<u8>;

pub fn base64(byte: u8) -> Option<u8> {
    match byte {
        b'A'..=b'Z' => Some(byte - b'A'),
        b'a'..=b'z' => Some(byte - b'a' + 26),
        b'0'..=b'9' => Some(byte - b'0' + 52),
        b'+' | b'-' => Some(62),
        b'/' | b'_' => Some(63),
        _ => None,
    }
}

fn base32(byte: u8) -> Option<u8> {
    match byte.to_ascii_uppercase() {
        letter @ b'A'..=b'Z' => Some(letter - b'A'),
        digit @ b'2'..=b'7' => Some(digit - b'2' + 26),
        _ => None,
    }
}

pub fn hex(byte: u8) -> Option<u8> {
    char::from(byte).to_digit(16).map(|digit| digit as u8)
}

fn rot13(byte: u8) -> u8 {
    match byte.to_ascii_lowercase() {
        b'a'..=b'm' => byte + 13,
        b'n'..=b'z' => byte - 13,
        _ => byte,
    }
}

fn packed(digits: &[u8], bits: u32) -> impl Iterator<Item = u8> {
    let mut held = 0_u32;
    let mut count = 0;
    digits.iter().filter_map(move |digit| {
        (held, count) = (held << bits | u32::from(*digit), count + bits);
        count = count.checked_sub(8)?;
        Some((held >> count) as u8)
    })
}

/// Characters by their codes, as in `[104, 105]`, `&#104;`, `0x68` and `\u0068`.
fn numbers(text: &[u8]) -> impl Iterator<Item = u8> {
    let words = text
        .split(|byte| !byte.is_ascii_alphanumeric())
        .filter(|word| (2..=5).contains(&word.len()));
    words.map(|word| {
        let word = str::from_utf8(word).unwrap_or_default();
        let hex = ["0x", "x", "u"]
            .iter()
            .find_map(|prefix| word.strip_prefix(prefix));
        hex.map_or_else(|| word.parse(), |digits| u8::from_str_radix(digits, 16))
            .unwrap_or(0)
    })
}

/// The stretches that are long enough to hold a secret. Decoding what was not encoded leaves hardly any.
fn printable(bytes: impl Iterator<Item = u8>) -> Vec<u8> {
    let mut kept = Vec::new();
    let mut start = 0;
    for byte in bytes.chain([0]) {
        if byte.is_ascii_graphic() || byte.is_ascii_whitespace() {
            kept.push(byte);
        } else if kept.len() - start < MIN_LENGTH {
            kept.truncate(start);
        } else {
            start = kept.len();
        }
    }
    kept
}
