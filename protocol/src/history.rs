//! Choosing transactions from the history.

use std::collections::BTreeSet;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sysknife_base::ActionCall;

use crate::State;

const UNIT_TYPES: [&str; 9] = [
    "service",
    "socket",
    "timer",
    "mount",
    "automount",
    "swap",
    "path",
    "target",
    "slice",
];
/// Where an administrator's units and drop-ins are.
const UNIT_FOLDER: &str = "/etc/systemd/system/";

/// Which transactions are wanted. Each part that is given must match.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Filter {
    /// Any one of these.
    pub states: Vec<WantedState>,
    /// An absolute path: a file, or a folder with all that is below it.
    pub path: Option<String>,
    /// Without a suffix, units of every type that have this name.
    pub unit: Option<String>,
    /// The requester, or an account that a step names.
    pub user: Option<String>,
    pub only: Option<Only>,
}

/// A state to look for. Being undone is none of a transaction's own, but people ask for it in the same way.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WantedState {
    Undone,
    #[serde(untagged)]
    Is(State),
}

/// One of the two halves of the history.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Only {
    Changes,
    Reads,
}

/// What a filter needs to know of every transaction.
pub struct Candidate<'a> {
    pub state: State,
    pub is_undone: bool,
    pub only_reads: bool,
    pub requester: &'a str,
}

/// What a transaction's steps are about.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Subjects {
    paths: BTreeSet<String>,
    /// Folders that are changed with all that is in them.
    trees: BTreeSet<String>,
    units: BTreeSet<String>,
    users: BTreeSet<String>,
}

impl Filter {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// `subjects` can be costly, and is called only if the rest does not decide.
    pub fn admits(&self, candidate: &Candidate, subjects: impl FnOnce() -> Subjects) -> bool {
        let is_in = |wanted: &WantedState| match wanted {
            WantedState::Undone => candidate.is_undone,
            WantedState::Is(state) => *state == candidate.state,
        };
        if !self.states.is_empty() && !self.states.iter().any(is_in) {
            return false;
        }
        let half = if candidate.only_reads {
            Only::Reads
        } else {
            Only::Changes
        };
        if self.only.is_some_and(|only| only != half) {
            return false;
        }
        let path = self.path.as_deref();
        let unit = self.unit.as_deref();
        let user = self.user.as_deref();
        let user = user.filter(|user| *user != candidate.requester);
        if path.is_none() && unit.is_none() && user.is_none() {
            return true;
        }
        let subjects = subjects();
        path.is_none_or(|path| subjects.has_path(path))
            && unit.is_none_or(|unit| subjects.has_unit(unit))
            && user.is_none_or(|user| subjects.users.contains(user))
    }
}

impl Subjects {
    /// Adds what the arguments name. They must be masked as in the log, or a filter could test guesses at them.
    pub fn add_call(&mut self, call: &ActionCall) {
        for (name, value) in &call.args {
            let values = match value {
                Value::Array(items) => items.as_slice(),
                one => std::slice::from_ref(one),
            };
            for text in values.iter().filter_map(Value::as_str) {
                self.add_argument(&call.action, name, text);
            }
        }
    }

    /// Adds what a step's summary names, such as `file.write path=/etc/motd`, where nothing else is left of it.
    pub fn add_summary(&mut self, summary: &str) {
        let mut words = summary.split(' ');
        let action = words.find(|word| word.contains('.')).unwrap_or_default();
        for (name, value) in words.filter_map(|word| word.split_once('=')) {
            self.add_argument(action, name, value);
        }
    }

    fn add_argument(&mut self, action: &str, name: &str, value: &str) {
        let domain = action.split('.').next().unwrap_or_default();
        match (domain, name) {
            (_, "unit") | ("unit", "name") => self.add_unit(value),
            ("timer", "name") => self.add_unit(&format!("{}.timer", unit_stem(value))),
            (_, "user" | "owner") | ("user", "name") => {
                self.users.insert(value.into());
            }
            _ if value.starts_with('/') => self.add_path(value),
            _ => {}
        }
    }

    /// A unit's file or drop-in stands for that unit too.
    pub fn add_path(&mut self, path: &str) {
        self.paths.insert(path.into());
        if let Some(within) = path.strip_prefix(UNIT_FOLDER) {
            let entry = within.split('/').next().unwrap_or_default();
            let name = entry.strip_suffix(".d").unwrap_or(entry);
            if unit_stem(name) != name {
                self.add_unit(name);
            }
        }
    }

    pub fn add_tree(&mut self, folder: &str) {
        self.add_path(folder);
        self.trees.insert(folder.into());
    }

    /// As for systemd, a name without a type is that of a service.
    pub fn add_unit(&mut self, name: &str) {
        let suffix = if unit_stem(name) == name {
            ".service"
        } else {
            ""
        };
        self.units.insert(format!("{name}{suffix}"));
    }

    fn has_path(&self, wanted: &str) -> bool {
        let is_within = |path: &str, folder: &str| Path::new(path).starts_with(folder);
        self.paths.iter().any(|path| is_within(path, wanted))
            || self.trees.iter().any(|tree| is_within(wanted, tree))
    }

    fn has_unit(&self, wanted: &str) -> bool {
        let is_wanted = |unit: &String| unit == wanted || unit_stem(unit) == wanted;
        self.units.iter().any(is_wanted)
    }
}

/// The name without its type. A name may have dots of its own, as `php8.2-fpm` does.
fn unit_stem(name: &str) -> &str {
    match name.rsplit_once('.') {
        Some((stem, suffix)) if UNIT_TYPES.contains(&suffix) => stem,
        _ => name,
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn finds(filter: Value) -> bool {
        let filter: Filter = serde_json::from_value(filter).unwrap();
        let candidate = Candidate {
            state: State::Succeeded,
            is_undone: true,
            only_reads: false,
            requester: "ann",
        };
        filter.admits(&candidate, || {
            let mut subjects = Subjects::default();
            subjects.add_summary("undo service.restart unit=php8.2-fpm");
            subjects.add_summary("user.lock name=dave");
            subjects.add_path("/etc/systemd/system/backup.timer.d/time.conf");
            subjects.add_tree("/srv/www");
            subjects
        })
    }

    #[test]
    fn a_path_finds_what_is_below_it_and_the_trees_above_it() {
        for path in ["/etc", "/etc/systemd/", "/srv", "/srv/www/index.html"] {
            assert!(finds(json!({"path": path})), "{path}");
        }
        for path in ["/etc/sys", "/srv/www2", "/etc/systemd/user"] {
            assert!(!finds(json!({"path": path})), "{path}");
        }
    }

    #[test]
    fn a_unit_is_found_with_or_without_its_type() {
        for unit in ["php8.2-fpm", "php8.2-fpm.service", "backup", "backup.timer"] {
            assert!(finds(json!({"unit": unit})), "{unit}");
        }
        for unit in ["php8", "backup.service"] {
            assert!(!finds(json!({"unit": unit})), "{unit}");
        }
    }

    #[test]
    fn every_part_of_a_filter_must_match() {
        assert!(finds(
            json!({"states": ["failed", "undone"], "user": "ann"})
        ));
        assert!(finds(json!({"states": ["succeeded"], "user": "dave"})));
        assert!(!finds(json!({"states": ["failed"], "user": "ann"})));
        assert!(!finds(json!({"path": "/etc", "user": "bob"})));
        assert!(!finds(json!({"path": "/etc", "only": "reads"})));
    }
}
