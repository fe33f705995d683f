//! Decodes what may be text, and judges what comes out. Each decoding is shorter than its source, so nothing can swell.

use std::ops::Range;

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};

use crate::runs::{self, ESCAPE};
use crate::{Detector, Scan};

const MOST_LAYERS: u8 = 5;
const SHORTEST: usize = 16;
/// Padding, filler and rulers have less.
const LEAST_ENTROPY: f32 = 2.0;
/// A person may have to see it, and may release it.
const HIGHEST_SCORE: u8 = 70;
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

fn is_base64(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'+' | b'/' | b'-' | b'_')
}

/// Returns where it stopped reading, which for wrapped base64 or spaced hex is past `run`.
pub fn judge(scan: &mut Scan, run: Range<usize>, kinds: u8) -> usize {
    let (text, mut end) = (scan.text, run.end);
    if run.len() == 2 {
        let pairs = text.as_bytes()[run.start..].chunks(3).take_while(|it| {
            it.len() > 1 && it[..2].iter().all(u8::is_ascii_hexdigit) && it.get(2).is_none_or(u8::is_ascii_whitespace)
        });
        let span = run.start..run.start + (3 * pairs.count()).saturating_sub(1);
        if span.len() > 2 * SHORTEST {
            look_inside(
                scan,
                span.clone(),
                hex::decode(text[span.clone()].split_whitespace().collect::<String>()).ok(),
            );
        }
        return end.max(span.end);
    }
    if kinds & ESCAPE != 0 && run.len() >= SHORTEST {
        let written = &text[run.clone()];
        let escapes = written.bytes().filter(|it| matches!(it, b'%' | b'\\' | b'#')).count();
        if escapes >= 3
            && look_inside(scan, run.clone(), Some(unescaped(written)).filter(|it| it.len() + 6 <= written.len()))
        {
            return end;
        }
    }
    for mut part in runs::parts(text, run, SHORTEST, is_base64) {
        let written = &text[part.clone()];
        let digits = written.strip_prefix("0x").unwrap_or(written);
        if digits.bytes().all(|it| it.is_ascii_hexdigit()) {
            let is_text = hex::decode(&digits[..SHORTEST - 2]).is_ok_and(|it| starts_as_text(&it));
            look_inside(scan, part, is_text.then(|| hex::decode(&digits[..digits.len() & !1]).ok()).flatten());
            continue;
        }
        // In an address, a payload may follow any slash.
        let starts = [0].into_iter().chain(
            written
                .bytes()
                .enumerate()
                .take(200)
                .filter(|(_, it)| matches!(it, b'/' | b'-' | b'_'))
                .map(|(at, _)| at + 1),
        );
        let is_text = |at: &usize| {
            written.get(*at..at + SHORTEST).is_some_and(|it| {
                let mut start = [0; SHORTEST];
                BASE64.decode_slice(it, &mut start).is_ok_and(|length| starts_as_text(&start[..length]))
            })
        };
        let Some(start) = starts.into_iter().find(is_text).filter(|_| runs::entropy(written) > LEAST_ENTROPY) else {
            continue;
        };
        part.start += start;
        part.end = after_wrapped_lines(text, part.clone());
        let plain: String = text[part.clone()]
            .bytes()
            .filter(|it| is_base64(*it))
            .map(|it| match it {
                b'-' => '+',
                b'_' => '/',
                _ => it.into(),
            })
            .collect();
        part.end += text[part.end..].bytes().take(2).take_while(|it| *it == b'=').count();
        end = end.max(part.end);
        look_inside(scan, part, BASE64.decode(&plain[..plain.len() - usize::from(plain.len() % 4 == 1)]).ok());
    }
    end
}

fn after_wrapped_lines(text: &str, mut line: Range<usize>) -> usize {
    while line.len() >= 40 && line.len().is_multiple_of(4) {
        let Some(rest) = text[line.end..].strip_prefix("\r\n").or(text[line.end..].strip_prefix('\n')) else { break };
        let length = rest.bytes().take_while(|it| is_base64(*it)).count();
        if length == 0 || rest[length..].starts_with(' ') {
            break;
        }
        line = text.len() - rest.len()..text.len() - rest.len() + length;
    }
    line.end
}

/// What a hash, a key or an image decodes to does not.
fn starts_as_text(bytes: &[u8]) -> bool {
    let valid = str::from_utf8(bytes)
        .map_or_else(|error| if error.error_len().is_some() { 0 } else { error.valid_up_to() }, str::len);
    valid > 0 && bytes[..valid].iter().all(|it| *it >= b' ' || it.is_ascii_whitespace())
}

/// `%41`, `\x41`, `\u0041`, `&#65;` and `&#x41;`.
fn unescaped(written: &str) -> Vec<u8> {
    let (mut plain, mut rest) = (String::new(), written);
    while let Some(at) = rest.find(['\\', '&']) {
        plain += &rest[..at];
        rest = &rest[at..];
        let forms = [("\\x", 16, 2), ("\\u", 16, 4), ("&#x", 16, 6), ("&#", 10, 7)];
        let escape = forms.into_iter().find_map(|(start, radix, most)| {
            let digits = rest.strip_prefix(start)?;
            let (digits, after) =
                digits.split_at(digits.chars().take(most).take_while(|it| it.is_digit(radix)).count());
            Some((char::from_u32(u32::from_str_radix(digits, radix).ok()?)?, after.strip_prefix(';').unwrap_or(after)))
        });
        let (character, after) = escape.unwrap_or((rest.as_bytes()[0].into(), &rest[1..]));
        plain.push(character);
        rest = after;
    }
    percent_encoding::percent_decode_str(&(plain + rest).replace('+', " ")).collect()
}

/// Whether it found anything.
fn look_inside(scan: &mut Scan, span: Range<usize>, decoded: Option<Vec<u8>>) -> bool {
    let Some(decoded) = decoded else { return false };
    let text = String::from_utf8_lossy(&decoded);
    if scan.depth == MOST_LAYERS || !scan.spend(text.len()) {
        scan.report("encoded.layers", 55, span, "is encoded over and over, further than is followed");
        return true;
    }
    let Some(worst) = scan.inside(&text).into_iter().max_by_key(|it| it.score) else { return false };
    match worst.detector {
        Detector::PersonalData => scan.report_as(
            "encoded.personal-data",
            worst.score,
            span,
            &format!("encodes text that {}", worst.why),
            String::new(),
        ),
        Detector::Encoded => scan.report_as(&worst.rule, worst.score, span, &worst.why, worst.evidence),
        _ => scan.report_as(
            "encoded.payload",
            (worst.score + 15).clamp(55, HIGHEST_SCORE),
            span,
            &format!("encodes text that {}", worst.why),
            worst.evidence,
        ),
    }
    true
}
