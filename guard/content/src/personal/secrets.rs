//! Tokens, private keys and passwords.

use std::cell::LazyCell;
use std::ops::Range;

use super::label::{Label, Term, terms};
use crate::Scan;
use crate::rules::{PERSONAL_PRIVATE_KEY, PERSONAL_TOKEN, PERSONAL_URL_PASSWORD};
use crate::runs::{self, AT, Alphabet, DIGIT};

/// How issuers start their tokens, and the least length of the whole.
const TOKENS: [(&str, usize); 29] = [
    ("AKIA", 20),
    ("ASIA", 20),
    ("AIza", 39),
    ("ya29.", 30),
    ("ghp_", 30),
    ("gho_", 30),
    ("ghu_", 30),
    ("ghs_", 30),
    ("ghr_", 30),
    ("github_pat_", 40),
    ("glpat-", 26),
    ("sk-", 32),
    ("sk_live_", 24),
    ("rk_live_", 24),
    ("sk_test_", 24),
    ("whsec_", 30),
    ("xoxb-", 24),
    ("xoxp-", 24),
    ("xapp-", 24),
    ("npm_", 40),
    ("pypi-", 60),
    ("hf_", 34),
    ("SG.", 60),
    ("dop_v1_", 60),
    ("hvs.", 28),
    ("shpat_", 38),
    ("gsk_", 40),
    ("dckr_pat_", 30),
    ("AGE-SECRET-KEY-1", 60),
];
const PLACEHOLDERS: [&str; 14] = [
    "example",
    "xxxx",
    "your",
    "sample",
    "placeholder",
    "changeme",
    "redacted",
    "dummy",
    "...",
    "$",
    "12345678",
    "abcdefg",
    "secret",
    "password",
];
const USUAL_PASSWORDS: [&str; 14] = [
    "pass", "passwd", "pwd", "pw", "token", "bar", "postgres", "root", "guest", "admin", "test",
    "pat", "p", "b",
];
const LABELS: [Term; 10] = terms([
    "password",
    "passwd",
    "passphrase",
    "secret",
    "token ",
    "api key",
    "apikey",
    "access key",
    "private key",
    "bearer",
]);
const NO_SECRETS: [Term; 5] = terms(["next", "page", "hash", "sha", " id "]);
const PASSWORDS: [Term; 3] = terms([" password ", " passcode ", " passphrase "]);
const MIN_ISSUED_LENGTH: usize = 20;
const MAX_KEY_LENGTH: usize = 16 << 10;

fn is_placeholder(text: &str) -> bool {
    let text = text[..text.len().min(200)].to_ascii_lowercase();
    PLACEHOLDERS
        .iter()
        .any(|placeholder| text.contains(placeholder))
}

pub fn judge(scan: &mut Scan, run: Range<usize>, kinds: u8) {
    let text = scan.text;
    let is_strict = scan.options.masks_contacts;
    if kinds & AT != 0 {
        for (at, _) in text[run.clone()].match_indices("://") {
            if let Some(span) = password_in_url(text, run.start + at + 3..run.end) {
                scan.report(PERSONAL_URL_PASSWORD, span);
            }
        }
    }
    let shortest = if kinds & DIGIT == 0 {
        MIN_ISSUED_LENGTH
    } else {
        7
    };
    for mut part in runs::parts(text, run, shortest, const { &Alphabet::with("_-.+/!#~@") }) {
        // The letter of `\n` in a JSON string.
        part.start += usize::from(text[..part.start].ends_with('\\'));
        let span = part.start..part.start + text[part].trim_end_matches('.').len();
        let mut is_found = false;
        for token in runs::parts(
            text,
            span.clone(),
            MIN_ISSUED_LENGTH,
            const { &Alphabet::with("_-.") },
        ) {
            if is_issued(&text[token.clone()], is_strict) {
                scan.report(PERSONAL_TOKEN, token);
                is_found = true;
            }
        }
        if !is_found && kinds & DIGIT != 0 && is_labelled(text, span.clone(), is_strict) {
            scan.report(PERSONAL_TOKEN, span);
        }
    }
}

