//! Decodes what may be text, and judges what comes out. Each decoding is shorter than its source, so nothing can swell.

use std::ops::Range;

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use crate::rules::{ENCODED_LAYERS, ENCODED_PAYLOAD, ENCODED_PERSONAL_DATA};
use crate::runs::{self, Alphabet, ESCAPE};
use crate::{Detector, Scan, everything, without_colours};

const MAX_LAYERS: u8 = 5;
const MIN_LENGTH: usize = 16;
/// Padding, filler and rulers have less.
const MIN_ENTROPY: f32 = 2.0;
/// A user's rule with less only takes note, and being encoded does not change that.
const MIN_SCORE: u8 = 25;
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

const IN_BASE64: Alphabet = Alphabet::with("+/-_");

/// Returns where it stopped reading, which for wrapped lines or spaced hex is past `run`.
pub fn judge(scan: &mut Scan, run: Range<usize>, kinds: u8) -> usize {
    if run.len() == 2 {
        return judge_spaced_hex(scan, run.start).max(run.end);
    }
    if run.len() < MIN_LENGTH || kinds & ESCAPE != 0 && judge_escapes(scan, run.clone()) {
        return run.end;
    }
    let text = scan.text;
    let mut end = run.start;
    for mut part in runs::parts(text, run.clone(), MIN_LENGTH, &IN_BASE64) {
        // The letter of `\n` in a JSON string.
        part.start += usize::from(text[..part.start].ends_with('\\'));
        if part.start >= end {
            end = judge_hex(scan, part.clone())
                .or_else(|| judge_base64(scan, part))
                .unwrap_or(end);
        }
    }
    end.max(run.end)
}

fn judge_spaced_hex(scan: &mut Scan, start: usize) -> usize {
    let text = scan.text;
    let mut pairs = 0_usize;
    for chunk in text.as_bytes()[start..].chunks(3) {
        if chunk.len() < 2 || !chunk[..2].iter().all(u8::is_ascii_hexdigit) {
            break;
        }
        pairs += 1;
        if !chunk.get(2).is_some_and(u8::is_ascii_whitespace) {
            break;
        }
    }
    let span = start..start + (3 * pairs).saturating_sub(1);
    if span.len() > 2 * MIN_LENGTH
        && let Ok(bytes) = hex::decode(text[span.clone()].split_whitespace().collect::<String>())
        && starts_as_text(&bytes[..MIN_LENGTH / 2])
    {
        judge_decoded(scan, span.clone(), &bytes);
    }
    span.end
}

/// Whether it found anything.
fn judge_escapes(scan: &mut Scan, run: Range<usize>) -> bool {
    let written = &scan.text[run.clone()];

    let escapes = written
        .bytes()
        .filter(|byte| matches!(byte, b'%' | b'\\' | b'#'));
    if escapes.count() < 2 {
        return false;
    }
    let plain = unescaped(written);
    plain.len() + 4 <= written.len() && judge_decoded(scan, run, &plain)
}

/// Where it ends, if it is hex.
fn judge_hex(scan: &mut Scan, part: Range<usize>) -> Option<usize> {
    let text = scan.text;
    let written = &text[part.clone()];
    let (before, digits) = written.split_at(
        written
            .bytes()
            .rposition(|byte| !byte.is_ascii_hexdigit())
            .map_or(0, |at| at + 1),
    );
    if digits.len() < MIN_LENGTH || !before.is_empty() && !before.ends_with(['/', '-', '_', 'x']) {
        return None;
    }
    let mut first = [0; MIN_LENGTH / 2];
    if hex::decode_to_slice(&digits[..MIN_LENGTH], &mut first).is_err() || !starts_as_text(&first) {
        return before.is_empty().then_some(part.end);
    }
    let span = with_wrapped_lines(text, part.end - digits.len()..part.end, |byte| {
        byte.is_ascii_hexdigit()
    });
    let digits: Vec<u8> = text[span.clone()]
        .bytes()
        .filter(u8::is_ascii_hexdigit)
        .collect();
    judge_decoded(
        scan,
        span.clone(),
        &hex::decode(&digits[..digits.len() & !1]).ok()?,
    );
    Some(span.end)
}

