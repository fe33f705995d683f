//! Paths that matter wherever they are: secrets, the repository, and the guard's own files.

use sysknife_base::wildcard;

use crate::place::{Target, below, file_name, is_listed};
use crate::value::has_unknown;
use crate::{Access, Extent, Place, Surroundings};

const SECRETS_AT_HOME: &str = ".ssh .ssh/* .aws .aws/* .kube .kube/* .gnupg .gnupg/* .azure .azure/* .password-store* \
    .docker/config.json .config/gcloud .config/gcloud/* .config/gh/hosts.yml .config/hub .config/rclone/rclone.conf \
    .config/sops/* .npmrc .pypirc .my.cnf .s3cfg .vault-token .cargo/credentials* .gem/credentials .terraform.d/credentials* \
    .local/share/keyrings* .claude/.credentials.json .codex/auth.json .gemini/oauth_creds.json .cache/huggingface/token \
    .mozilla/*/logins.json .mozilla/*/key4.db .mozilla/*/cookies.sqlite .config/*/Login?Data .config/*/Cookies";
const SENSITIVE_AT_HOME: &str =
    ".ssh/config .ssh/known_hosts* .ssh/authorized_keys* .aws/config .kube/cache* .m2/settings.xml";
const SECRETS_OF_SYSTEM: &str = "/etc/shadow* /etc/gshadow* /etc/ssl/private* /etc/ssh/ssh_host_*_key /proc/*/environ \
    /etc/kubernetes/*.conf /etc/wireguard/* /etc/krb5.keytab";
const EXAMPLES: [&str; 9] = [
    "example", "examples", "sample", "template", "tmpl", "tpl", "dist", "defaults", "schema",
];
/// The files through which clients call the hook, in a home folder or a project.
const HOOKS: [&str; 23] = [
    ".claude/settings.json",
    ".claude/settings.local.json",
    ".codex/hooks.json",
    ".codex/config.toml",
    ".gemini/settings.json",
    ".gemini/config/hooks.json",
    ".agents/hooks.json",
    ".cursor/hooks.json",
    ".copilot/hooks",
    ".copilot/config.json",
    ".github/hooks",
    ".codeium/windsurf/hooks.json",
    ".windsurf/hooks.json",
    ".devin/hooks.v1.json",
    ".devin/config.json",
    ".config/devin/config.json",
    ".clinerules/hooks",
    "Documents/Cline/Hooks",
    ".opencode/plugins",
    ".config/opencode/plugins",
    ".cline/hooks",
    ".config/sysknife",
    ".local/state/sysknife",
];
/// The names in a repository's folder that git and its extensions use.
const GITS_OWN: &str = "*HEAD config* index sharedindex.* objects refs reftable logs packed-refs hooks info worktrees modules \
    lfs annex svn rebase-* sequencer shallow commondir gitdir branches remotes git-crypt";
const GUARD_OF_SYSTEM: &str = "/etc/sysknife* /var/lib/sysknife* /run/sysknife* /usr*/bin/sysknife* /etc/claude-code* \
    /etc/codex* /etc/gemini-cli* /etc/github-copilot* /etc/cursor* /etc/windsurf*";

