//! The size of the user's journal.

use sysknife_base::text::size;
use sysknife_guard::journal::Journal;
use sysknife_guard::{Folders, Guard, absolute, waiting};

use super::{Check, Health};
use crate::Person;

const NAME: &str = "journal";
const LARGE_BYTES: u64 = 100_000_000;

/// None while the journal is small, and keeps to its limits.
pub async fn check(person: &Person) -> Option<Check> {
    let folders = Folders::at_home(&person.home, None);
    waiting::on_another_thread(|| examine(folders)).await
}

fn examine(folders: Folders) -> Option<Check> {
    // The check of the guard reports a policy that cannot be used.
    let guard = Guard::load(folders, &absolute(None).ok()?).ok()?;
    let limits = guard.policy.journal;
    if let Err(refusal) = Journal::prune(&guard.folders, limits) {
        return Some(Health::Warn.check(NAME, refusal.error, refusal.hint));
    }
    let bytes = Journal::bytes(&guard.folders);
    if bytes < LARGE_BYTES {
        return None;
    }
    let taken = format!("the journal takes {}", size(bytes));
    if limits.are_set() {
        return Some(Health::Ok.check(NAME, format!("{taken}, within the policy's limits"), ""));
    }
    let policy = match guard.policy.system {
        Some(_) => &guard.folders.system_policy,
        None => &guard.folders.user_policy,
    };
    let fix = format!(
        "to delete its oldest rows, set `journal = {{ max_megabytes = 100, max_days = 90 }}` in {}",
        policy.display()
    );
    Some(Health::Warn.check(NAME, format!("{taken}, and has no limit"), fix))
}
