//! Why each rule objects, and the safer form. A row has only the rule's id.

use std::collections::{HashMap, HashSet};
use std::sync::Mutex;

use serde::Serialize;
use sysknife_guard::Guard;

/// The rules of a proxy's task and of `sysknife run` are in no table.
const OTHERS: [[&str; 3]; 9] = [
    [
        "task.tool",
        "is not among the tools of the proxy's task",
        WIDEN,
    ],
    [
        "task.method",
        "is not among the requests of the proxy's task",
        WIDEN,
    ],
    [
        "task.resource",
        "is not among the resources of the proxy's task",
        WIDEN,
    ],
    [
        "task.path",
        "is outside the paths of the proxy's task",
        WIDEN,
    ],
    [
        "task.argument",
        "has an argument that the proxy's task does not allow",
        WIDEN,
    ],
    ["task.quota", "is over a quota of the proxy's task", WIDEN],
    [
        "proxy.unreadable",
        "is not a message that can be read in only one way",
        "",
    ],
    [
        "run.host",
        "goes to a host that nobody has granted",
        "pass --allow-host to `sysknife run`",
    ],
    [
        "run.local-address",
        "goes to this machine or to a private network",
        "pass --allow-port or --allow-host to `sysknife run`",
    ],
];
const WIDEN: &str = "stay within the task, or add this to its file";

#[derive(Clone, Serialize)]
pub struct Reason {
    pub rule: String,
    pub why: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    pub instead: String,
}

#[derive(Default)]
pub struct Reasons(Mutex<Known>);

#[derive(Default)]
struct Known {
    by_rule: HashMap<String, Reason>,
    /// Those whose policy has been read.
    projects: HashSet<String>,
}

impl Reasons {
    pub fn of(guard: &Guard) -> Self {
        let mut known = Known::default();
        for rule in sysknife_shell::built_in() {
            known.add([&rule.id, &rule.why, &rule.instead]);
        }
        for rule in sysknife_guard::rules::all() {
            known.add([rule.id, rule.why, rule.instead]);
        }
        for rule in OTHERS {
            known.add(rule);
        }
        known.add_policy(guard);
        Self(known.into())
    }

    /// None if only some project's policy may have it.
    pub fn known(&self, rule: &str) -> Option<Reason> {
        self.0
            .lock()
            .expect("a panic aborts")
            .by_rule
            .get(rule)
            .cloned()
    }

    /// Also looks in the policy of the folder `cwd`.
    pub fn find(&self, rule: &str, cwd: Option<&str>, guard: &Guard) -> Option<Reason> {
        let mut known = self.0.lock().expect("a panic aborts");
        if !known.by_rule.contains_key(rule)
            && known.projects.insert(cwd?.into())
            && let Ok(guard) = Guard::load(guard.folders.clone(), cwd?)
        {
            known.add_policy(&guard);
        }
        known.by_rule.get(rule).cloned()
    }
}

impl Known {
    fn add_policy(&mut self, guard: &Guard) {
        for rule in &guard.policy.rules {
            self.add([&rule.id, &rule.why, &rule.instead]);
        }
    }

    fn add(&mut self, [rule, why, instead]: [&str; 3]) {
        self.by_rule.entry(rule.into()).or_insert_with(|| Reason {
            rule: rule.into(),
            why: why.into(),
            instead: instead.into(),
        });
    }
}
