//! OpenPGP public keys, read just far enough to show their fingerprints. Many hosts have no gpg to ask.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use sha1::{Digest, Sha1};

use crate::{Refusal, Result};

const BEGIN: &str = "-----BEGIN PGP PUBLIC KEY BLOCK-----";
const END: &str = "-----END PGP PUBLIC KEY BLOCK-----";
const MAX_KEY_BYTES: usize = 256 << 10;

const PRIMARY_KEY: u8 = 6;
/// Signatures, user ids, subkeys and user attributes.
const KEY_PARTS: [u8; 4] = [2, 13, 14, 17];

pub struct Key {
    /// Encoded afresh from the packets that were read, so no program can find a key in it that was not shown.
    pub text: String,
    /// Of each primary key; there is at least one.
    pub fingerprints: Vec<String>,
}

impl Key {
    pub fn parse(text: &str) -> Result<Self> {
        let parse = || {
            let bytes = decode(text)
                .ok_or("it is not one whole PGP PUBLIC KEY BLOCK of at most 256 KiB")?;
            Ok(Self {
                fingerprints: fingerprints(&bytes)?,
                text: encode(&bytes),
            })
        };
        parse().map_err(|problem: &str| {
            Refusal::invalid(
                format!("`key` cannot be used: {problem}"),
                "give the vendor's public key as `gpg --armor --export` prints it",
            )
        })
    }
}

/// In groups of four, as vendors publish it.
pub fn spaced(fingerprint: &str) -> String {
    pieces(fingerprint, 4).join(" ")
}

fn pieces(ascii: &str, length: usize) -> Vec<&str> {
    (0..ascii.len())
        .step_by(length)
        .map(|start| &ascii[start..ascii.len().min(start + length)])
        .collect()
}

fn decode(text: &str) -> Option<Vec<u8>> {
    let (block, rest) = text.split_once(BEGIN)?.1.split_once(END)?;
    if rest.contains(BEGIN) || block.len() > MAX_KEY_BYTES {
        return None;
    }
    // Headers have a colon, and the checksum starts with `=`.
    let is_checksum = |line: &str| line.starts_with('=') && line.len() == 5;
    let data = block
        .lines()
        .map(str::trim)
        .filter(|line| !line.contains(':') && !is_checksum(line));
    STANDARD.decode(data.collect::<String>()).ok()
}

fn encode(bytes: &[u8]) -> String {
    let shift = |sum: u32, _| {
        if sum & 0x80_0000 == 0 {
            sum << 1
        } else {
            (sum << 1) ^ 0x186_4CFB
        }
    };
    let crc24 = bytes.iter().fold(0xB7_04CE, |sum, byte| {
        (0..8).fold(sum ^ (u32::from(*byte) << 16), shift)
    });
    let data = STANDARD.encode(bytes);
    let checksum = STANDARD.encode(&crc24.to_be_bytes()[1..]);
    format!(
        "{BEGIN}\n\n{}\n={checksum}\n{END}\n",
        pieces(&data, 64).join("\n")
    )
}

fn fingerprints(mut bytes: &[u8]) -> std::result::Result<Vec<String>, &'static str> {
    let mut found = Vec::new();
    while !bytes.is_empty() || found.is_empty() {
        let (tag, body) = take_packet(&mut bytes).ok_or("it is cut short or damaged")?;
        match (tag, body.first(), u16::try_from(body.len())) {
            (PRIMARY_KEY, Some(4), Ok(length)) => {
                // A version 4 fingerprint is defined as this digest. It names a key here, and verifies nothing.
                let digest = Sha1::digest([&[0x99][..], &length.to_be_bytes(), body].concat());
                found.push(digest.iter().map(|byte| format!("{byte:02X}")).collect());
            }
            (PRIMARY_KEY, ..) => return Err("only version 4 keys are understood"),
            _ if KEY_PARTS.contains(&tag) && !found.is_empty() => {}
            _ => return Err("it holds something other than public keys"),
        }
    }
    Ok(found)
}

/// A packet's tag and body. Lengths that are left open, which keys never have, are not accepted.
fn take_packet<'a>(bytes: &mut &'a [u8]) -> Option<(u8, &'a [u8])> {
    let mut number = |size| {
        Some(
            bytes
                .split_off(..size)?
                .iter()
                .fold(0, |sum, byte| sum << 8 | usize::from(*byte)),
        )
    };
    let header = number(1)? as u8;
    let (tag, length) = match header >> 6 {
        0b10 if header & 3 != 3 => (header >> 2 & 0xF, number(1 << (header & 3))?),
        0b11 => match number(1)? {
            length @ ..192 => (header & 0x3F, length),
            high @ 192..224 => (header & 0x3F, ((high - 192) << 8) + number(1)? + 192),
            255 => (header & 0x3F, number(4)?),
            _ => return None,
        },
        _ => return None,
    };
    Some((tag, bytes.split_off(..length)?))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PACKET: [u8; 4] = [0xC6, 2, 4, 0];

    #[test]
    fn every_key_is_shown_and_nothing_around_the_block_is_kept() {
        let clean = encode(&[PACKET, [0x98, 2, 4, 1]].concat());
        let key = Key::parse(&format!(
            "pub\n{}more",
            clean
                .replace("\n\n", "\nComment: x\n\n")
                .replace('\n', "\r\n")
        ));
        assert_eq!(
            key.map(|key| (key.text, key.fingerprints.len())),
            Ok((clean, 2))
        );
    }

    #[test]
    fn secret_damaged_and_second_blocks_are_refused() {
        let secret = encode(&[PACKET, [0xC5, 2, 4, 0]].concat());
        for text in [
            secret,
            encode(&PACKET[..3]),
            encode(&[]),
            encode(&PACKET).repeat(2),
            "key".into(),
        ] {
            assert!(Key::parse(&text).is_err(), "{text}");
        }
    }
}
