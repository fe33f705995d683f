//! A question about the history, as people write it.

use serde_json::json;
use sysknife_base::{Refusal, Result, text};
use sysknife_protocol::history::{Filter, Only, WantedState};

/// What `history` is asked for. [`Filter`] says what each part matches.
#[derive(Clone, Default)]
pub struct HistoryQuery {
    pub since: Option<String>,
    pub limit: Option<usize>,
    /// One state, or several with commas between them.
    pub state: Option<String>,
    pub path: Option<String>,
    pub unit: Option<String>,
    pub user: Option<String>,
    /// `changes` or `reads`.
    pub only: Option<String>,
}

impl HistoryQuery {
    /// Refuses a part that could never match, since an empty list would say that nothing has happened.
    pub fn filter(&self) -> Result<Filter> {
        let states = given(&self.state).unwrap_or_default();
        Ok(Filter {
            states: states
                .split(',')
                .filter(|name| !name.trim().is_empty())
                .map(state)
                .collect::<Result<_>>()?,
            path: given(&self.path).map(path).transpose()?,
            unit: given(&self.unit).map(String::from),
            user: given(&self.user).map(String::from),
            only: given(&self.only).map(only).transpose()?,
        })
    }
}

/// Some models send an empty string for what they mean to leave out.
fn given(part: &Option<String>) -> Option<&str> {
    part.as_deref()
        .map(str::trim)
        .filter(|text| !text.is_empty())
}

fn state(name: &str) -> Result<WantedState> {
    let spelled = name.trim().to_lowercase().replace(['-', ' '], "_");
    serde_json::from_value(json!(spelled)).map_err(|_| {
        Refusal::invalid(
            format!("{} is not a state", quoted(name)),
            "name one or more of proposed, approved, running, awaiting_confirmation, succeeded, unchanged, failed, \
             rolled_back, unknown, denied, cancelled, expired, stale and undone",
        )
    })
}

fn path(path: &str) -> Result<String> {
    if !path.starts_with('/') {
        return Err(Refusal::invalid(
            format!("{} is not an absolute path", quoted(path)),
            "name a file or a folder from the root, such as /etc/nginx",
        ));
    }
    Ok(sysknife_shell::resolve("/", path))
}

fn only(half: &str) -> Result<Only> {
    serde_json::from_value(json!(half.to_lowercase())).map_err(|_| {
        Refusal::invalid(
            format!("`only` cannot be {}", quoted(half)),
            "write `changes` or `reads`",
        )
    })
}

fn quoted(given: &str) -> String {
    text::word(&text::clipped(given, 60))
}
