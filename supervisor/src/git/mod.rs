//! The project's repository as it was when the command started, and its remotes.
//!
//! The supervisor talks to a remote on the command's behalf (`ssh.rs`, `http.rs`). It does so only to fetch from and push
//! to that one repository, so the user's key or token can be neither read nor used for anything else.

pub mod http;
pub mod settings;
pub mod ssh;

use std::fs;
use std::path::{Path, PathBuf};

use self::settings::Setting;
use crate::environment::holds_secret;
use crate::layer::{self, read_untrusted};
use crate::network::{Address, GIT_PORT};
use crate::watch::named_git_folder;

/// These hold logins, or need a key that is not there inside.
const LEFT_OUT_SECTIONS: [&str; 7] = [
    "credential",
    "include",
    "includeif",
    "gpg",
    "sendemail",
    "imap",
    "github",
];
const LEFT_OUT_KEYS: [&str; 8] = [
    "extraheader",
    "cookiefile",
    "sslkey",
    "proxy",
    "sshcommand",
    "askpass",
    "gpgsign",
    "fsmonitor",
];

pub struct Repository {
    project: PathBuf,
    home: PathBuf,
    /// Each with its scope.
    settings: Vec<(String, Setting)>,
    /// Their addresses, as git would use them.
    pub remotes: Vec<String>,
    /// For a linked worktree or a submodule, the folders outside the project that git needs.
    pub outer_folders: Vec<PathBuf>,
    /// What git keeps of worktrees that are not seen inside, and would otherwise prune.
    pub other_worktrees: Vec<PathBuf>,
    /// Lists the addresses that a confined command has added.
    untrusted_list: PathBuf,
}

impl Repository {
    pub fn of(project: &Path, home: &Path, kept_in: &Path) -> Self {
        let mut repository = Self {
            project: project.into(),
            home: home.into(),
            settings: settings::in_force(project),
            remotes: Vec::new(),
            outer_folders: Vec::from_iter(outer_folder(project)),
            other_worktrees: Vec::new(),
            untrusted_list: kept_in.join("remotes-added-inside"),
        };
        let untrusted = fs::read_to_string(&repository.untrusted_list).unwrap_or_default();
        for (_, setting) in &repository.settings {
            if is_remote(setting) && !untrusted.lines().any(|added| added == setting.value) {
                for rewriting in ["insteadof", "pushinsteadof"] {
                    let address = repository.rewritten(&setting.value, rewriting);
                    if !repository.remotes.contains(&address) {
                        repository.remotes.push(address);
                    }
                }
            }
        }
        let common = repository.common_folder();
        for worktree in fs::read_dir(common.join("worktrees"))
            .into_iter()
            .flatten()
            .flatten()
        {
            let checkout = read_untrusted(&worktree.path().join("gitdir")).unwrap_or_default();
            if worktree.file_type().is_ok_and(|kind| kind.is_dir())
                && !Path::new(&*String::from_utf8_lossy(&checkout)).starts_with(project)
            {
                repository.other_worktrees.push(worktree.path());
            }
        }
        repository
    }

    /// The folder with the repository's settings and objects.
    pub fn common_folder(&self) -> PathBuf {
        self.outer_folders
            .first()
            .cloned()
            .unwrap_or_else(|| self.project.join(".git"))
    }

    pub fn all(&self) -> impl DoubleEndedIterator<Item = &Setting> {
        self.settings.iter().map(|(_, setting)| setting)
    }

    pub fn value(&self, name: &str) -> Option<&str> {
        self.all()
            .rfind(|setting| setting.name == name)
            .map(|setting| &*setting.value)
    }

    /// The folder that `core.hooksPath` names. Husky's hooks there call those in the folder above.
    pub fn hooks_folder(&self) -> Option<PathBuf> {
        let named = self.value("core.hookspath")?;
        let folder = PathBuf::from(sysknife_shell::resolve(
            &self.project.to_string_lossy(),
            named.trim_end_matches("/_"),
        ));
        (folder != self.project).then_some(folder)
    }

