//! The one error that reaches users: what happened, and what to do next.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

pub type Result<T, E = Refusal> = std::result::Result<T, E>;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Refusal {
    /// The cause. It is logged, so it never quotes a file.
    pub error: String,
    pub hint: String,
    pub code: Code,
    #[serde(flatten)]
    pub extra: Box<Extra>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Extra {
    /// What the log gets instead of an error that repeats an argument.
    #[serde(skip)]
    pub logged: Option<String>,
    /// A program's output or a diff. It is never logged.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub detail: Option<String>,
    /// The action that was probably meant; `schema` and `example` describe it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub nearest: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub schema: Option<Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub example: Option<Value>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Code {
    /// The request is malformed, or does not fit this host.
    Invalid,
    /// The request is aimed at sysknife itself.
    Protected,
    /// The caller lacks the right.
    Forbidden,
    /// A stated limit was passed.
    Limit,
    /// Something that sysknife needs is missing or failed.
    Unavailable,
    /// The host is not as it was left or approved.
    Changed,
}

impl Refusal {
    pub fn new(code: Code, error: impl Into<String>, hint: impl Into<String>) -> Self {
        Self {
            error: error.into(),
            hint: hint.into(),
            code,
            extra: Box::default(),
        }
    }

    pub fn invalid(error: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(Code::Invalid, error, hint)
    }

    pub fn forbidden(error: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(Code::Forbidden, error, hint)
    }

    pub fn limit(error: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(Code::Limit, error, hint)
    }

    pub fn unavailable(error: impl Into<String>, hint: impl Into<String>) -> Self {
        Self::new(Code::Unavailable, error, hint)
    }

    pub fn protected(what: impl fmt::Display) -> Self {
        Self::new(
            Code::Protected,
            format!("{what} is part of sysknife or guards it, and no action may touch it"),
            "an administrator must make this change by hand",
        )
    }

    pub fn changed(what: impl fmt::Display) -> Self {
        Self::new(
            Code::Changed,
            format!("{what} has changed since"),
            "look at it again, then plan what is needed now",
        )
    }

    pub fn locked(path: &str, flag: &str) -> Self {
        Self::invalid(
            format!("{} is marked {flag}", crate::text::word(path)),
            "someone has protected it on purpose; an administrator must clear the flag with chattr first",
        )
    }

    pub fn logged_as(mut self, cause: impl Into<String>) -> Self {
        self.extra.logged = Some(cause.into());
        self
    }

    /// The cause, for the log.
    pub fn logged(&self) -> &str {
        self.extra.logged.as_deref().unwrap_or(&self.error)
    }

    pub fn with_detail(mut self, detail: impl Into<String>) -> Self {
        self.extra.detail = Some(detail.into()).filter(|detail| !detail.trim().is_empty());
        self
    }

    /// Says where in a larger request the refusal arose.
    pub fn within(mut self, place: impl fmt::Display) -> Self {
        self.error = format!("{place}: {}", self.error);
        self.extra.logged = self
            .extra
            .logged
            .take()
            .map(|cause| format!("{place}: {cause}"));
        self
    }
}

impl fmt::Display for Refusal {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(&self.error)
    }
}

impl std::error::Error for Refusal {}
