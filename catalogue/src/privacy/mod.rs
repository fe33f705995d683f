//! What of a request may reach the log, which is permanent, is shipped to others, and cannot be corrected.
//!
//! Names and paths are logged. Free text may be a password whatever it looks like, so its type says how it is hidden.
//! On top of that, every logged text goes through a [`Mask`].

mod secrets;

use std::ops::Range;

pub use secrets::holds_secret;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{ActionCall, find};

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
    /// For text that may repeat the arguments of `calls`, such as the agent's reason.
    pub fn of_calls(calls: &[ActionCall]) -> Self {
        let mut values = Vec::new();
        for call in calls {
            let Ok(action) = find(&call.action) else {
                continue;
            };
            for (name, value) in &call.args {
                let logged = action.logged(name);
                let items = value
                    .as_array()
                    .map_or(std::slice::from_ref(value), Vec::as_slice);
                let program = usize::from(logged == Logged::Never && value.is_array());
                for text in items.iter().skip(program).filter_map(Value::as_str) {
                    values.extend(secrets::find(text).into_iter().map(|span| &text[span]));
                    let private = logged.private_from(text).filter(|_| logged != Logged::Body);
                    values
                        .extend(private.map(|start| text[start..].trim_matches([' ', '"', '\''])));
                }
            }
        }
        Self::of_values(values)
    }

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

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::{actions, schema};

    #[test]
    fn no_action_logs_free_text() {
        // These are read by people, and say nothing that the host does not show to everyone.
        const LABELS: [&str; 8] = [
            "description",
            "full_name",
            "section",
            "schedule",
            "name",
            "user",
            "owner",
            "group",
        ];
        const NAMES: [&str; 5] = ["run_as", "allow_users", "allow_groups", "text", "jail"];
        for action in actions() {
            for (name, property) in schema::properties(action.schema()) {
                for probe in ["my hunter2", "A=my hunter2", "/bin/ls hunter2"] {
                    let mut args = action.example().as_object().unwrap().clone();
                    let is_list = property["type"] == "array";
                    args.insert(
                        name.clone(),
                        if is_list {
                            json!([probe, probe])
                        } else {
                            json!(probe)
                        },
                    );
                    if action.validate(&args).is_err()
                        || LABELS.contains(&&**name)
                        || NAMES.contains(&&**name)
                    {
                        continue;
                    }
                    let is_path =
                        probe.starts_with('/') && action.logged(name) == Logged::Whole && !is_list;
                    let logged = format!(
                        "{:?} {}",
                        action.redact(&args, &|_| String::new()),
                        action.summarize_for_log(&args)
                    );
                    assert!(
                        is_path || name == "pattern" || !logged.contains("hunter2"),
                        "{} {name}: {logged}",
                        action.name
                    );
                }
            }
        }
    }

    #[test]
    fn a_reason_does_not_repeat_what_the_steps_hide() {
        let calls: Vec<ActionCall> = serde_json::from_value(json!([
            {"action": "unit.set_environment", "args": {"unit": "shop", "variables": ["DB=tulip-9", "N=1"]}},
            {"action": "file.write", "args": {"path": "/srv/a", "content": "password: rose-77\n"}},
        ]))
        .unwrap();
        assert_eq!(
            Mask::of_calls(&calls).apply(
                "Set DB to tulip-9, then 1 shop gets rose-77; see https://u:p@wiki.test/a?b"
            ),
            "Set DB to ***, then 1 shop gets ***; see https://***@wiki.test/***"
        );
    }
}
