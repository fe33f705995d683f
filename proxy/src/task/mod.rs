//! All that an agent may do through one proxy. It is read once, and only its counts change.

pub mod draft;
mod file;
mod globs;
pub mod listing;
mod narrowing;
pub mod scope;

use std::cell::Cell;
use std::collections::BTreeMap;

use serde_json::{Map, Value};
use sysknife_base::text::{clipped, word};
use sysknife_guard::words::folded;
use sysknife_guard::{Judgement, Verdict, real_path};

use self::globs::Globs;
use crate::paths;

const ASK_THE_USER: &str = "keep to the task, or ask the user to widen it";

/// All that an agent may do through one proxy: which tools, on which paths, and how often.
pub struct Task {
    pub file: String,
    pub has_root: bool,
    pub root: String,
    real_root: String,
    quota: Quota,
    tools: BTreeMap<String, Grant>,
    /// The paths of all tools.
    everything: Globs,
    resources: Vec<String>,
    prompts: Vec<String>,
}

/// What a task allows for one tool.
pub struct Grant {
    paths: Globs,
    arguments: Map<String, Value>,
    quota: Quota,
}

struct Quota {
    limit: Option<u64>,
    spent: Cell<u64>,
}

impl Quota {
    fn of(limit: Option<u64>) -> Self {
        Self {
            limit,
            spent: Cell::new(0),
        }
    }
}

pub type Checked<T = ()> = Result<T, Box<Judgement>>;

pub fn refusal(rule: &str, words: &str, why: &str) -> Box<Judgement> {
    Box::new(Judgement::by_rule(
        Verdict::Block,
        rule,
        words,
        why,
        ASK_THE_USER,
    ))
}

impl Task {
    pub fn grant(&self, tool: &str) -> Checked<&Grant> {
        self.tools.get(tool).ok_or_else(|| {
            let listed = clipped(
                &self.tools.keys().cloned().collect::<Vec<_>>().join(", "),
                600,
            );
            refusal(
                "task.tool",
                tool,
                &format!("the task does not list this tool; it lists: {listed}"),
            )
        })
    }

    /// `grant` is None for a resource or a prompt.
    pub fn has_quota(&self, name: &str, grant: Option<&Grant>) -> Checked {
        let quotas = [
            (Some(&self.quota), "the task"),
            (grant.map(|grant| &grant.quota), "this tool"),
        ];
        for (quota, whose) in quotas {
            if let Some(quota) = quota
                && let Some(limit) = quota.limit
                && quota.spent.get() >= limit
            {
                let why = format!("the quota of {whose} is used up: max_calls is {limit}");
                return Err(refusal("task.quota", name, &why));
            }
        }
        Ok(())
    }

    pub fn spend(&self, grant: Option<&Grant>) {
        self.quota.spent.update(|spent| spent + 1);
        if let Some(grant) = grant {
            grant.quota.spent.update(|spent| spent + 1);
        }
    }

    pub fn lists_resource(&self, uri: &str) -> bool {
        let is_below = |start: &str| {
            let decoded = percent_encoding::percent_decode_str(uri).decode_utf8_lossy();
            let real = |uri| paths::of_uri(uri).map(|path| real_path(&path));
            let stays = match (
                real(start.rsplit_once('/').map_or(start, |(folder, _)| folder)),
                real(uri),
            ) {
                (Some(Some(folder)), Some(Some(file))) => paths::below(&folder, &file).is_some(),
                (_, file) => file.is_none() || start.is_empty(),
            };
            uri.starts_with(start)
                && !decoded.contains(char::is_control)
                && !decoded.split(['/', '\\']).any(|name| name == "..")
                && stays
        };
        self.resources
            .iter()
            .any(|pattern| pattern == uri || pattern.strip_suffix('*').is_some_and(is_below))
    }

    pub fn lists_prompt(&self, name: &str) -> bool {
        self.prompts.iter().any(|prompt| prompt == name)
    }
}

impl Grant {
    /// Under every name that a server could take for it.
    pub fn check_arguments(&self, arguments: &Value) -> Checked {
        for (name, wanted) in &self.arguments {
            let mut spellings = arguments
                .as_object()
                .into_iter()
                .flatten()
                .filter(|(key, _)| folded(key) == folded(name));
            if !is_same(&arguments[name], wanted)
                || spellings.any(|(_, value)| !is_same(value, wanted))
            {
                let why = format!(
                    "the task allows only one value of {}: {}",
                    word(name),
                    clipped(&wanted.to_string(), 600)
                );
                return Err(refusal("task.argument", name, &why));
            }
        }
        Ok(())
    }

    fn fixes(&self, argument: &str) -> bool {
        self.arguments.contains_key(argument)
    }
}

/// JSON does not tell 1 from 1.0.
fn is_same(one: &Value, other: &Value) -> bool {
    match (one, other) {
        (Value::Number(one), Value::Number(other)) if one.is_f64() || other.is_f64() => {
            one.as_f64() == other.as_f64()
        }
        (Value::Array(one), Value::Array(other)) => {
            one.len() == other.len()
                && one
                    .iter()
                    .zip(other)
                    .all(|(one, other)| is_same(one, other))
        }
        (Value::Object(one), Value::Object(other)) => {
            one.len() == other.len()
                && one
                    .iter()
                    .all(|(name, one)| other.get(name).is_some_and(|other| is_same(one, other)))
        }
        _ => one == other,
    }
}
