//! Which rows belong to a session or a project. Many rows say so only through an earlier one.

use std::collections::{HashMap, HashSet};
use std::path::Path;

use sysknife_guard::history::Row;
use sysknife_guard::journal::Event;
use sysknife_protocol::TxnId;

/// It must be shown every row, oldest first.
#[derive(Default)]
pub struct Selection {
    /// The start of an id.
    session: Option<String>,
    project: Option<String>,
    /// Whether each session's latest call or prompt was in the project.
    is_in_project: HashMap<String, bool>,
    /// The session that has last been heard from in each start of `sysknife run`.
    sandboxes: HashMap<String, String>,
    /// Proxied calls that were selected, and have not ended.
    calls: HashSet<u64>,
    transactions: HashSet<TxnId>,
}

/// What a row says of where it came from.
#[derive(Default)]
struct Source<'r> {
    session: Option<&'r String>,
    run: Option<&'r String>,
    sandbox: Option<&'r String>,
    folder: Option<&'r String>,
    txn: Option<&'r TxnId>,
}

impl Selection {
    pub fn of(session: Option<String>, project: Option<String>) -> Self {
        Self {
            session,
            project,
            ..Self::default()
        }
    }

    pub fn is_everything(&self) -> bool {
        self.session.is_none() && self.project.is_none()
    }

    pub fn has(&mut self, row: &Row) -> bool {
        if self.is_everything() {
            return true;
        }
        let source = match &row.event {
            Event::Call(entry) => Source {
                session: entry.session.as_ref(),
                run: entry.run.as_ref(),
                sandbox: entry.sandbox.as_ref(),
                folder: Some(&entry.cwd),
                txn: entry.txn.as_ref(),
            },
            Event::Inspected(content) => Source {
                session: content.session.as_ref(),
                run: content.run.as_ref(),
                sandbox: content.sandbox.as_ref(),
                folder: content.project.as_ref(),
                txn: content.txn.as_ref(),
            },
            Event::Planned { session, txn, .. } => Source {
                session: Some(session),
                txn: Some(txn),
                ..Source::default()
            },
            Event::Confined {
                project, sandbox, ..
            } => Source {
                sandbox: sandbox.as_ref(),
                folder: Some(project),
                ..Source::default()
            },
            Event::Rewound { project, .. } => Source {
                folder: Some(project),
                ..Source::default()
            },
            Event::CallEnded { call, .. } => return self.calls.remove(call),
            Event::HoldApproved { txn, .. }
            | Event::HoldDenied { txn, .. }
            | Event::AllowanceAdded { txn, .. } => {
                return self.transactions.contains(txn);
            }
            _ => return false,
        };
        if !self.is_from(&source) {
            return false;
        }
        self.transactions.extend(source.txn.cloned());
        if matches!(&row.event, Event::Call(entry) if entry.run.is_some()) {
            self.calls.insert(row.seq);
        }
        true
    }

    fn is_from(&mut self, source: &Source) -> bool {
        if let (Some(sandbox), Some(session)) = (source.sandbox, source.session) {
            self.sandboxes.insert(sandbox.clone(), session.clone());
        }
        let inside = source
            .sandbox
            .and_then(|sandbox| self.sandboxes.get(sandbox));
        let session = source.session.or(inside).or(source.sandbox).or(source.run);
        let is_in_session = self
            .session
            .as_ref()
            .is_none_or(|start| session.is_some_and(|id| id.starts_with(start)));
        let Some(project) = &self.project else {
            return is_in_session;
        };
        let is_in_project = match source.folder {
            Some(folder) => Path::new(folder).starts_with(project),
            None => session.is_some_and(|id| self.is_in_project.get(id) == Some(&true)),
        };
        if let Some(id) = session {
            self.is_in_project.insert(id.clone(), is_in_project);
        }
        is_in_session && is_in_project
    }
}
