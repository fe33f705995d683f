//! Where a user's files are, and which folder is the project.

use std::env;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use sysknife_base::{Refusal, Result};
use sysknife_shell::resolve;

/// A client's settings, where a variable has moved them.
const MOVED_HOOKS: [(&str, &str); 5] = [
    ("CLAUDE_CONFIG_DIR", "settings.json"),
    ("CODEX_HOME", "hooks.json"),
    ("CODEX_HOME", "config.toml"),
    ("GEMINI_CLI_HOME", ".gemini/settings.json"),
    ("COPILOT_HOME", "hooks"),
];

#[derive(Clone)]
pub struct Folders {
    pub home: String,
    pub system_policy: PathBuf,
    pub user_policy: PathBuf,
    /// `--policy`, which stands for the user's and the project's files.
    pub named_policy: Option<PathBuf>,
    /// The journal, the holds, and what is trusted.
    pub state: PathBuf,
    /// Under `sysknife run`, the project. Whatever folder a call claims to be in, it is in no other.
    pub confined_to: Option<String>,
}

static CONFINED_TO: OnceLock<String> = OnceLock::new();
static SANDBOX: OnceLock<String> = OnceLock::new();

impl Folders {
    pub fn of_this_user(named_policy: Option<&Path>) -> Result<Self> {
        let home = env::home_dir()
            .filter(|home| home.is_absolute())
            .ok_or_else(|| {
                Refusal::invalid(
                    "this user's home folder is not known",
                    "set HOME to an absolute path",
                )
            })?;
        Ok(Self::at_home(&home, named_policy))
    }

    pub fn at_home(home: &Path, named_policy: Option<&Path>) -> Self {
        let base = |variable, usual| {
            Self::named_by(variable)
                .unwrap_or_else(|| home.join(usual))
                .join("sysknife")
        };
        Self {
            system_policy: "/etc/sysknife/policy.toml".into(),
            user_policy: base("XDG_CONFIG_HOME", ".config").join("policy.toml"),
            named_policy: named_policy
                .map(|file| std::path::absolute(file).unwrap_or_else(|_| file.into())),
            state: base("XDG_STATE_HOME", ".local/state"),
            home: spelled(home),
            confined_to: CONFINED_TO.get().cloned(),
        }
    }

    /// For a helper of the supervisor, which serves one confined command and nothing else.
    pub fn confine_process_to(project: &str) {
        CONFINED_TO.get_or_init(|| project.into());
    }

    /// Says which start of `sysknife run` this process serves, and returns the id that counts. The first call decides.
    pub fn serve_sandbox(id: Option<&str>) -> &'static str {
        SANDBOX.get_or_init(|| id.map_or_else(|| crate::token::random_hex(4), str::to_owned))
    }

    pub(crate) fn sandbox() -> Option<String> {
        SANDBOX.get().cloned()
    }

    pub(crate) fn named_by(variable: &str) -> Option<PathBuf> {
        env::var_os(variable)
            .map(PathBuf::from)
            .filter(|folder| folder.is_absolute())
    }

    /// The nearest repository, or else `cwd`. What is in a project may be changed freely, so home and the system's
    /// folders never are one.
    pub(crate) fn project_of(&self, cwd: &str, is_protected: impl Fn() -> bool) -> Option<String> {
        if self.confined_to.is_some() {
            return self.confined_to.clone();
        }
        let may_be =
            |folder: &&Path| !Path::new(&self.home).starts_with(folder) && !is_system(folder);
        let is_settings = |folder: &Path| {
            folder
                .strip_prefix(&self.home)
                .is_ok_and(|rest| rest.to_string_lossy().starts_with('.'))
        };
        let repository = Path::new(cwd)
            .ancestors()
            .filter(may_be)
            .find(|folder| folder.join(".git").exists());
        repository
            .or_else(|| {
                Some(Path::new(cwd))
                    .filter(|folder| may_be(folder) && !is_settings(folder) && !is_protected())
            })
            .map(spelled)
    }

    /// What an agent could change to switch the guard off.
    pub(crate) fn own(&self) -> Vec<String> {
        let moved = MOVED_HOOKS
            .iter()
            .filter_map(|(variable, file)| Some(Self::named_by(variable)?.join(file)));
        let usual = [
            self.user_policy.parent(),
            Some(&self.state),
            self.named_policy.as_deref(),
        ];
        usual
            .into_iter()
            .flatten()
            .map(spelled)
            .chain(moved.chain(env::current_exe()).map(|path| spelled(&path)))
            .collect()
    }
}

/// `folder` from the current one, without `.` and `..`. It need not exist.
pub fn absolute(folder: Option<&str>) -> Result<String> {
    if let Some(folder) = folder.filter(|folder| folder.starts_with('/')) {
        return Ok(resolve("/", folder));
    }
    let current = env::current_dir().map_err(|error| {
        Refusal::invalid(
            format!("the current folder cannot be found: {error}"),
            "change to one that exists",
        )
    })?;
    Ok(resolve(&current.to_string_lossy(), folder.unwrap_or(".")))
}

fn spelled(path: &Path) -> String {
    resolve("/", &path.to_string_lossy())
}

fn is_system(folder: &Path) -> bool {
    let names: Vec<_> = folder
        .iter()
        .skip(1)
        .take(4)
        .map(|name| name.to_str().unwrap_or_default())
        .collect();
    match names[..] {
        ["usr", "src", _, ..]
        | ["usr", "local", "src", _]
        | ["var", "www" | "tmp", _, ..]
        | ["dev", "shm", _, ..] => false,
        ["var", "home", _, _] | ["run", "media", _, _] => false,
        // Build servers keep their work here, beside databases.
        ["var", "lib", _, _] => !folder.join(".git").exists(),
        [
            "bin" | "boot" | "dev" | "etc" | "lib" | "lib32" | "lib64" | "proc" | "run" | "sbin"
            | "snap",
            ..,
        ] => true,
        ["sys" | "usr" | "var", ..] | ["home", _] => true,
        [] | ["home" | "media" | "mnt" | "opt" | "root" | "srv" | "tmp"] => true,
        _ => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn folders(home: &str) -> Folders {
        Folders::at_home(home.as_ref(), None)
    }

    #[test]
    fn home_and_the_systems_folders_are_no_project() {
        for cwd in [
            "/",
            "/home",
            "/home/nobody",
            "/home/other",
            "/home/nobody/.ssh",
            "/etc/nginx",
            "/tmp",
            "/var/lib/db/x",
        ] {
            assert_eq!(
                folders("/home/nobody").project_of(cwd, || false),
                None,
                "{cwd}"
            );
        }
        for cwd in [
            "/home/nobody/app",
            "/nowhere",
            "/srv/nowhere",
            "/var/www/nowhere",
            "/usr/src/nowhere",
        ] {
            assert_eq!(
                folders("/home/nobody").project_of(cwd, || false).as_deref(),
                Some(cwd)
            );
        }
    }

    #[test]
    fn the_project_is_the_nearest_repository_but_not_one_of_dotfiles() {
        let home = tempfile::tempdir().unwrap();
        let at = |path: &str| spelled(&home.path().join(path));
        for folder in [".git", "app/.git"] {
            std::fs::create_dir_all(at(folder)).unwrap();
        }
        assert_eq!(
            folders(&at("")).project_of(&at("app/src/deep"), || false),
            Some(at("app"))
        );
        assert_eq!(
            folders(&at("")).project_of(&at("notes"), || false),
            Some(at("notes"))
        );
    }
}