fn is_labelled(text: &str, span: Range<usize>, is_strict: bool) -> bool {
    let before = &text[..span.start];
    let written = &text[span.clone()];
    let after = &text[span.end..];
    let has = |test: fn(&u8) -> bool| written.as_bytes().iter().any(test);
    let sign = before
        .bytes()
        .rfind(|byte| !matches!(byte, b' ' | b'"' | b'\''));
    let is_value = matches!(sign, Some(b':' | b'=')) && !before.ends_with("::")
        || before.ends_with("earer ")
        || before.ends_with(" is ");
    if !is_value
        || after.starts_with(['(', ':', '<', '['])
        || !has(u8::is_ascii_digit)
        || !has(u8::is_ascii_alphabetic)
        || written.contains('.')
        || written.contains("//")
    {
        return false;
    }
    let label = LazyCell::new(|| Label::before(text, span.start));
    // A person's password need not look random. One in a sentence is seldom an example of configuration.
    let is_told = || {
        let line = before
            .bytes()
            .rev()
            .take(60)
            .take_while(|byte| *byte != b'\n');
        !before.ends_with(['"', '\'', '='])
            && label.has(14, &PASSWORDS)
            && line.filter(u8::is_ascii_alphabetic).count() > 12
    };
    let is_random = || {
        written.len() >= 12
            && (written.len() >= 32 && !written.contains('_')
                || has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase))
            && label.has(18, &LABELS)
            && !label.has(24, &NO_SECRETS)
            && runs::entropy(written) > 3.2
            && !is_placeholder(written)
    };
    is_strict && is_told() || is_random()
}

/// A strict policy also masks what only has the form.
fn is_issued(token: &str, is_strict: bool) -> bool {
    let is_signed = || {
        token.starts_with("eyJ")
            && matches!(token.split('.').collect::<Vec<_>>()[..], [_, claims, signature] if claims.starts_with("eyJ") && signature.len() >= 20)
    };
    let first = token.as_bytes()[0];
    let has_form = TOKENS.iter().any(|(start, length)| {
        start.as_bytes()[0] == first && token.len() >= *length && token.starts_with(start)
    }) && token
        .bytes()
        .any(|byte| byte.is_ascii_digit() || byte.is_ascii_uppercase());
    (has_form || is_signed()) && runs::entropy(token) > 3.0 && (is_strict || !is_placeholder(token))
}

/// `rest` follows the `://`.
fn password_in_url(text: &str, rest: Range<usize>) -> Option<Range<usize>> {
    let start = rest.start;
    let (login, host) = text[rest].split('/').next()?.rsplit_once('@')?;
    let (user, password) = login.split_once(':')?;
    // In `image:tag@sha256:…` and `host:8080?to=a@b`, the `@` ends no login.
    let after_port = password.trim_start_matches(|character: char| character.is_ascii_digit());
    let has_query = after_port.len() < password.len()
        && after_port.starts_with(['?', '#'])
        && after_port.contains('=');
    if has_query || host.starts_with("sha256:") || host.starts_with("sha512:") {
        return None;
    }
    let is_real = password.len() > 3
        && password != user
        && !USUAL_PASSWORDS.contains(&&*password.to_ascii_lowercase())
        && !is_placeholder(password);
    is_real.then(|| start + user.len() + 1..start + login.len())
}

pub fn private_keys(scan: &mut Scan) {
    let text = scan.text;
    let mut at = 0;
    // Far quicker than `find`.
    if !text.contains("PRIVATE KEY") {
        return;
    }
    while let Some(header) = text[at..].find("PRIVATE KEY").map(|offset| at + offset) {
        at = header + "PRIVATE KEY".len();
        let before = &text.as_bytes()[header.saturating_sub(24)..header];
        let Some(start) = before
            .windows(10)
            .position(|window| window == b"-----BEGIN")
            .map(|offset| header - before.len() + offset)
        else {
            continue;
        };
        let body = text[at..]
            .trim_start_matches(" BLOCK")
            .trim_start_matches('-');
        let length = (body.bytes().take(MAX_KEY_LENGTH).enumerate())
            .take_while(|(at, byte)| {
                (byte.is_ascii_alphanumeric()
                    || byte.is_ascii_whitespace()
                    || b"+/=\\:,-".contains(byte))
                    && !body[*at..].starts_with("-----")
            })
            .count();
        let (material, after) = body.split_at(length);
        let Some(last_line) = material
            .rsplit([' ', '\r', '\n', '\\'])
            .find(|line| line.len() >= 24)
        else {
            continue;
        };
        let footer = after.strip_prefix("-----END").and_then(|footer| {
            footer
                .as_bytes()
                .windows(5)
                .take(40)
                .position(|window| window == b"-----")
        });
        // A key that was cut short ends with its last full line, and what follows is someone's text.
        let cut_short = || {
            material
                .rfind(last_line)
                .map_or(length, |start| start + last_line.len())
        };
        at = text.len() - body.len()
            + footer.map_or_else(cut_short, |dashes| length + "-----END".len() + dashes + 5);
        scan.report(PERSONAL_PRIVATE_KEY, start..at);
    }
}
