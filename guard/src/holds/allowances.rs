//! What a person has answered with `always`. Each answer is one file in the user's state folder.

use std::fs;
use std::path::PathBuf;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use sysknife_base::{Refusal, Result};
use sysknife_protocol::TxnId;

use super::{Hold, Holds, Subject};
use crate::journal::{Event, Journal};
use crate::{Folders, private};

/// One command, call or text that passes in one project for good.
#[derive(Serialize, Deserialize)]
pub struct Allowance {
    /// That of the hold which was answered.
    pub id: TxnId,
    pub time: Timestamp,
    pub project: String,
    /// The rules that had held it. Any other rule holds it again.
    pub rules: Vec<String>,
    #[serde(flatten)]
    pub subject: Subject,
}

/// The allowances in one user's state folder.
pub struct Allowances<'a>(pub &'a Folders);

impl Allowances<'_> {
    /// Of every project, oldest first. A file that cannot be read allows nothing.
    pub fn all(&self) -> Vec<Allowance> {
        let mut all = Vec::new();
        for entry in fs::read_dir(self.folder()).into_iter().flatten().flatten() {
            let bytes = fs::read(entry.path()).unwrap_or_default();
            if let Ok(allowance) = serde_json::from_slice::<Allowance>(&bytes)
                && entry.path() == self.path(&allowance.id)
            {
                all.push(allowance);
            }
        }
        all.sort_by_key(|allowance| allowance.time);
        all
    }

    /// Takes an answer back, and returns it.
    pub fn remove(&self, id: &str) -> Result<Allowance> {
        let mut all = self.all().into_iter();
        let Some(allowance) = all.find(|allowance| allowance.id.to_string() == id) else {
            return Err(Refusal::invalid(
                format!("nothing is allowed under the id {id}"),
                "`sysknife allow --list` shows the ids",
            ));
        };
        let mut journal = Journal::open(self.0)?;
        // Its approval may be unspent, and would let the call pass once more.
        Holds(self.0).remove(&allowance.id);
        self.withdraw(&allowance.id, &mut journal)?;
        Ok(allowance)
    }

    /// Does nothing if the hold `id` was not answered with `always`.
    pub(super) fn withdraw(&self, id: &TxnId, journal: &mut Journal) -> Result<()> {
        let path = self.path(id);
        if !path.exists() {
            return Ok(());
        }
        fs::remove_file(&path).map_err(|error| private::unusable(&path, error))?;
        journal.record(&Event::AllowanceRemoved { txn: id.clone() })?;
        Ok(())
    }

    pub(super) fn add(&self, hold: &Hold, subject: &Subject, journal: &mut Journal) -> Result<()> {
        journal.record(&Event::AllowanceAdded {
            txn: hold.txn.clone(),
            project: hold.project.clone(),
            outline: hold.outline.clone(),
            rules: hold.rules.clone(),
        })?;
        let allowance = Allowance {
            id: hold.txn.clone(),
            time: Timestamp::now(),
            project: hold.project.clone(),
            rules: hold.rules.clone(),
            subject: subject.clone(),
        };
        let path = self.path(&allowance.id);
        let bytes = serde_json::to_vec(&allowance).expect("an allowance serializes");
        private::write(&path, &bytes).map_err(|error| private::unusable(&path, error))
    }

    /// The one that makes `new` needless.
    pub(crate) fn covering(&self, new: &Hold) -> Option<Allowance> {
        if !new.may_be_allowed_always {
            return None;
        }
        let mut all = self.all().into_iter();
        all.find(|allowance| {
            new.is_within(&allowance.project, &allowance.rules, &allowance.subject)
        })
    }

    fn folder(&self) -> PathBuf {
        self.0.state.join("allowed")
    }

    fn path(&self, id: &TxnId) -> PathBuf {
        self.folder().join(format!("{id}.json"))
    }
}