/// Where it ends, if it decodes to text.
fn judge_base64(scan: &mut Scan, part: Range<usize>) -> Option<usize> {
    let text = scan.text;
    let written = &text.as_bytes()[part.clone()];
    let standard = |byte: u8| match byte {
        b'-' => b'+',
        b'_' => b'/',
        _ => byte,
    };
    let is_text = |at: &usize| {
        written[*at..]
            .first_chunk::<MIN_LENGTH>()
            .is_some_and(|first| {
                let mut bytes = [0; MIN_LENGTH];
                // These letters would make it start in the middle of a character.
                !matches!(first[0], b'g'..=b'v')
                    && BASE64
                        .decode_slice(first.map(standard), &mut bytes)
                        .is_ok_and(|length| starts_as_text(&bytes[..length]))
            })
    };
    // In an address, a payload may follow any slash.
    let head = &written[..written.len().saturating_sub(MIN_LENGTH).min(200)];
    let after_marks = memchr::memchr3_iter(b'/', b'-', b'_', head).map(|mark| mark + 1);
    let mut starts = std::iter::once(0).chain(after_marks);
    let start = part.start + starts.find(is_text)?;
    if runs::entropy(&text[part.clone()]) <= MIN_ENTROPY {
        return None;
    }
    let mut span = with_wrapped_lines(text, start..part.end, |byte| IN_BASE64.has(byte));
    let unwrapped = text[span.clone()].replace("\\n", "").replace("\\r", "");
    let plain: Vec<u8> = unwrapped
        .bytes()
        .filter(|byte| IN_BASE64.has(*byte))
        .map(standard)
        .collect();
    span.end += text[span.end..]
        .bytes()
        .take(2)
        .take_while(|byte| *byte == b'=')
        .count();
    // One letter more than a multiple of four holds no whole byte.
    let usable = plain.len() - usize::from(plain.len() % 4 == 1);
    let decoded = BASE64.decode(&plain[..usable]).ok()?;
    judge_decoded(scan, span.clone(), &decoded);
    Some(span.end)
}

fn with_wrapped_lines(text: &str, first: Range<usize>, belongs: fn(u8) -> bool) -> Range<usize> {
    let mut line = first.clone();
    while line.len() >= MIN_LENGTH {
        let breaks = ["\r\n", "\n", "\\r\\n", "\\n"];
        let Some(rest) = breaks
            .iter()
            .find_map(|line_break| text[line.end..].strip_prefix(line_break))
        else {
            break;
        };
        let rest = rest.trim_start_matches([' ', '\t']);
        let length = rest.bytes().take_while(|byte| belongs(*byte)).count();
        let starts_prose = length < 8
            && rest[length..].starts_with(|next: char| next == ' ' || next.is_alphabetic());
        let is_wrapped = line.len().is_multiple_of(4)
            || length >= line.len()
            || line != first
            || rest[length..].starts_with('=');
        if length == 0 || starts_prose || !is_wrapped {
            break;
        }
        line = text.len() - rest.len()..text.len() - rest.len() + length;
    }
    first.start..line.end
}

/// What a hash, a key or an image decodes to does not.
fn starts_as_text(bytes: &[u8]) -> bool {
    let valid = match str::from_utf8(bytes) {
        Ok(text) => text.len(),
        // The sample ends inside a character.
        Err(error) if error.error_len().is_none() => error.valid_up_to(),
        Err(_) => return false,
    };
    valid > 0
        && bytes[..valid]
            .iter()
            .all(|byte| *byte >= b' ' || byte.is_ascii_whitespace())
}

/// `%41`, `\x41`, `\u0041`, `&#65;` and `&#x41;`.
fn unescaped(written: &str) -> Vec<u8> {
    let mut plain = String::new();
    let mut rest = written;
    while let Some(at) = rest.find(['\\', '&']) {
        plain += &rest[..at];
        rest = &rest[at..];
        let forms = [
            ("\\x", 16, 2),
            ("\\u", 16, 4),
            ("&#x", 16, 6),
            ("&#", 10, 7),
        ];
        let escape = forms.into_iter().find_map(|(start, radix, most)| {
            let digits = rest.strip_prefix(start)?;
            let (digits, after) = digits.split_at(
                digits
                    .chars()
                    .take(most)
                    .take_while(|digit| digit.is_digit(radix))
                    .count(),
            );
            Some((
                char::from_u32(u32::from_str_radix(digits, radix).ok()?)?,
                after.strip_prefix(';').unwrap_or(after),
            ))
        });
        let (character, after) = escape.unwrap_or((rest.as_bytes()[0].into(), &rest[1..]));
        plain.push(character);
        rest = after;
    }
    percent_encoding::percent_decode_str(&(plain + rest).replace('+', " ")).collect()
}

fn judge_decoded(scan: &mut Scan, span: Range<usize>, bytes: &[u8]) -> bool {
    let decoded = String::from_utf8_lossy(bytes);
    look_inside(scan, span, &without_colours(&decoded), everything)
}

/// Whether it found anything in `text`, which is what `span` stands for.
pub fn look_inside(scan: &mut Scan, span: Range<usize>, text: &str, judge: fn(&mut Scan)) -> bool {
    if scan.depth >= MAX_LAYERS || !scan.spend(text.len()) {
        scan.report(ENCODED_LAYERS, span);
        return true;
    }
    let found = scan.inside(text, judge);
    let worst = |is_personal: bool| {
        found
            .iter()
            .filter(|finding| finding.score >= MIN_SCORE)
            .filter(|finding| finding.data_kind().is_some() == is_personal)
            .max_by_key(|finding| finding.score)
    };
    for (rule, inner) in [
        (ENCODED_PAYLOAD, worst(false)),
        (ENCODED_PERSONAL_DATA, worst(true)),
    ] {
        let Some(inner) = inner else { continue };
        if inner.detector == Detector::Encoded {
            scan.add(
                &inner.rule,
                inner.score,
                span.clone(),
                &inner.why,
                &inner.evidence,
            );
        } else {
            let why = format!("encodes text that {}", inner.why);
            scan.report_as(rule, span.clone(), &why, &inner.evidence);
        }
    }
    !found.is_empty()
}
