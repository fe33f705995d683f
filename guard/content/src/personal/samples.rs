//! Data that only has the form of a secret or of personal data: test cards, stand-ins, and the password of a database
//! on the developer's own machine.

use super::label::{Label, Term, terms};
use crate::rules::{
    PERSONAL_ACCOUNT, PERSONAL_CARD, PERSONAL_EMAIL, PERSONAL_IBAN, PERSONAL_NATIONAL_NUMBER,
    PERSONAL_TELEPHONE, PERSONAL_URL_PASSWORD,
};
use crate::{Finding, without_colours};

/// How the numbers start that payment processors keep for their sandboxes.
const SANDBOX_CARDS: [&str; 5] = ["42424242", "400000", "40000566", "52008282", "55555555"];
/// Numbers from the networks' and banks' own documentation. People also try a filter with these, so they count as
/// samples only where the text says so.
const DOCUMENTED: [&str; 20] = [
    "4111111111111111",
    "4012888888881881",
    "4444333322221111",
    "5105105105105100",
    "5454545454545454",
    "5555555555554444",
    "2223003122003222",
    "378282246310005",
    "371449635398431",
    "6011111111111117",
    "6011000990139424",
    "3530111333300000",
    "3566002020360505",
    "30569309025904",
    "38520000023237",
    "6200000000000005",
    "DE89370400440532013000",
    "GB82WEST12345698765432",
    "GB29NWBK60161331926819",
    "123456789",
];
const SANDBOX_ACCOUNTS: [&str; 3] = ["110000000", "108800", "102030"];
const SAMPLE_WORDS: [Term; 7] = terms([
    " test", "sandbox", "example", " e g ", " fake ", " dummy ", " mock",
]);
const RESERVED_DOMAINS: [&str; 7] = [
    "example.com",
    "example.org",
    "example.net",
    "example",
    "test",
    "invalid",
    "localhost",
];
const MAX_HOST_LENGTH: usize = 255;

/// Why a finding is nobody's real data.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Sample {
    /// A number that only works in a payment processor's sandbox.
    Sandbox,
    /// A number from documentation that the text calls an example, or an address that is reserved for examples.
    Documented,
    /// The password in a URL whose host is this machine, or a container beside it.
    LocalPassword,
}

impl Sample {
    /// `finding` was made in `text`.
    pub fn of(finding: &Finding, text: &str) -> Option<Self> {
        let [start, end] = finding.span;
        let written = without_colours(&text[start..end]);
        let rule = finding.rule.as_str();
        if rule == PERSONAL_URL_PASSWORD.id {
            return has_local_host(&text[end..]).then_some(Self::LocalPassword);
        }
        if rule == PERSONAL_EMAIL.id {
            let (_, domain) = written.rsplit_once('@')?;
            return is_reserved(domain).then_some(Self::Documented);
        }

        let number: String = written.matches(char::is_alphanumeric).collect();
        if rule == PERSONAL_TELEPHONE.id {
            return is_fictional_telephone(&number).then_some(Self::Documented);
        }
        if DOCUMENTED.contains(&number.as_str()) && rule != PERSONAL_ACCOUNT.id {
            let label = Label::before(text, start);
            let is_number = [PERSONAL_CARD, PERSONAL_IBAN, PERSONAL_NATIONAL_NUMBER]
                .iter()
                .any(|known| known.id == rule);
            let is_called_one = label.has(Label::MAX_LENGTH, &SAMPLE_WORDS);
            return (is_number && is_called_one).then_some(Self::Documented);
        }
        let is_sandbox = if rule == PERSONAL_CARD.id {
            SANDBOX_CARDS.iter().any(|first| number.starts_with(first))
        } else {
            rule == PERSONAL_ACCOUNT.id && is_sandbox_account(&number)
        };
        is_sandbox.then_some(Self::Sandbox)
    }
}

/// Sandboxes count up, as in `000123456789`, or repeat digits, as in `000111111116`.
fn is_sandbox_account(number: &str) -> bool {
    let digits = number.trim_start_matches('0');
    let repeats = |run: &[u8]| run.iter().all(|digit| *digit == run[0]);
    SANDBOX_ACCOUNTS.contains(&number)
        || "1234567890".starts_with(digits)
        || digits.as_bytes().windows(7).any(repeats)
}

/// North America keeps 555-0100 to 555-0199 for fiction, and Britain 07700 900000 to 900999.
fn is_fictional_telephone(number: &str) -> bool {
    let without_last = |digits: usize| number.get(..number.len().saturating_sub(digits));
    without_last(2).is_some_and(|start| start.ends_with("55501"))
        || without_last(3).is_some_and(|start| start.ends_with("7700900"))
}

/// `rest` follows the password.
fn has_local_host(rest: &str) -> bool {
    let Some(address) = rest.strip_prefix('@') else {
        return false;
    };
    let is_in_host = |byte: &u8| byte.is_ascii_alphanumeric() || b".-_".contains(byte);
    let length = address
        .bytes()
        .take(MAX_HOST_LENGTH)
        .take_while(is_in_host)
        .count();
    let host = &address[..length];
    // A name without a dot is that of a service in a compose file.
    let is_service = host.starts_with(char::is_alphabetic) && !host.contains('.');
    is_service
        || host.ends_with(".localhost")
        || matches!(host, "127.0.0.1" | "0.0.0.0" | "host.docker.internal")
        || address.starts_with("[::1]")
}

fn is_reserved(host: &str) -> bool {
    RESERVED_DOMAINS.iter().any(|domain| {
        host.strip_suffix(domain)
            .is_some_and(|start| start.is_empty() || start.ends_with('.'))
    })
}
