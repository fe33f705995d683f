//! The lines of a file of authorized keys.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::value::is_token;

/// The base64 part of `key`, if it really is a key of the type that it claims.
fn blob(key: &str) -> Option<&str> {
    let mut words = key.split_whitespace();
    let kind = words.next()?;
    let blob = words.next()?;
    // The header proves nothing by itself: whoever makes up the key can put options there too.
    if !is_token(kind, "-@.", 64)
        || !["ssh-", "ecdsa-", "sk-"]
            .iter()
            .any(|family| kind.starts_with(family))
    {
        return None;
    }
    let bytes = BASE64_STANDARD.decode(blob).ok()?;
    let header = [&(kind.len() as u32).to_be_bytes(), kind.as_bytes()].concat();
    (bytes.starts_with(&header) && bytes.len() >= header.len() + 36).then_some(blob)
}

/// A line of `authorized_keys`.
#[derive(Debug, PartialEq)]
pub struct Entry<'a> {
    pub options: &'a str,
    pub kind: &'a str,
    pub blob: &'a str,
    pub comment: &'a str,
}

impl<'a> Entry<'a> {
    pub fn parse(line: &'a str) -> Option<Self> {
        let line = Some(line.trim()).filter(|line| !line.starts_with('#'))?;
        let (options, key) = if blob(line).is_some() {
            ("", line)
        } else {
            line.split_at(end_of_options(line)?)
        };
        let kind = key.split_whitespace().next()?;
        let blob = blob(key)?;
        Some(Self {
            options,
            kind,
            blob,
            comment: key.split_once(blob)?.1.trim(),
        })
    }

    /// Its options for a message, without their values, which can be private.
    pub fn option_names(&self) -> String {
        let outside_quotes = self
            .options
            .replace("\\\"", "")
            .split('"')
            .step_by(2)
            .collect::<Vec<_>>()
            .join("\"…\"");
        if outside_quotes.is_empty() {
            "no options".into()
        } else {
            format!("the options {}", crate::text::clipped(&outside_quotes, 200))
        }
    }
}

/// The first blank outside quotes.
fn end_of_options(line: &str) -> Option<usize> {
    let mut quoted = false;
    let mut previous = ' ';
    line.find(|character: char| {
        quoted ^= character == '"' && previous != '\\';
        previous = character;
        !quoted && character.is_ascii_whitespace()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const BLOB: &str = "AAAAC3NzaC1lZDI1NTE5AAAAIAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8g";

    #[test]
    fn options_cannot_pose_as_the_type_of_a_key() {
        let key = |kind: &str| {
            let bytes = [
                &(kind.len() as u32).to_be_bytes(),
                kind.as_bytes(),
                &[0; 36],
            ]
            .concat();
            blob(&format!(
                "{kind} {} \" ssh-ed25519 {BLOB}",
                BASE64_STANDARD.encode(bytes)
            ))
            .map(drop)
        };
        for kind in [
            "command=\"id",
            "cert-authority",
            "ssh-rsa,command=\"id",
            "#",
        ] {
            assert!(key(kind).is_none(), "{kind}");
        }
        for kind in [
            "ssh-rsa",
            "ecdsa-sha2-nistp256",
            "sk-ssh-ed25519@openssh.com",
        ] {
            assert!(key(kind).is_some(), "{kind}");
        }
    }

    #[test]
    fn options_may_hold_blanks_and_quotes() {
        let options = r#"no-pty,command="echo \"a b\" c""#;
        assert_eq!(
            Entry::parse(&format!(" {options}\tssh-ed25519 {BLOB} my laptop\r")),
            Some(Entry {
                options,
                kind: "ssh-ed25519",
                blob: BLOB,
                comment: "my laptop"
            })
        );
        assert_eq!(Entry::parse(&format!("# ssh-ed25519 {BLOB}")), None);
    }
}
