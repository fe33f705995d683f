//! Why there is no opinion. No variant holds text, so none can pass on a secret or a server's words to an agent.

use std::fmt;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Failure {
    BudgetSpent(u32),
    Paused(Duration),
    Crowded,
    Unreachable,
    Untrusted,
    Broken,
    Late(Duration),
    Oversized,
    KeyRefused(u16),
    Status(u16),
    Declined,
    OutOfTokens,
    Malformed,
}

/// It follows "the judge".
impl fmt::Display for Failure {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::BudgetSpent(limit) => write!(out, "has spent its hourly budget of {limit}"),
            Self::Paused(wait) => write!(
                out,
                "asked for a pause, which ends in {} s",
                wait.as_secs_f32().ceil()
            ),
            Self::Crowded => write!(out, "is busy with other texts"),
            Self::Unreachable => write!(out, "cannot be reached"),
            Self::Untrusted => write!(
                out,
                "could not be reached over TLS with a trusted certificate"
            ),
            Self::Broken => write!(out, "broke off, or does not speak HTTP"),
            Self::Late(deadline) => {
                write!(
                    out,
                    "did not answer within {} s",
                    (deadline.as_secs_f32() * 100.0).round() / 100.0
                )
            }
            Self::Oversized => write!(out, "gave an answer that is too long"),
            Self::KeyRefused(status) => write!(out, "wants a key, or another one (HTTP {status})"),
            Self::Status(status @ 300..400) => {
                write!(
                    out,
                    "redirects elsewhere, which is not followed (HTTP {status})"
                )
            }
            Self::Status(404) => write!(out, "has no such url or model (HTTP 404)"),
            Self::Status(status) => write!(out, "answered with an error (HTTP {status})"),
            Self::Declined => write!(out, "declined to answer"),
            Self::OutOfTokens => write!(out, "ran out of tokens before its verdict"),
            Self::Malformed => write!(out, "gave an answer that is not a verdict"),
        }
    }
}