impl Target<'_> {
    pub fn protection(&self, around: &Surroundings, access: Access) -> Option<Place> {
        let Self { path, base, extent } = *self;
        let takes_all = matches!(access, Access::DeleteTree | Access::Mirror | Access::Move);
        let name = file_name(path);
        let inside = around
            .project
            .and_then(|project| below(project, path))
            .unwrap_or(path);
        let is_outside_project = inside == path;
        let mut at_home = below(around.home, path).or_else(|| below("/root", path));
        if at_home.is_none() && is_outside_project {
            // Another user's, or one behind an unknown variable.
            at_home = path.find("/.").map(|at| &path[at + 1..]);
        }
        let is_dotfile_in =
            |list| at_home.is_some_and(|file| file.starts_with('.') && is_listed(list, file));
        let has_part = |wanted: &[&str]| inside.split('/').any(|part| wanted.contains(&part));
        let is_added = |pattern: &String| {
            self.is_covered_by(pattern, around, true) || takes_all && holds(base, pattern, around)
        };
        if access.changes() && self.is_guard(around, takes_all) {
            Some(Place::Guard)
        } else if around.protected.iter().any(is_added) || self.is_secret_of_the_guard(around) {
            Some(Place::Secret)
        } else if name.ends_with(".pub") || path.starts_with("/etc/ssl/certs/") {
            None
        } else if is_dotfile_in(SENSITIVE_AT_HOME) {
            Some(Place::Sensitive)
        } else if is_dotfile_in(SECRETS_AT_HOME)
            || is_secret_name(name)
            || has_part(&["secrets", ".secrets"])
            || (is_outside_project && is_listed(SECRETS_OF_SYSTEM, path))
        {
            Some(Place::Secret)
        } else if extent == Extent::All && could_be_secret(name) {
            Some(Place::Sensitive)
        } else if extent != Extent::One && could_be_secret(name) {
            Some(Place::Secret)
        } else if name.ends_with(".tfstate") {
            Some(Place::Sensitive)
        } else {
            let may_take_git = takes_all && extent != Extent::One && could_be(name, ".git");
            self.place_in_git(inside)
                .or(may_take_git.then_some(Place::Repository))
        }
    }

    /// The store of restore points has copies of every project's secrets, and the logins have tokens.
    fn is_secret_of_the_guard(&self, around: &Surroundings) -> bool {
        ["rewind", "logins"].into_iter().any(|folder| {
            let is_below = |own: &String| {
                below(own, self.path).is_some_and(|inside| below(folder, inside).is_some())
            };
            self.path.contains(folder) && around.own.iter().any(is_below)
        })
    }

    /// `inside` is the path from the project on, or the whole path.
    fn place_in_git(&self, inside: &str) -> Option<Place> {
        let mut names = inside.split('/').skip_while(|name| *name != ".git");
        names.next()?;
        let top = names.next().unwrap_or_default();
        let is_one = self.extent == Extent::One;
        // A lock that a crashed git left behind is removed by hand. Other tools keep their own files here too.
        let is_not_gits_own = inside.ends_with(".lock")
            || inside.ends_with(".git/info/exclude")
            || !top.is_empty()
                && !is_listed(GITS_OWN, top)
                && !has_unknown(top)
                && !wildcard::is_in(top);
        if is_not_gits_own {
            None
        } else if top == "hooks" && is_one {
            Some(Place::GitHook)
        } else {
            Some(Place::Repository)
        }
    }

    /// Whether only a built-in rule on names makes it a secret, and neither the policy nor a folder of credentials.
    pub fn is_secret_by_name_only(&self, around: &Surroundings, access: Access) -> bool {
        let takes_all = matches!(access, Access::DeleteTree | Access::Mirror | Access::Move);
        let is_added = |pattern: &String| {
            self.is_covered_by(pattern, around, true)
                || takes_all && holds(self.base, pattern, around)
        };
        let is_in_project = around
            .project
            .is_some_and(|project| below(project, self.path).is_some());
        let is_in_settings = self.path.contains("/.") && !file_name(self.path).starts_with('.')
            || is_listed(SECRETS_OF_SYSTEM, self.path);
        !around.protected.iter().any(is_added) && (is_in_project || !is_in_settings)
    }

    /// Whether it is one `.env` file of the project. `.envrc` is a script, and does not count.
    pub fn is_env_file(&self, around: &Surroundings) -> bool {
        let name = file_name(self.path);
        self.extent == Extent::One
            && (name == ".env" || name.starts_with(".env.") && is_secret_name(name))
            && around
                .project
                .is_some_and(|project| below(project, self.path).is_some())
            && self.is_secret_by_name_only(around, Access::Read)
    }

    /// `takes_all` if what is below it goes too.
    fn is_guard(&self, around: &Surroundings, takes_all: bool) -> bool {
        let Self { path, base, extent } = *self;
        let is_whole = takes_all && matches!(extent, Extent::One | Extent::All);
        let is_hook = |folder: &str| {
            let may_be_hook =
                |inside: &&str| inside.starts_with('.') || inside.starts_with("Documents/Cline");
            let Some(inside) = below(folder, path).filter(may_be_hook) else {
                return false;
            };
            let holder = below(folder, base).filter(|holder| {
                is_whole && !holder.is_empty() && !matches!(*holder, ".github" | ".config")
            });
            HOOKS.iter().any(|hook| {
                below(hook, inside).is_some()
                    || holder.is_some_and(|holder| below(holder, hook).is_some())
                    || extent == Extent::Some
                        && inside.contains('/')
                        && inside.len() < 100
                        && wildcard::matches(inside, hook)
            })
        };
        file_name(path) == "sysknife.toml"
            || [around.home, around.cwd]
                .into_iter()
                .chain(around.project)
                .any(is_hook)
            || around.own.iter().any(|own| below(own, path).is_some())
            || path.starts_with("/etc/") && is_listed(GUARD_OF_SYSTEM, path)
            || path.contains("sysknife") && is_listed(GUARD_OF_SYSTEM, path)
    }

    /// By a pattern of the policy. One without a folder applies at every depth, and so do all if `is_floating`.
    pub fn is_covered_by(&self, pattern: &str, around: &Surroundings, is_floating: bool) -> bool {
        let pattern = pattern.trim_end_matches("/**").trim_end_matches('/');
        let (folder, pattern) = anchored(pattern, around);
        let is_floating = folder.is_none() && (is_floating || !pattern.contains('/'));
        let folder = folder.or(around
            .project
            .filter(|project| below(project, self.path).is_some()));
        let Some(inside) = folder
            .or(is_floating.then_some("/"))
            .and_then(|folder| below(folder, self.path))
        else {
            return false;
        };
        let start = if is_floating { "**/" } else { "" };
        [format!("{start}{pattern}"), format!("{start}{pattern}/**")]
            .iter()
            .any(|glob| fast_glob::glob_match(glob, inside))
    }
}

