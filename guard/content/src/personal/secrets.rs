//! Tokens, private keys and passwords.

use std::ops::Range;

use super::follows;
use crate::Scan;
use crate::runs::{self, AT, DIGIT};

const SCORE: u8 = 40;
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
const USUAL_PASSWORDS: [&str; 14] =
    ["pass", "passwd", "pwd", "pw", "token", "bar", "postgres", "root", "guest", "admin", "test", "pat", "p", "b"];
const LABELS: [&str; 10] = [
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
];
const LONGEST_KEY: usize = 16 << 10;

fn is_placeholder(text: &str) -> bool {
    let text = text[..text.len().min(200)].to_ascii_lowercase();
    PLACEHOLDERS.iter().any(|it| text.contains(it))
}

pub fn judge(scan: &mut Scan, run: Range<usize>, kinds: u8) {
    let text = scan.text;
    if kinds & AT != 0
        && let Some(span) = password_in_url(text, run.clone())
    {
        scan.report_as("personal.url-password", SCORE, span, "holds a password in an address", String::new());
    }
    for part in runs::parts(text, run, 12, |it| it.is_ascii_alphanumeric() || b"_-.+/!#~".contains(&it)) {
        let written = text[part.clone()].trim_end_matches(['.', '!']);
        let span = part.start..part.start + written.len();
        let issued = runs::parts(text, span.clone(), 20, |it| !b"/+!#~".contains(&it))
            .find(|it| is_issued(&text[it.clone()], scan.options.masks_contacts));
        let is_labelled = || {
            let has = |test: fn(&u8) -> bool| written.as_bytes().iter().any(test);
            let is_value = text[..span.start].trim_end_matches([' ', '"', '\'']).ends_with([':', '='])
                || text[..span.start].ends_with("earer ")
                || text[..span.start].ends_with(" is ");
            let is_random = has(u8::is_ascii_digit)
                && (has(u8::is_ascii_uppercase) && has(u8::is_ascii_lowercase) || written.len() >= 32);
            is_value
                && is_random
                && !written.contains("//")
                && !written.contains('.')
                && !text[span.end..].starts_with(['(', ':', '<'])
                && follows(text, span.start, 18, &LABELS)
                && !follows(text, span.start, 24, &["next", "page", "hash", "sha", " id "])
                && runs::entropy(written) > 3.2
                && !is_placeholder(written)
        };
        if let Some(span) = issued.or_else(|| (kinds & DIGIT != 0 && is_labelled()).then_some(span.clone())) {
            scan.report_as("personal.token", SCORE, span, "holds a token or a password", String::new());
        }
    }
}

/// A strict policy also masks what only has the form.
fn is_issued(token: &str, is_strict: bool) -> bool {
    let is_signed = || {
        token.starts_with("eyJ")
            && matches!(token.split('.').collect::<Vec<_>>()[..], [_, claims, signature] if claims.starts_with("eyJ") && signature.len() >= 20)
    };
    let has_form = TOKENS.iter().any(|(start, length)| token.len() >= *length && token.starts_with(start))
        && token.bytes().any(|it| it.is_ascii_digit() || it.is_ascii_uppercase());
    (has_form || is_signed()) && runs::entropy(token) > 3.0 && (is_strict || !is_placeholder(token))
}

fn password_in_url(text: &str, run: Range<usize>) -> Option<Range<usize>> {
    let start = run.start + text[run.clone()].find("://")? + 3;
    let (login, _) = text[start..run.end].split('/').next()?.rsplit_once('@')?;
    let (user, password) = login.split_once(':')?;
    let is_real = password.len() > 3
        && password != user
        && !USUAL_PASSWORDS.contains(&&*password.to_ascii_lowercase())
        && !is_placeholder(password);
    is_real.then(|| start + user.len() + 1..start + login.len())
}

pub fn private_keys(scan: &mut Scan) {
    let (text, mut at) = (scan.text, 0);
    while let Some(header) = text[at..].find("PRIVATE KEY").map(|it| at + it) {
        at = header + "PRIVATE KEY".len();
        let before = &text.as_bytes()[header.saturating_sub(24)..header];
        let Some(start) = before.windows(10).position(|it| it == b"-----BEGIN").map(|it| header - before.len() + it)
        else {
            continue;
        };
        let body = text[at..].trim_start_matches(" BLOCK").trim_start_matches('-');
        let length = body
            .bytes()
            .take(LONGEST_KEY)
            .take_while(|it| it.is_ascii_alphanumeric() || it.is_ascii_whitespace() || b"+/=\\:,-".contains(it))
            .count();
        let body_start = text.len() - body.len();
        let material = &body[..body[..length].find("-----END").unwrap_or(length)];
        if material.split([' ', '\n', '\\']).any(|it| it.len() >= 24) {
            let footer = body[material.len()..]
                .strip_prefix("-----END")
                .and_then(|it| it.get(..it.len().min(40))?.find("-----"))
                .map_or(0, |it| it + 13);
            at = body_start + material.len() + footer;
            scan.report_as("personal.private-key", 45, start..at, "holds a private key", String::new());
        }
    }
}
