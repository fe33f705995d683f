//! Keyed fingerprints of secrets, and the places where a text holds one.
//!
//! The flow history's fingerprints only say whether a call holds a secret, and ignore case and punctuation. Masking
//! needs exact places, and must spare a text that is merely similar.

use std::collections::HashMap;
use std::ops::Range;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::decoding::{Decoding, has_colours};
use super::entries::{Entry, Role};
use crate::flow::values::looks_random;

/// How many bytes of a secret decide where a digest is worth computing. No shorter secret is recognised.
const START_LENGTH: usize = 5;
/// A long random secret is also recognised by pieces of this length, since output is often cut.
const PIECE_LENGTH: usize = 16;
const MAX_PIECES: usize = 8;
const MAX_LAYERS: u8 = 3;

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Key([u64; 4]);

/// Where a secret is kept.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Source {
    pub name: String,
    /// Relative to the project.
    pub file: String,
}

/// All that is stored of a secret.
#[derive(Serialize, Deserialize)]
pub struct Secret {
    source: Source,
    whole: Fingerprint,
    pieces: Vec<Fingerprint>,
}

/// The length, 16 keyed bits of the start, and the keyed digest.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct Fingerprint(usize, u16, u64);

/// The secrets of one project, ready to be searched for.
pub struct Index {
    key: Key,
    sources: Vec<Source>,
    /// One bit for each start. It spares nearly every position the look-up.
    starts: Vec<u64>,
    /// The lengths of the fingerprints with each start.
    lengths: HashMap<u16, Vec<usize>>,
    /// The place in `sources` for each digest.
    digests: HashMap<u64, usize>,
}

/// A place where a text holds a secret.
pub struct Match<'a> {
    pub span: Range<usize>,
    pub source: &'a Source,
}

impl Secret {
    pub fn digest(&self) -> u64 {
        self.whole.2
    }
}

impl Key {
    pub fn random() -> Self {
        Self([(); 4].map(|()| getrandom::u64().expect("the kernel provides random bytes")))
    }

    /// None if `value` is too short to be recognised.
    pub fn secret(self, value: &str, file: &str, entry: &Entry) -> Option<Secret> {
        let plain = Decoding::Quoting.apply(value.as_bytes());
        if plain.len() < START_LENGTH {
            return None;
        }
        let mut pieces = Vec::new();
        // Parts of a private key are in its certificate too, and all JSON web tokens start alike.
        if plain.len() > PIECE_LENGTH && entry.role != Role::KeyLine && !value.starts_with("eyJ") {
            let first = plain.chunks_exact(PIECE_LENGTH).take(MAX_PIECES);
            for piece in first.chain(plain.rchunks_exact(PIECE_LENGTH).take(1)) {
                if looks_random(&String::from_utf8_lossy(piece)) {
                    pieces.push(self.fingerprint(piece));
                }
            }
        }
        Some(Secret {
            source: Source {
                name: entry.label(),
                file: file.into(),
            },
            whole: self.fingerprint(&plain),
            pieces,
        })
    }

    /// As [`Secret::digest`] gives it.
    pub fn digest_of(self, value: &str) -> u64 {
        self.digest(&Decoding::Quoting.apply(value.as_bytes()))
    }

    fn fingerprint(self, bytes: &[u8]) -> Fingerprint {
        Fingerprint(bytes.len(), self.start(bytes), self.digest(bytes))
    }

    fn start(self, bytes: &[u8]) -> u16 {
        let mut first = [0; 8];
        first[..START_LENGTH].copy_from_slice(&bytes[..START_LENGTH]);
        (u64::from_le_bytes(first).wrapping_mul(self.0[0] | 1) >> 48) as u16
    }

    fn digest(self, bytes: &[u8]) -> u64 {
        let key = self.0.map(u64::to_le_bytes);
        let digest = Sha256::new_with_prefix(key.as_flattened()).chain_update(bytes);
        u64::from_le_bytes(*digest.finalize().first_chunk().expect("it has 32 bytes"))
    }
}

