//! Argument types. A value that exists has been validated, and none can be taken for a program's option.

use std::borrow::Cow;
use std::fmt;
use std::net::IpAddr;
use std::ops::Deref;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::{Deserialize, Serialize};

use crate::privacy::Logged;
use crate::text;

/// Declares a string type whose values pass `$valid`; `$expected` is what the error says about one that does not.
/// A type of free text says how it is `logged`.
macro_rules! validated {
    ($(#[$doc:meta])* $name:ident, $expected:literal, $valid:expr) => {
        validated!($(#[$doc])* $name, logged: Whole, $expected, $valid);
    };
    ($(#[$doc:meta])* $name:ident, logged: $logged:ident, $expected:literal, $valid:expr) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(try_from = "String")]
        pub struct $name(String);

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> std::result::Result<Self, String> {
                let valid: fn(&str) -> bool = $valid;
                if valid(&text) {
                    return Ok(Self(text));
                }
                Err(format!("{:?} is not {}", $crate::text::clipped(&text, 60), $expected))
            }
        }

        impl std::ops::Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
                formatter.write_str(&self.0)
            }
        }

        impl schemars::JsonSchema for $name {
            fn schema_name() -> std::borrow::Cow<'static, str> {
                stringify!($name).into()
            }

            fn json_schema(_: &mut schemars::SchemaGenerator) -> schemars::Schema {
                schemars::json_schema!({"type": "string", ($crate::privacy::Logged::KEYWORD): $crate::privacy::Logged::$logged})
            }
        }
    };
}
pub(crate) use validated;

/// 1 to `max` ASCII letters, digits and `others`, not starting with a dash.
pub(crate) fn is_token(text: &str, others: &str, max: usize) -> bool {
    (1..=max).contains(&text.len())
        && !text.starts_with('-')
        && text
            .chars()
            .all(|character| character.is_ascii_alphanumeric() || others.contains(character))
}

/// At most `max` bytes, all of them visible and on one line.
pub(crate) fn is_line(text: &str, max: usize) -> bool {
    text.len() <= max && !text.chars().any(text::is_hidden)
}

validated!(
    AbsPath,
    "an absolute path of at most 4095 bytes and 64 levels, without control characters",
    |path| { path.starts_with('/') && is_line(path, 4095) && path.matches('/').count() <= 64 }
);

validated!(Mode, "an octal mode such as \"0644\"", |mode| {
    (3..=4).contains(&mode.len()) && mode.bytes().all(|digit| (b'0'..=b'7').contains(&digit))
});

impl Mode {
    pub fn bits(&self) -> u32 {
        u32::from_str_radix(self, 8).expect("validated as octal")
    }
}

validated!(
    /// A user or a group, by any name that a host may have, such as a directory's `jo@corp.example` or `domain users`.
    Account,
    "a user or group name of up to 256 letters, digits, blanks and `._-@$\\'`, not starting with `-`, and not a number",
    |name| is_account(name) && !name.bytes().all(|byte| byte.is_ascii_digit())
);

validated!(
    AccountOrId,
    "a user or group name, or a numeric id",
    is_account
);

fn is_account(name: &str) -> bool {
    is_line(name, 256)
        && name.starts_with(|first: char| first.is_alphanumeric() || first == '_')
        && !name.ends_with([' ', '\\'])
        && name
            .chars()
            .all(|character| character.is_alphanumeric() || " ._-@$\\'".contains(character))
}

impl Account {
    /// For an account or a group that is to be made.
    pub fn require_portable(&self) -> crate::Result<()> {
        if is_token(self, "._-", 32)
            && self.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_')
        {
            return Ok(());
        }
        Err(crate::Refusal::invalid(
            format!(
                "{} is not a name that every program copes with",
                text::word(self)
            ),
            "for a new user or group, use up to 32 letters, digits and `._-`, starting with a letter or `_`",
        ))
    }
}

validated!(PackageName, "a package name such as \"nginx\"", |name| {
    // apt reads a trailing dash as "remove this".
    is_token(name, "+._-:", 128) && !name.ends_with('-')
});

validated!(
    UnitName,
    "a unit name such as \"nginx\" or \"fstrim.timer\"",
    |name| is_token(name, ":._-@\\", 255)
);

validated!(HostName, "a host name or an IP address", |host| is_token(
    host, "._-:", 253
));

validated!(
    Network,
    "an IP address or a subnet such as \"10.0.0.0/8\"",
    |network| parse_network(network).is_some()
);

impl Network {
    /// As firewalls print it: host bits cleared, and no prefix length on a single address.
    pub fn canonical(&self) -> String {
        match parse_network(self).expect("validated") {
            (address @ IpAddr::V4(_), 32) | (address, 128) => address.to_string(),
            (IpAddr::V4(address), length) => {
                let mask = u32::MAX.checked_shl(32 - length).unwrap_or(0);
                format!(
                    "{}/{length}",
                    std::net::Ipv4Addr::from_bits(address.to_bits() & mask)
                )
            }
            (IpAddr::V6(address), length) => {
                let mask = u128::MAX.checked_shl(128 - length).unwrap_or(0);
                format!(
                    "{}/{length}",
                    std::net::Ipv6Addr::from_bits(address.to_bits() & mask)
                )
            }
        }
    }
}

