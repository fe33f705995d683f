//! What the supervisor looks after while the command runs, and once more when it has ended.

use std::sync::Arc;

use sysknife_guard::journal::{Event, Journal};
use sysknife_guard::{Folders, private};

use crate::git::Repository;
use crate::grants::shown;
use crate::layer::{Layer, read_untrusted};
use crate::network::Servers;
use crate::notices::Notices;
use crate::view::Logins;
use crate::watch::{Undone, Watch};

/// So that a command that keeps trying fills neither the disk nor the journal.
const MAX_REPORTS: usize = 100;

pub struct Upkeep {
    pub watch: Watch,
    pub logins: Logins,
    pub servers: Servers,
    pub repository: Arc<Repository>,
    pub notices: Arc<Notices>,
    pub folders: Folders,
    pub layer: Layer,
    /// The repository's settings as they were last seen.
    pub git_settings: Vec<u8>,
    pub reports: usize,
}

impl Upkeep {
    pub fn while_running(&mut self) {
        let undone = self.watch.undo_known();
        self.settle(undone);
        self.servers.refresh(&self.notices);
    }

    pub fn at_the_end(&mut self) {
        let undone = self.watch.undo_all();
        self.settle(undone);
    }

    fn settle(&mut self, undone: Vec<Undone>) {
        for change in undone {
            if self.reports < MAX_REPORTS {
                self.reports += 1;
                self.report(&change);
            }
        }
        if let Err(error) = self.logins.copy_back() {
            self.notices.add(format!(
                "the client's new login could not be saved for use outside: {error}"
            ));
        }
        let settings = git_settings_of(&self.repository);
        if settings != self.git_settings {
            match self.repository.note_added_remotes(&settings) {
                Ok(()) => self.git_settings = settings,
                Err(error) => self.notices.add(format!(
                    "check `git remote -v`, since new remotes could not be noted: {error}"
                )),
            }
        }
    }

    fn report(&self, change: &Undone) {
        let what = match &change.settings[..] {
            [] => shown(&change.path),
            names => format!("{} in {}", names.join(", "), shown(&change.path)),
        };
        let mut notice = match &change.failure {
            None => {
                format!("undid the change to {what}, which would have run outside the sandbox.")
            }
            Some(cause) => format!(
                "COULD NOT UNDO the change to {what}, which will run outside the sandbox: {cause}."
            ),
        };
        if let Some(content) = &change.content {
            let copy = self
                .layer
                .project_folder
                .join("undone")
                .join(change.path.strip_prefix("/").unwrap_or(&change.path));
            if private::write(&copy, content).is_ok() {
                notice += &format!(" If you want it, it is in {}", shown(&copy));
            }
        }
        self.notices.add(notice);
        let event = Event::ChangeUndone {
            path: change.path.to_string_lossy().into(),
            settings: change.settings.clone(),
            failure: change.failure.clone(),
        };
        if let Err(refusal) =
            Journal::open(&self.folders).and_then(|mut journal| journal.record(&event))
        {
            self.notices
                .add(format!("that is not in the journal: {}", refusal.error));
        }
    }
}

pub fn git_settings_of(repository: &Repository) -> Vec<u8> {
    let folder = repository.common_folder();
    let files = ["config", "config.worktree"]
        .map(|name| read_untrusted(&folder.join(name)).unwrap_or_default());
    files.join(&b'\n')
}