    /// A remote that the command adds must not widen the next run, so its address is noted.
    pub fn note_added_remotes(&self, text: &[u8]) -> std::io::Result<()> {
        let mut list = fs::read_to_string(&self.untrusted_list).unwrap_or_default();
        let length = list.len();
        for setting in settings::parse(text)
            .unwrap_or_default()
            .iter()
            .filter(|setting| is_remote(setting))
        {
            let is_old = self
                .all()
                .any(|old| is_remote(old) && old.value == setting.value);
            if !is_old && !list.lines().any(|added| added == setting.value) {
                list.extend([&setting.value, "\n"]);
            }
        }
        if list.len() == length {
            return Ok(());
        }
        layer::replace(&self.untrusted_list, list.as_bytes())
    }

    /// The user's own settings without their secrets, and the way to the supervisor for each HTTP remote.
    pub fn settings_inside(&self) -> String {
        let is_public = |setting: &&Setting| {
            let has_login = setting.name.contains("://")
                && setting.name.contains('@')
                && !setting.name.contains("ssh://");
            !LEFT_OUT_SECTIONS.contains(&setting.section())
                && !LEFT_OUT_KEYS.contains(&setting.key())
                && !["token", "password", "secret", "apikey"]
                    .iter()
                    .any(|word| setting.key().ends_with(word))
                && !has_login
                && !holds_secret(&setting.value)
        };
        let users = self
            .settings
            .iter()
            .filter(|(scope, _)| scope == "global")
            .map(|(_, setting)| setting);
        let mut inside: Vec<_> = users.filter(is_public).cloned().collect();
        for written in self.all().filter(|setting| is_remote(setting)) {
            let address = self.rewritten(&written.value, "insteadof");
            let number = self.remotes.iter().position(|remote| *remote == address);
            if let (Some(number), Some(_)) = (number, Address::of_http(&address)) {
                let name = format!("url.http://127.0.0.1:{GIT_PORT}/{number}/.insteadof");
                inside.push(Setting::new(name, &written.value));
            }
        }
        settings::text_of(&inside)
    }

    /// The user's own lists of ignored files and of attributes.
    pub fn files_named_by_settings(&self) -> Vec<PathBuf> {
        let names_a_file = |setting: &Setting| {
            matches!(
                &*setting.name,
                "core.excludesfile" | "core.attributesfile" | "commit.template"
            )
        };
        let users = self
            .settings
            .iter()
            .filter(|(scope, setting)| scope == "global" && names_a_file(setting));
        users
            .map(|(_, setting)| self.path_of(&setting.value))
            .filter(|file| file.is_file())
            .collect()
    }

    fn path_of(&self, value: &str) -> PathBuf {
        self.home.join(value.trim_start_matches("~/"))
    }

    /// By the longest `url.BASE.insteadOf` that fits.
    fn rewritten(&self, address: &str, key: &str) -> String {
        let rules = self.all().filter(|rule| {
            rule.section() == "url" && rule.key() == key && address.starts_with(&rule.value)
        });
        match rules.max_by_key(|rule| rule.value.len()) {
            Some(rule) => format!(
                "{}{}",
                rule.subsection().unwrap_or_default(),
                &address[rule.value.len()..]
            ),
            None if key != "insteadof" => self.rewritten(address, "insteadof"),
            None => address.into(),
        }
    }
}

fn is_remote(setting: &Setting) -> bool {
    matches!(setting.section(), "remote" | "submodule")
        && matches!(setting.key(), "url" | "pushurl")
}

/// A `.git` file could name any repository of the user's, so that repository must name the project in turn.
fn outer_folder(project: &Path) -> Option<PathBuf> {
    let own =
        named_git_folder(&project.join(".git")).filter(|folder| !folder.starts_with(project))?;
    let read = |name: &str| fs::read_to_string(own.join(name)).ok();
    if let (Some(checkout), Some(common)) = (read("gitdir"), read("commondir")) {
        let names_project = own.join(checkout.trim()).parent()?.canonicalize().ok()? == project;
        let common = own.join(common.trim()).canonicalize().ok()?;
        return (names_project && own.starts_with(&common)).then_some(common);
    }
    let settings = settings::parse(read("config")?.as_bytes())?;
    let worktree = settings
        .iter()
        .find(|setting| setting.name == "core.worktree")?;
    (own.join(&worktree.value).canonicalize().ok()? == project).then_some(own)
}
