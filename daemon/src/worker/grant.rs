//! Giving a grant to read, and taking it back.

use serde_json::json;
use sysknife_base::Result;
use sysknife_catalogue::Step;
use sysknife_catalogue::step::GrantStep;
use sysknife_protocol::{Moment, Receipt, TxnId};

use super::Worker;
use crate::clock;
use crate::grants::{Grant, Grants};

impl Worker<'_> {
    pub(super) fn apply_grant(&mut self, step: &GrantStep) -> Result<()> {
        let grants = Grants::in_state_folder(&self.state_folder());
        self.acted = true;
        let (folders, minutes) = match step {
            GrantStep::End { name, .. } => return grants.end(name),
            GrantStep::Give { folders, minutes } => (folders.clone(), minutes),
        };
        let txn: TxnId = self
            .step_log
            .folder
            .0
            .file_name()
            .unwrap_or_default()
            .to_string_lossy()
            .parse()?;
        let name = format!("{txn}-{}.json", self.part);
        self.remember(Step::Grant(GrantStep::End {
            name: name.clone(),
            folders: folders.clone(),
        }))?;
        let receipt = Receipt {
            id: name.clone(),
            requester: self.job.requester.uid,
            digest: self.job.digest.clone(),
            issued: Moment {
                boot_id: self.job.boot_id.clone(),
                ..clock::now()
            },
            seconds: minutes * 60,
        };
        self.results.push(json!({
            "paths": folders,
            "until": format!("{:.0}", receipt.expires_at()),
            "hint": format!("file.read and file.list now work there as reads; cancel {txn} when you are done"),
        }));
        grants.give(
            &name,
            &Grant {
                txn,
                folders,
                receipt,
                requester_confined: self.job.requester_confined,
            },
        )
    }
}
