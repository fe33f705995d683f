//! The few fields of an X.509 certificate that a person needs to recognise it.
//!
//! Nothing is verified here; whether a certificate is trusted is asked of OpenSSL. The daemon links no TLS library, and a
//! trust store has too many certificates to start a program for each.

use base64::prelude::{BASE64_STANDARD, Engine};
use jiff::civil::Date;
use sha2::{Digest, Sha256};

const BEGIN: &str = "-----BEGIN CERTIFICATE-----";
const END: &str = "-----END CERTIFICATE-----";

const BOOLEAN: u8 = 0x01;
const OCTET_STRING: u8 = 0x04;
const UTC_TIME: u8 = 0x17;
const BMP_STRING: u8 = 0x1e;
const SEQUENCE: u8 = 0x30;
const VERSION: u8 = 0xa0;
const EXTENSIONS: u8 = 0xa3;
/// The object identifier 2.5.29.19.
const BASIC_CONSTRAINTS: &[u8] = &[0x55, 0x1d, 0x13];

pub struct Certificate {
    der: Vec<u8>,
    pub subject: String,
    pub issuer: String,
    pub not_before: Date,
    pub not_after: Date,
    /// It says that it may sign other certificates.
    pub is_authority: bool,
}

impl Certificate {
    /// One item for each certificate in a PEM or DER file; None for one that is damaged.
    pub fn all_in(file: &[u8]) -> Vec<Option<Self>> {
        let text = String::from_utf8_lossy(file);
        if !text.contains(BEGIN) {
            return Self::parse(file).into_iter().map(Some).collect();
        }
        let decode = |block: &str| {
            let base64: String = block.split_once(END)?.0.split_whitespace().collect();
            Self::parse(&BASE64_STANDARD.decode(base64).ok()?)
        };
        text.split(BEGIN).skip(1).map(decode).collect()
    }

    fn parse(der: &[u8]) -> Option<Self> {
        let [(SEQUENCE, certificate)] = elements(der)?[..] else {
            return None;
        };
        let [(SEQUENCE, signed), _algorithm, _signature] = elements(certificate)?[..] else {
            return None;
        };
        let mut fields = elements(signed)?;
        fields.retain(|(tag, _)| *tag != VERSION);
        let [
            _serial,
            _algorithm,
            issuer,
            validity,
            subject,
            _key,
            ref optional @ ..,
        ] = fields[..]
        else {
            return None;
        };
        let [not_before, not_after] = elements(validity.1)?[..] else {
            return None;
        };
        let extensions = optional.iter().find(|(tag, _)| *tag == EXTENSIONS);
        Some(Self {
            der: der.to_vec(),
            subject: name(subject.1)?,
            issuer: name(issuer.1)?,
            not_before: date(not_before)?,
            not_after: date(not_after)?,
            is_authority: extensions.and_then(|(_, list)| is_authority(list)) == Some(true),
        })
    }

    /// The SHA-256 digest as OpenSSL prints it, such as `9F:86:…`.
    pub fn fingerprint(&self) -> String {
        let bytes: Vec<_> = Sha256::digest(&self.der)
            .iter()
            .map(|byte| format!("{byte:02X}"))
            .collect();
        bytes.join(":")
    }

    pub fn pem(&self) -> String {
        let lines: Vec<_> = self
            .der
            .chunks(48)
            .map(|chunk| BASE64_STANDARD.encode(chunk))
            .collect();
        format!("{BEGIN}\n{}\n{END}\n", lines.join("\n"))
    }
}

/// A tag, and the content that follows its length.
type Element<'d> = (u8, &'d [u8]);

/// The elements that make up all of `der`.
fn elements(mut der: &[u8]) -> Option<Vec<Element<'_>>> {
    let mut found = Vec::new();
    while let [tag, first, rest @ ..] = der {
        let (length, rest) = match first {
            0..=0x7f => (usize::from(*first), rest),
            0x81..=0x83 => {
                let (digits, rest) = rest.split_at_checked(usize::from(first & 0x7f))?;
                (
                    digits
                        .iter()
                        .fold(0, |length, digit| (length << 8) | usize::from(*digit)),
                    rest,
                )
            }
            _ => return None,
        };
        let (content, rest) = rest.split_at_checked(length)?;
        found.push((*tag, content));
        der = rest;
    }
    der.is_empty().then_some(found)
}

/// Such as `O=Example, CN=Example Root`. Attributes that say little are left out.
fn name(der: &[u8]) -> Option<String> {
    let mut parts = Vec::new();
    for (_, set) in elements(der)? {
        for (_, attribute) in elements(set)? {
            let [(_, identifier), (tag, value)] = elements(attribute)?[..] else {
                return None;
            };
            let key = match identifier {
                [0x55, 4, 3] => "CN",
                [0x55, 4, 6] => "C",
                [0x55, 4, 10] => "O",
                [0x55, 4, 11] => "OU",
                _ => continue,
            };
            let value = if tag == BMP_STRING {
                let units: Vec<_> = value
                    .chunks(2)
                    .map(|pair| {
                        pair.iter()
                            .fold(0, |unit, byte| (unit << 8) | u16::from(*byte))
                    })
                    .collect();
                String::from_utf16_lossy(&units)
            } else {
                String::from_utf8_lossy(value).into_owned()
            };
            parts.push(format!("{key}={}", value.replace(',', "\\,")));
        }
    }
    Some(crate::text::clipped(&parts.join(", "), 400))
}

fn date((tag, text): Element) -> Option<Date> {
    let text = str::from_utf8(text).ok()?;
    // RFC 5280 has two-digit years run from 1950 to 2049.
    let century = match tag {
        UTC_TIME if text < "50" => "20",
        UTC_TIME => "19",
        _ => "",
    };
    format!("{century}{text}").get(..8)?.parse().ok()
}

fn is_authority(extensions: &[u8]) -> Option<bool> {
    for (_, extension) in elements(elements(extensions)?.first()?.1)? {
        if let [(_, BASIC_CONSTRAINTS), .., (OCTET_STRING, value)] = elements(extension)?[..] {
            let constraints = elements(elements(value)?.first()?.1)?;
            return Some(matches!(constraints[..], [(BOOLEAN, [0xff]), ..]));
        }
    }
    None
}
