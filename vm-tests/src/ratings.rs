//! Keeps `docs/ratings.md` true: each step that is approved in a test of an everyday job must be there as it was rated.

use std::cell::RefCell;

use sysknife_catalogue::{Part, Plan};

use crate::{Shape, TestHost};

const TABLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../docs/ratings.md");
/// Of a step's arguments, these tell it from the job's other steps and are the same in every run.
const NAMING_ARGUMENTS: [&str; 9] = [
    "path=", "to=", "paths=", "unit=", "names=", "name=", "group=", "user=", "key=",
];

thread_local! {
    static UNLISTED: RefCell<Vec<String>> = RefCell::default();
}

/// For the end of a test, so that one failure names all of its rows. A host that is dropped calls it.
pub fn assert_all_listed() {
    let rows = UNLISTED.take();
    assert!(
        rows.is_empty(),
        "docs/ratings.md lacks these rows:\n{}",
        rows.join("\n")
    );
}

/// Does nothing unless the test's name starts with `job_`. The table is Debian's.
pub(crate) fn compare(host: &TestHost, txn: &str) {
    if host.shape != Shape::Debian {
        return;
    }
    let thread = std::thread::current();
    let Some((_, job)) = thread.name().and_then(|name| name.split_once("::job_")) else {
        return;
    };
    let stored = host.sh(&format!(
        r#"state=$(sed -n 's/^state_dir = "\(.*\)"/\1/p' /etc/sysknife/daemon.toml || true)
        cat "${{state:-/var/lib/sysknife}}/transactions/{txn}/proposal.json""#
    ));
    let mut proposal: serde_json::Value = serde_json::from_str(&stored).unwrap();
    if proposal["origin"].get("calls").is_none() {
        return;
    }
    let plan: Plan = serde_json::from_value(proposal["plan"].take()).unwrap();
    let table = std::fs::read_to_string(TABLE).unwrap();
    for part in plan.parts.iter().filter(|part| part.problem.is_none()) {
        let row = row_of(&job[..2], part);
        if !table.contains(&row) {
            UNLISTED.with_borrow_mut(|rows| rows.push(row));
        }
    }
}

fn row_of(job: &str, part: &Part) -> String {
    let summary = part.logged_summary();
    let mut words = summary.split(' ');
    let action = words.next().unwrap();
    let is_naming = |word: &&str| {
        let value = NAMING_ARGUMENTS
            .iter()
            .find_map(|name| word.strip_prefix(name));
        // One test names a container after the start of another one's random id.
        value.is_some_and(|value| !value.contains('"') && u8::from_str_radix(value, 16).is_err())
    };
    let step =
        Vec::from_iter([action].into_iter().chain(words.filter(is_naming).take(2))).join(" ");
    let tags: Vec<_> = part.tags().iter().map(ToString::to_string).collect();
    format!("| {job} | `{step}` | {} | {} |", part.risk, tags.join(", "))
}