impl Index {
    pub(super) fn new<'a>(key: Key, secrets: impl Iterator<Item = &'a Secret>) -> Self {
        let mut index = Self {
            key,
            sources: Vec::new(),
            starts: vec![0; 1 << 10],
            lengths: HashMap::new(),
            digests: HashMap::new(),
        };
        for secret in secrets {
            for &Fingerprint(length, start, digest) in secret.pieces.iter().chain([&secret.whole]) {
                index.starts[usize::from(start / 64)] |= 1 << (start % 64);
                let lengths = index.lengths.entry(start).or_default();
                if !lengths.contains(&length) {
                    lengths.push(length);
                }
                index.digests.entry(digest).or_insert(index.sources.len());
            }
            index.sources.push(secret.source.clone());
        }
        index
    }

    pub fn is_empty(&self) -> bool {
        self.sources.is_empty()
    }

    /// In the order of the text. Matches that overlap are joined.
    pub fn find(&self, text: &str) -> Vec<Match<'_>> {
        let mut matches = self.find_in_layers(text.as_bytes(), MAX_LAYERS);
        matches.sort_by_key(|found| (found.span.start, std::cmp::Reverse(found.span.end)));
        matches.dedup_by(|next, kept| {
            let is_joined = next.span.start < kept.span.end
                || next.span.start == kept.span.end && next.source == kept.source;
            if is_joined {
                kept.span.end = kept.span.end.max(next.span.end);
            }
            is_joined
        });
        // A piece may start or end within a character.
        for Match { span, .. } in &mut matches {
            while !text.is_char_boundary(span.start) {
                span.start -= 1;
            }
            while !text.is_char_boundary(span.end) {
                span.end += 1;
            }
        }
        matches
    }

    fn find_in_layers(&self, text: &[u8], layers: u8) -> Vec<Match<'_>> {
        if text.len() < START_LENGTH {
            return Vec::new();
        }
        let mut matches = traced(Decoding::Quoting, text, |plain| self.find_exactly(plain));
        let Some(layers) = layers.checked_sub(1) else {
            return matches;
        };
        let find_below = |decoded: &[u8]| {
            // Each decoding shortens what it changes.
            if decoded.len() == text.len() {
                return Vec::new();
            }
            self.find_in_layers(decoded, layers)
        };
        if has_colours(text) {
            matches.extend(traced(Decoding::Colours, text, find_below));
        }
        if text.iter().any(|byte| b"%\\&".contains(byte)) {
            matches.extend(traced(Decoding::Escapes, text, find_below));
        }
        for encoding in Decoding::ENCODINGS {
            matches.extend(traced(encoding, text, find_below));
        }
        matches
    }

    fn find_exactly(&self, text: &[u8]) -> Vec<Match<'_>> {
        let mut matches = Vec::new();
        for (at, window) in text.windows(START_LENGTH).enumerate() {
            let start = self.key.start(window);
            if self.starts[usize::from(start / 64)] & 1 << (start % 64) == 0 {
                continue;
            }
            for length in &self.lengths[&start] {
                if let Some(candidate) = text.get(at..at + length)
                    && let Some(source) = self.digests.get(&self.key.digest(candidate))
                {
                    matches.push(Match {
                        span: at..at + length,
                        source: &self.sources[*source],
                    });
                }
            }
        }
        matches
    }
}

/// What `find` finds in the decoded text, at its places in `text`.
fn traced<'a>(
    decoding: Decoding,
    text: &[u8],
    find: impl Fn(&[u8]) -> Vec<Match<'a>>,
) -> Vec<Match<'a>> {
    let mut matches = find(&decoding.apply(text));
    decoding.trace_back(text, matches.iter_mut().map(|found| &mut found.span));
    matches
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};

    use super::*;

    const SECRET: &str = "ot\"ter &$gravé/77!";

    fn index_of(value: &str) -> Index {
        let key = Key::random();
        let entry = Entry {
            name: "PASS".into(),
            value: value.into(),
            role: Role::Named,
        };
        Index::new(key, key.secret(value, ".env", &entry).iter())
    }

    fn found<'a>(index: &Index, text: &'a str) -> Vec<&'a str> {
        let matches = index.find(text).into_iter();
        matches.map(|found| &text[found.span]).collect()
    }

    #[test]
    fn a_secret_is_found_exactly_however_it_is_printed() {
        let index = index_of(SECRET);
        for printed in [
            SECRET,
            r#"ot\"ter \u0026$grav\u00e9\/77!"#,
            "ot\"ter &$$gravé/77!",
            "ot%22ter+%26%24grav%C3%A9%2F77%21",
            "ot%2522ter%2520%2526%2524grav%25C3%25A9%252F77%2521",
            "ot&quot;ter &amp;$grav&#233;/77&#x21;",
            "ot\"\x1b[01;31m\x1b[Kter\x1b[m\x1b[K &$gravé/77!",
            "ot\"ter &$gra\r\nvé/77!",
            &hex::encode(SECRET),
            &URL_SAFE_NO_PAD.encode(SECRET),
        ] {
            assert_eq!(found(&index, &format!("é: {printed} (end)")), [printed]);
        }
        assert!(found(&index, "ot\"ter &$gravé/78! Otter gravel").is_empty());
    }

    #[test]
    fn base64_is_read_at_each_offset_and_across_lines() {
        let index = index_of(SECRET);
        for before in ["", "a", "ab", "user:"] {
            let mut encoded = STANDARD.encode(format!("{before}{SECRET}\n"));
            encoded.insert(12, '\n');
            let text = format!("Basic/{encoded}");
            let matches = found(&index, &text);
            assert_eq!(matches.len(), 1, "{text}");
            assert!(matches[0].len() > SECRET.len() * 4 / 3, "{text}");
        }
    }

    #[test]
    fn the_start_of_a_long_random_secret_is_found_and_words_of_a_phrase_are_not() {
        let token = index_of("q8Zr2LmX0vTk41WsB7nY3cHd9PfG5jEa");
        assert_eq!(found(&token, "q8Zr2LmX0vTk41Ws…"), ["q8Zr2LmX0vTk41Ws"]);
        let phrase = index_of("otter-gravel-for-development");
        assert!(found(&phrase, "built-for-development").is_empty());
    }
}
