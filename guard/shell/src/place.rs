//! What kind of place a path is, by its name alone.

use serde::{Deserialize, Serialize};
use sysknife_base::wildcard;

use crate::Surroundings;
use crate::disposable::is_disposable;
use crate::value::{MAYBE_EMPTY, UNKNOWN, has_unknown};

/// The kind of place that a path is. Rules about files name these instead of paths.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Place {
    Root,
    /// `/etc`, `/usr/lib`, `/home` and the like.
    SystemRoot,
    System,
    /// The system does not boot or run without it.
    SystemFile,
    /// It says who may log in or be root.
    AccessFile,
    Logs,
    Device,
    Kernel,
    Home,
    /// In a home folder, outside the project.
    Personal,
    /// Every new shell or login runs it.
    Startup,
    AboveProject,
    Project,
    Source,
    Manifest,
    Database,
    /// Build output, dependencies and scratch files in the project.
    Disposable,
    /// The same outside it.
    Cache,
    TemporaryRoot,
    Temporary,
    Elsewhere,
    Unknown,
    // A path can be one of these as well.
    Secret,
    /// It is kept with secrets, or sometimes holds one.
    Sensitive,
    Repository,
    /// A script that git runs by itself.
    GitHook,
    /// sysknife's own files, and those that install its hooks.
    Guard,
}

/// How many files a word stands for.
#[derive(Clone, Copy, Debug, PartialEq, Deserialize, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Extent {
    One,
    /// Everything in the folder.
    All,
    /// What a pattern or an unknown name selects.
    Some,
    /// The same, at every depth.
    Deep,
}

/// The files that a word stands for.
pub(crate) struct Target<'a> {
    /// Absolute, or starting with something unknown.
    pub path: &'a str,
    /// The part before any wildcard.
    pub base: &'a str,
    pub extent: Extent,
}

/// `path` from `folder`, without `.` and `..`.
pub fn resolve(folder: &str, path: &str) -> String {
    joined(folder, path, path.starts_with('/'))
}

/// The same for a command's word, in which an unknown start may stand for any folder.
pub(crate) fn resolve_word(folder: &str, word: &str) -> String {
    joined(folder, word, word.starts_with(['/', UNKNOWN, MAYBE_EMPTY]))
}

fn joined(folder: &str, path: &str, is_absolute: bool) -> String {
    let mut resolved = String::with_capacity(folder.len() + path.len() + 1);
    resolved += if is_absolute {
        ""
    } else {
        folder.trim_end_matches('/')
    };
    for (at, name) in path.split('/').enumerate() {
        match name {
            "" | "." => {}
            ".." => resolved.truncate(resolved.rfind('/').unwrap_or(resolved.len())),
            _ if at == 0 && is_absolute => resolved += name,
            _ => resolved.extend(["/", name]),
        }
    }
    if resolved.is_empty() {
        "/".into()
    } else {
        resolved
    }
}

/// What follows `folder` in `path`: empty for the folder itself.
pub(crate) fn below<'a>(folder: &str, path: &'a str) -> Option<&'a str> {
    let rest = path.strip_prefix(folder.trim_end_matches('/'))?;
    if rest.is_empty() {
        Some(rest)
    } else {
        rest.strip_prefix('/')
    }
}

pub(crate) fn file_name(path: &str) -> &str {
    path.trim_end_matches('/')
        .rsplit('/')
        .next()
        .unwrap_or(path)
}

/// `list` is wildcard patterns, separated by spaces.
pub(crate) fn is_listed(list: &str, name: &str) -> bool {
    list.split_ascii_whitespace()
        .any(|pattern| wildcard::matches(pattern, name))
}

impl<'a> Target<'a> {
    pub fn new(path: &'a str, is_glob: bool) -> Self {
        let is_open = |name: &str| has_unknown(name) || is_glob && wildcard::is_in(name);
        let fixed: usize = path
            .split('/')
            .take_while(|name| !is_open(name))
            .map(|name| name.len() + 1)
            .sum();
        let Some(rest) = path.get(fixed..) else {
            return Self {
                path,
                base: path,
                extent: Extent::One,
            };
        };
        let is_everything = |name| {
            matches!(
                name,
                "*" | "**" | ".*" | "*.*" | ".[!.]*" | ".[^.]*" | ".??*" | "..?*" | "?*"
            )
        };
        let extent = if is_glob && rest.split('/').all(is_everything) {
            Extent::All
        } else if is_glob && rest.contains("**") {
            Extent::Deep
        } else {
            Extent::Some
        };
        Self {
            path,
            base: &path[..if fixed > 1 { fixed - 1 } else { fixed }],
            extent,
        }
    }

