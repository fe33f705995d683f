//! The policy, the journal and the trail. If one of them cannot be used, hooks and proxies deny calls.

use sysknife_base::Result;
use sysknife_guard::flow::FlowHistory;
use sysknife_guard::journal::Journal;
use sysknife_guard::{Folders, Guard, absolute, waiting};

use super::{Check, Health};
use crate::Person;

pub async fn check(person: &Person) -> Check {
    let folders = Folders::at_home(&person.home, None);
    match waiting::on_another_thread(|| try_out(folders)).await {
        Ok(ignored) if ignored.is_empty() => Health::Ok.check(
            "guard",
            "the policy can be used, and a row was written to the journal",
            "",
        ),
        Ok(ignored) => Health::Warn.check(
            "guard",
            ignored.join("; "),
            "take these settings out, or see to the cause given",
        ),
        Err(refusal) => Health::Fail.check("guard", refusal.error, refusal.hint),
    }
}

/// Returns the policy's settings that have no effect.
fn try_out(folders: Folders) -> Result<Vec<String>> {
    let guard = Guard::load(folders, &absolute(None)?)?;
    Journal::check(&guard.folders)?;
    FlowHistory::check(&guard.folders)?;
    Ok(guard.policy.ignored)
}
