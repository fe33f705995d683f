//! The requests that a confined caller may not make, whoever the user is.

use sysknife_base::{Refusal, Result};
use sysknife_protocol::{Purpose, Request};

/// Refuses what only a person outside confinement may ask for. Every request is named, so a new one must be decided on.
pub(super) fn permit(request: &Request) -> Result<()> {
    let (what, command) = match request {
        Request::Review {
            txn,
            purpose: Purpose::Confirm,
        } => ("confirm a change", format!("confirm {txn}")),
        Request::Review { txn, .. }
        | Request::Unseal { txn, .. }
        | Request::Approve { txn, .. } => ("approve a request", format!("approve {txn}")),
        Request::RotateKey => ("change the log's key", "audit rotate-key".into()),
        Request::Archive { .. } => ("archive the log", "audit archive".into()),
        // These tell a confined caller only of what was asked for in confinement, and read as nobody.
        Request::Status
        | Request::CheckLog
        | Request::Read(_)
        | Request::Plan { .. }
        | Request::Undo { .. }
        | Request::Execute { .. }
        | Request::Hold { .. }
        | Request::Cancel { .. }
        | Request::Deny { .. }
        | Request::Show { .. }
        | Request::ShowMasked { .. }
        | Request::CanUndo { .. }
        | Request::Pending
        | Request::History { .. }
        | Request::Rows { .. }
        | Request::Verify
        | Request::Checkpoint => return Ok(()),
    };
    Err(Refusal::forbidden(
        format!("a confined process cannot {what}"),
        format!(
            "a person must run `sysknife {command}` in a terminal outside `sysknife run` and outside any container"
        ),
    ))
}