    /// None for `/dev/null` and its kin.
    pub fn place(&self, around: &Surroundings) -> Option<Place> {
        let Self { path, base, extent } = *self;
        let is_whole = matches!(extent, Extent::One | Extent::All);
        if let Some(project) = around.project
            && below(project, base).is_some()
        {
            let inside = below(project, path).unwrap_or_default();
            return Some(if is_disposable(inside) {
                Place::Disposable
            } else if base == project && is_whole {
                Place::Project
            } else if file_name(path) == "package.json" {
                Place::Manifest
            } else if is_database(file_name(path)) {
                Place::Database
            } else {
                Place::Source
            });
        }
        Some(match base {
            "" if is_disposable(path) => Place::Disposable,
            "" => Place::Unknown,
            "/" => Place::Root,
            _ if base == around.home && !is_whole && is_disposable(file_name(path)) => Place::Cache,
            _ if base == around.home && !is_whole && is_listed(STARTUP, file_name(path)) => {
                Place::Startup
            }
            _ if base == around.home => Place::Home,
            "/tmp" | "/var/tmp" | "/dev/shm" if extent == Extent::All || path == base => {
                Place::TemporaryRoot
            }
            _ if is_whole
                && around
                    .project
                    .is_some_and(|project| below(base, project).is_some()) =>
            {
                Place::AboveProject
            }
            _ => match below(around.home, path) {
                Some(inside) => in_home(inside),
                None => return outside(self),
            },
        })
    }
}

const STARTUP: &str = ".bashrc .bash_profile .bash_login .bash_logout .bash_aliases .profile .zshrc .zshenv .zprofile \
    .zlogin .kshrc .cshrc .tcshrc .xprofile .xinitrc .pam_environment .gitconfig .config/git/config .config/fish/* \
    .config/autostart/* .config/systemd/* .config/environment.d/* .ssh/rc";
const CACHES: &str = ".cache .cache/* .npm .npm/* .pnpm-store* .yarn/cache* .cargo/registry* .cargo/git* .gradle/caches* \
    .m2/repository* .ivy2/cache* .nuget/packages* go/pkg* .bun/install/cache* .local/share/Trash* .local/share/pnpm/store* \
    .thumbnails* Library/Caches* tmp/* temp/* .Trash*";

fn in_home(inside: &str) -> Place {
    let is_output = |(_, below_top): (&str, &str)| is_disposable(below_top);
    if is_listed(STARTUP, inside) {
        Place::Startup
    } else if inside.starts_with(".ssh/authorized_keys") {
        Place::AccessFile
    } else if is_listed(CACHES, inside) || inside.split_once('/').is_some_and(is_output) {
        Place::Cache
    } else {
        Place::Personal
    }
}

const SINKS: &str = "null zero full random urandom tty* stdin stdout stderr console fd/* pts/* tcp/* udp/* clipboard";
const ACCESS_FILES: &str = "passwd shadow group gshadow sudoers sudoers.d sudoers.d/* doas.conf pam.d pam.d/* ld.so.preload \
    polkit-1/* security/*";
const SYSTEM_FILES: &str = "hosts fstab crypttab resolv.conf nsswitch.conf crontab profile bash.bashrc environment \
    ssh/sshd_config ssh/ssh_host_* default/grub network/interfaces apt/sources.list";

fn outside(target: &Target) -> Option<Place> {
    let Target { path, base, extent } = *target;
    let (top, rest) = path[1..].split_once('/').unwrap_or((&path[1..], ""));
    let is_top = !base[1..].contains('/') && matches!(extent, Extent::One | Extent::All);
    Some(match top {
        "tmp" => Place::Temporary,
        "var" if rest.starts_with("tmp/") || rest.starts_with("folders/") => Place::Temporary,
        "dev" if rest.starts_with("shm/") => Place::Temporary,
        "dev" if is_listed(SINKS, rest) => return None,
        "proc" if rest.contains("/fd/") => return None,
        "root" if !is_top => in_home(rest),
        "home" | "Users" if !is_top => match rest.split_once('/') {
            Some((_, inside)) if base[1..].matches('/').count() > 1 => in_home(inside),
            _ => Place::Home,
        },
        "bin" | "boot" | "dev" | "etc" | "home" | "lib" | "lib32" | "lib64" | "media" | "mnt"
        | "opt" | "proc" | "root" | "run" | "sbin" | "snap" | "srv" | "sys" | "usr" | "var"
        | "Users"
            if is_top =>
        {
            Place::SystemRoot
        }
        "dev" => Place::Device,
        "proc" if rest == "sysrq-trigger" => Place::Device,
        "proc" | "sys" => Place::Kernel,
        "etc" if is_listed(ACCESS_FILES, rest) => Place::AccessFile,
        "etc" if is_listed(SYSTEM_FILES, rest) => Place::SystemFile,
        "usr" | "var"
            if is_listed("*/bin */sbin */lib */lib64 */share", base)
                && base[1..].matches('/').count() == 1 =>
        {
            Place::SystemRoot
        }
        "boot" | "bin" | "sbin" | "lib" | "lib64" => Place::SystemFile,
        "usr" if is_listed("bin/* sbin/* lib/*/lib* lib64/*", rest) => Place::SystemFile,
        "var" if rest.starts_with("cache") || rest.starts_with("lib/apt/lists") => Place::Cache,
        "var" if rest.starts_with("log") => Place::Logs,
        "etc" | "lib32" | "opt" | "run" | "snap" | "srv" | "usr" | "var" => Place::System,
        _ if is_disposable(rest) => Place::Cache,
        _ => Place::Elsewhere,
    })
}

fn is_database(name: &str) -> bool {
    name.rsplit_once('.').is_some_and(|(stem, extension)| {
        matches!(extension, "db" | "sqlite" | "sqlite3" | "duckdb") && !stem.contains("test")
    })
}