/// The address, and the length of the prefix in bits.
fn parse_network(network: &str) -> Option<(IpAddr, u32)> {
    let (address, length) = match network.split_once('/') {
        Some((address, length)) => (address, Some(length)),
        None => (network, None),
    };
    let address: IpAddr = address.parse().ok()?;
    let full = if address.is_ipv4() { 32 } else { 128 };
    let length = match length {
        Some(length) => length.parse().ok()?,
        None => full,
    };
    (length <= full).then_some((address, length))
}

validated!(Line, logged: Never, "one line of at most 1024 bytes", |line| is_line(line, 1024));

/// A file's body, or a part of one. Summaries leave it out, and the log keeps only its salted digest.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Body(String);

impl Body {
    pub const MAX_BYTES: usize = 4 << 20;
}

impl TryFrom<String> for Body {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if text.len() > Self::MAX_BYTES {
            return Err(format!(
                "{} bytes is over the limit of {} MiB",
                text.len(),
                Self::MAX_BYTES >> 20
            ));
        }
        Ok(Self(text))
    }
}

impl Deref for Body {
    type Target = str;

    fn deref(&self) -> &str {
        &self.0
    }
}

impl JsonSchema for Body {
    fn schema_name() -> Cow<'static, str> {
        "Body".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "string", "contentMediaType": "text/plain", (Logged::KEYWORD): Logged::Body})
    }
}

/// A whole number from `MIN` to `MAX`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "i64")]
pub struct Within<const MIN: u32, const MAX: u32>(u32);

pub type Port = Within<1, 65535>;

impl<const MIN: u32, const MAX: u32> Within<MIN, MAX> {
    pub fn get(self) -> u32 {
        self.0
    }
}

impl<const MIN: u32, const MAX: u32> TryFrom<i64> for Within<MIN, MAX> {
    type Error = String;

    fn try_from(number: i64) -> Result<Self, String> {
        let valid = u32::try_from(number)
            .ok()
            .filter(|number| (MIN..=MAX).contains(number));
        valid
            .map(Self)
            .ok_or_else(|| format!("{number} is not between {MIN} and {MAX}"))
    }
}

impl<const MIN: u32, const MAX: u32> fmt::Display for Within<MIN, MAX> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.0.fmt(formatter)
    }
}

impl<const MIN: u32, const MAX: u32> JsonSchema for Within<MIN, MAX> {
    fn schema_name() -> Cow<'static, str> {
        format!("Within{MIN}And{MAX}").into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "integer", "minimum": MIN, "maximum": MAX})
    }
}

/// A list of 1 to 500 values.
#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "Vec<T>")]
pub struct Several<T>(Vec<T>);

pub(crate) const MAX_ITEMS: usize = 500;

impl<T> TryFrom<Vec<T>> for Several<T> {
    type Error = String;

    fn try_from(items: Vec<T>) -> Result<Self, String> {
        match items.len() {
            1..=MAX_ITEMS => Ok(Self(items)),
            count => Err(format!(
                "the list has {count} items and needs 1 to {MAX_ITEMS}"
            )),
        }
    }
}

impl<T> Deref for Several<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T: JsonSchema> JsonSchema for Several<T> {
    fn schema_name() -> Cow<'static, str> {
        format!("Several{}", T::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": "array", "items": generator.subschema_for::<T>(), "minItems": 1, "maxItems": MAX_ITEMS})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_name_can_pass_for_an_option_a_pattern_or_a_second_word() {
        for text in [
            "",
            "-oAPT::Update::Pre-Invoke::=id",
            "--force",
            "a b",
            "a\nb",
            "a;b",
            "ng*",
            "../x",
            "$(id)",
        ] {
            assert!(PackageName::try_from(text.to_owned()).is_err(), "{text:?}");
            assert!(UnitName::try_from(text.to_owned()).is_err(), "{text:?}");
            // A directory's group may have a blank in its name, but a new one may not.
            assert!(
                !Account::try_from(text.to_owned())
                    .is_ok_and(|name| name.require_portable().is_ok()),
                "{text:?}"
            );
            assert_eq!(Account::try_from(text.to_owned()).is_ok(), text == "a b");
            assert!(HostName::try_from(text.to_owned()).is_err(), "{text:?}");
        }
        assert!(PackageName::try_from("sudo-".to_owned()).is_err());
        assert!(PackageName::try_from("g++".to_owned()).is_ok());
    }

    #[test]
    fn networks_are_written_as_firewalls_print_them() {
        for (given, printed) in [
            ("10.1.2.3/8", "10.0.0.0/8"),
            ("10.1.2.3/32", "10.1.2.3"),
            ("FD00::1/32", "fd00::/32"),
        ] {
            assert_eq!(
                Network::try_from(given.to_owned()).unwrap().canonical(),
                printed
            );
        }
        assert!(Network::try_from("10.0.0.0/33".to_owned()).is_err());
    }
}
