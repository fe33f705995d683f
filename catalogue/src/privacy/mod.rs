//! What of a request may reach the log, which is permanent, is shipped to others, and cannot be corrected.
//!
//! Names and paths are logged. Free text may be a password whatever it looks like, so its type says how it is hidden.
//! On top of that, every logged text goes through a [`Mask`].

mod secrets;

use std::ops::Range;

pub use secrets::holds_secret;
use serde::{Deserialize, Serialize};
use serde_json::Value;

/// What stands in the place of a private value.
pub const HIDDEN: &str = "***";

/// A shorter value is no secret, and masking it would garble the text around it.
const MIN_VALUE_LENGTH: usize = 4;
/// Masking costs the number of values times the length of the text.
const MAX_VALUES: usize = 2000;

/// How an argument's value appears in the log.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Logged {
    /// A name, a path or a number.
    #[default]
    Whole,
    /// A file's content, which no summary has room for: as a salted digest.
    Body,
    /// A line of a file: as a salted digest.
    Digest,
    /// Of `NAME=value`, the name.
    Name,
    /// All but what is between double quotes.
    Unquoted,
    /// Of a command, the program.
    Program,
    /// Whole if it is only numbers, as most kernel parameters are. The others include keys.
    Numbers,
    Never,
}

impl Logged {
    /// The keyword by which a type's schema says so. It is not in the published schemas.
    pub(crate) const KEYWORD: &str = "x-logged";

    /// `value` as the log has it. `digest` stands in for a file's content.
    pub(crate) fn apply(self, value: &Value, digest: &dyn Fn(&str) -> String) -> Value {
        match value {
            Value::String(text) => self.apply_to_text(text, digest).into(),
            Value::Array(items) => {
                let mut logged: Vec<_> =
                    items.iter().map(|item| self.apply(item, digest)).collect();
                // Only a command is a list of free text, and its first word is the program.
                if let (Self::Never, Some(Value::String(program))) = (self, items.first()) {
                    logged[0] = Self::Program.apply_to_text(program, digest).into();
                }
                logged.into()
            }
            other => other.clone(),
        }
    }

    fn apply_to_text(self, text: &str, digest: &dyn Fn(&str) -> String) -> String {
        if self == Self::Unquoted {
            return text
                .replace("\\\"", "")
                .split('"')
                .step_by(2)
                .collect::<Vec<_>>()
                .join(&format!("\"{HIDDEN}\""));
        }
        let Some(start) = self.private_from(text) else {
            return Mask::default().apply(text);
        };
        match self {
            Self::Body | Self::Digest => digest(text),
            _ => format!("{}{HIDDEN}", &text[..start]),
        }
    }

    /// The passages of an argument's `value` that no logged text may repeat.
    pub(crate) fn private_passages(self, value: &Value) -> Vec<&str> {
        let items = match value {
            // The first word of a command is its program, which is logged.
            Value::Array(items) if self == Self::Never => items.get(1..).unwrap_or_default(),
            Value::Array(items) => items,
            single => std::slice::from_ref(single),
        };
        let mut passages = Vec::new();
        for text in items.iter().filter_map(Value::as_str) {
            passages.extend(secrets::find(text).into_iter().map(|span| &text[span]));
            if self != Self::Body
                && let Some(start) = self.private_from(text)
            {
                passages.push(text[start..].trim_matches([' ', '"', '\'']));
            }
        }
        passages
    }

    /// Where the part of `text` begins that is not logged.
    fn private_from(self, text: &str) -> Option<usize> {
        match self {
            Self::Whole | Self::Unquoted => None,
            Self::Numbers
                if text
                    .split_whitespace()
                    .all(|number| number.parse::<i64>().is_ok()) =>
            {
                None
            }
            Self::Body | Self::Digest | Self::Numbers | Self::Never => Some(0),
            Self::Name => Some(text.find('=').map_or(0, |at| at + 1)),
            Self::Program if text.starts_with('/') => text.find(' ').map(|at| at + 1),
            Self::Program => Some(0),
        }
    }
}

/// Hides what looks like a secret, all of a URL but its host, and the private values of one request.
#[derive(Default)]
pub struct Mask {
    values: Vec<String>,
}

impl Mask {
    /// Hides these `values` too, wherever one stands as a word of its own.
    pub fn of_values<'v>(values: impl IntoIterator<Item = &'v str>) -> Self {
        let telling = values
            .into_iter()
            .filter(|value| value.len() >= MIN_VALUE_LENGTH);
        Self {
            values: telling.take(MAX_VALUES).map(str::to_owned).collect(),
        }
    }

    pub fn apply(&self, text: &str) -> String {
        let mut spans = self.spans(text);
        spans.extend(secrets::in_urls(text));
        hide(text, spans)
    }

    /// Leaves URLs whole but for a password, for a text that is not logged and whose reader needs them.
    pub fn apply_to_output(&self, text: &str) -> String {
        hide(text, self.spans(text))
    }

    fn spans(&self, text: &str) -> Vec<Range<usize>> {
        let mut spans = secrets::find(text);
        for value in &self.values {
            let found = text
                .match_indices(value.as_str())
                .map(|(at, _)| at..at + value.len());
            spans.extend(found.filter(|span| stands_alone(text, span)));
        }
        spans
    }
}

/// Whether `span` is not merely a part of a longer word.
fn stands_alone(text: &str, span: &Range<usize>) -> bool {
    !text[..span.start].ends_with(char::is_alphanumeric)
        && !text[span.end..].starts_with(char::is_alphanumeric)
}

fn hide(text: &str, mut spans: Vec<Range<usize>>) -> String {
    spans.sort_by_key(|span| span.start);
    let mut shown = String::new();
    let mut copied = 0;
    for span in spans {
        if span.start >= copied {
            shown.push_str(&text[copied..span.start]);
            shown.push_str(HIDDEN);
        }
        copied = copied.max(span.end);
    }
    shown + &text[copied..]
}