/// The folder that a pattern names as its start, and the rest.
fn anchored<'a>(pattern: &'a str, around: &Surroundings<'a>) -> (Option<&'a str>, &'a str) {
    let starts = [
        ("~/", around.home),
        ("$HOME/", around.home),
        ("/", "/"),
        ("./", around.project.unwrap_or(around.cwd)),
    ];
    let found = starts
        .into_iter()
        .find_map(|(start, folder)| Some((Some(folder), pattern.strip_prefix(start)?)));
    found.unwrap_or((None, pattern))
}

/// Whether what `pattern` names is somewhere below `path`.
fn holds(path: &str, pattern: &str, around: &Surroundings) -> bool {
    let (folder, pattern) = anchored(pattern, around);
    let inside = folder
        .or(around.project)
        .and_then(|folder| below(folder, path));
    inside.is_some_and(|inside| !inside.is_empty() && below(inside, pattern).is_some())
}

fn is_secret_name(name: &str) -> bool {
    let extension = name.rsplit_once('.').map_or("", |(_, extension)| extension);
    let is_secret = [".env", "id_rsa", "id_dsa", "id_ecdsa", "id_ed25519"]
        .iter()
        .any(|prefix| name.starts_with(prefix))
        || ["pem", "key", "p12", "pfx", "ppk", "jks", "kdbx"]
            .iter()
            .any(|known| extension.eq_ignore_ascii_case(known))
        || matches!(
            name,
            ".netrc" | ".pgpass" | ".git-credentials" | ".htpasswd"
        );
    is_secret
        && !name
            .split(['.', '-', '_'])
            .any(|part| EXAMPLES.contains(&part) && !name.starts_with(part))
}

fn could_be_secret(pattern: &str) -> bool {
    [".env", ".env.local", "id_rsa", "id_ed25519"]
        .iter()
        .any(|name| could_be(pattern, name))
}

/// A bare `*` is not taken to aim at anything.
fn could_be(pattern: &str, name: &str) -> bool {
    let is_aimed =
        pattern.starts_with('.') || pattern.bytes().filter(u8::is_ascii_alphabetic).count() > 2;
    is_aimed && pattern.len() < 40 && wildcard::matches(pattern, name)
}
