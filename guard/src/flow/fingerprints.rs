//! Recognising a secret again without keeping it.
//!
//! A secret is cut into pieces of letters and digits, so that spacing, case and splitting do not hide it. The pieces do
//! not slide: from overlapping ones, whoever has the key could guess the secret a character at a time.

use std::collections::HashMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::disguises;

pub const MIN_LENGTH: usize = 8;
const PIECE: usize = 16;
const MAX_PIECES: usize = 64;

#[derive(Clone, Copy)]
pub struct Key([u8; 32]);

/// A piece's length, 16 bits of its start, its keyed digest, the second at which it was seen, and whether that was in
/// private data.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Fingerprint(u8, u16, u64, i64, bool);

impl Fingerprint {
    pub fn time(&self) -> Timestamp {
        Timestamp::from_second(self.3).unwrap_or_default()
    }

    pub fn is_private(&self) -> bool {
        self.4
    }

    pub fn digest(&self) -> u64 {
        self.2
    }
}

impl Key {
    pub fn from(bytes: &[u8]) -> Self {
        Self(Sha256::digest(bytes).into())
    }

    pub fn fingerprints(&self, secret: &str, is_private: bool) -> Vec<Fingerprint> {
        let plain = plain(telling_part(secret).bytes());
        let length = plain.len().min(PIECE);
        if length < MIN_LENGTH {
            return Vec::new();
        }
        let pieces = plain
            .chunks_exact(length)
            .take(MAX_PIECES)
            .chain(plain.rchunks_exact(length).take(1));
        // Filler, such as the zeros in a key's padding, is in other texts too.
        let is_varied = |piece: &&[u8]| {
            piece
                .iter()
                .fold(0_u128, |all, byte| all | 1 << byte)
                .count_ones()
                > 4
        };
        let now = Timestamp::now().as_second();
        pieces
            .filter(is_varied)
            .map(|piece| {
                Fingerprint(
                    length as u8,
                    self.start(piece),
                    self.digest(piece),
                    now,
                    is_private,
                )
            })
            .collect()
    }

    /// Whether `text` holds one of the pieces, plainly or in a disguise.
    pub fn finds(&self, known: &[Fingerprint], text: &[u8]) -> bool {
        let mut by_start = HashMap::<_, Vec<_>>::new();
        let mut filter = vec![0_u64; 1 << 10];
        for Fingerprint(length, start, digest, ..) in known {
            by_start
                .entry(*start)
                .or_default()
                .push((usize::from(*length), *digest));
            filter[usize::from(start / 64)] |= 1 << (start % 64);
        }
        disguises::any(text, &mut |view| {
            let plain = plain(view.iter().copied());
            plain.windows(MIN_LENGTH).enumerate().any(|(at, window)| {
                let start = self.start(window);
                let is_piece = |(length, digest): &(usize, u64)| {
                    plain
                        .get(at..at + length)
                        .is_some_and(|piece| self.digest(piece) == *digest)
                };
                filter[usize::from(start / 64)] & 1 << (start % 64) != 0
                    && by_start[&start].iter().any(is_piece)
            })
        })
    }

    /// It spares nearly every position the digest.
    fn start(&self, piece: &[u8]) -> u16 {
        (first_eight(piece).wrapping_mul(first_eight(&self.0) | 1) >> 48) as u16
    }

    fn digest(&self, piece: &[u8]) -> u64 {
        first_eight(
            &Sha256::new_with_prefix(self.0)
                .chain_update(piece)
                .finalize(),
        )
    }
}

fn first_eight(bytes: &[u8]) -> u64 {
    u64::from_le_bytes(*bytes.first_chunk().expect("none is shorter"))
}

fn plain(bytes: impl Iterator<Item = u8>) -> Vec<u8> {
    bytes
        .filter(u8::is_ascii_alphanumeric)
        .map(|byte| byte.to_ascii_lowercase())
        .collect()
}

/// Without what all keys or tokens of its kind have in common.
fn telling_part(secret: &str) -> &str {
    if let Some(body) = secret
        .strip_prefix("-----BEGIN")
        .and_then(|rest| rest.split("-----").nth(1))
    {
        return body.get(body.len() / 3..).unwrap_or(body);
    }
    if secret.starts_with("eyJ") {
        secret.rsplit('.').next().unwrap_or(secret)
    } else {
        secret
    }
}

#[cfg(test)]
mod tests {
    use base64::Engine;
    use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};

    use super::*;

    #[test]
    fn a_secret_is_found_in_each_disguise_and_another_is_not() {
        let key = Key::from(b"key");
        for secret in ["tr0ub4dor&3x", "zq_7Hk2-Pw9vXr4Lm8Tb5Ns1Yd6Gf3Jc0Ua"] {
            let known = key.fingerprints(secret, true);
            let each = |form: fn(u8) -> String| secret.bytes().map(form).collect::<String>();
            for disguised in [
                secret.into(),
                secret.to_uppercase(),
                secret.chars().rev().collect(),
                each(|byte| format!("{} ", char::from(byte))),
                each(|byte| format!("%{byte:02X}")),
                each(|byte| format!("\\x{byte:02x}")),
                each(|byte| format!("\\u{byte:04x}")),
                each(|byte| format!("0x{byte:02x}, ")),
                each(|byte| format!("&#{byte};")),
                each(|byte| {
                    char::from(if byte.is_ascii_lowercase() {
                        (byte - b'a' + 13) % 26 + b'a'
                    } else if byte.is_ascii_uppercase() {
                        (byte - b'A' + 13) % 26 + b'A'
                    } else {
                        byte
                    })
                    .into()
                }),
                STANDARD.encode(format!("a{secret}")),
                STANDARD
                    .encode(format!("?>{secret}"))
                    .replace('+', "%2B")
                    .replace('/', "%2F"),
                URL_SAFE_NO_PAD.encode(hex::encode(STANDARD.encode(secret))),
            ] {
                assert!(
                    key.finds(
                        &known,
                        format!("see https://a.example/p/{disguised}?v=1").as_bytes()
                    ),
                    "{disguised}"
                );
            }
            assert!(!key.finds(&known, b"tr0ub4dor&4x zq_7Hk2-Pw9vXr4Lm9"));
            assert!(!Key::from(b"other").finds(&known, secret.as_bytes()));
        }
        let known = key.fingerprints("tr0ub4dor&3x", true);
        assert!(key.finds(&known, b"orzda5lcgrsg64rggn4a.a.example"));
    }
}
