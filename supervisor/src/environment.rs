//! The command's variables: the user's own, without secrets and without the ways to the host's services.

use std::env;
use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use sysknife_base::wildcard;
use sysknife_content::{DataKind, Direction};

use crate::clients::{CLAUDE, CLIENTS, Client};
use crate::grants::Grants;
use crate::network::{PROXY_PORT, without_login};
use crate::view::{GIT_SETTINGS, RUNTIME_FOLDER};

/// Holds the user's `PATH` while the supervisor runs with a safer one.
const USERS_PATH: &str = "SYSKNIFE_RUN_PATH";
/// A part of a variable's name, between underscores.
const SECRET_WORDS: &str = "*TOKEN* *SECRET* *PASSW* PASS PASSPHRASE PWD *KEY KEYS CREDENTIAL* CREDS AUTH AUTHORIZATION COOKIE* DSN \
    PRIVATE PAT JWT BEARER SESSION WEBHOOK SALT PIN OTP";
/// These name what is not there inside, or are set anew.
const LEFT_OUT: &str = "SSH_* GPG_* DBUS_* TMUX* STY ZELLIJ* DISPLAY WAYLAND_* XAUTHORITY DOCKER_* CONTAINER_HOST KRB5* GNOME_KEYRING_* \
    XDG_*_HOME XDG_RUNTIME_DIR TMPDIR TMP TEMP *_PROXY *_proxy GIT_ASKPASS GIT_SSH* GIT_CONFIG* VSCODE_* KITTY_* NVIM* SUDO_* \
    BASH_FUNC_* DIRENV_* SYSKNIFE_RUN_PATH SYSKNIFE_SOCKET";

/// The `PATH` that the user's shell has.
pub fn users_path() -> OsString {
    env::var_os(USERS_PATH)
        .or_else(|| env::var_os("PATH"))
        .unwrap_or_default()
}

/// The supervisor runs git and ssh outside the sandbox. If the command could put programs of those names on the `PATH`,
/// this process starts again with one that it cannot.
pub fn leave_writable_folders_off_path(grants: &Grants) -> std::io::Result<()> {
    let path = env::var_os("PATH").unwrap_or_default();
    let folders: Vec<_> = env::split_paths(&path).collect();
    let is_safe = |folder: &&PathBuf| folder.is_absolute() && !grants.is_writable(folder);
    if folders.iter().all(|folder| is_safe(&folder)) {
        return Ok(());
    }
    // An empty `PATH` would stand for the current folder.
    let safe = folders
        .iter()
        .filter(is_safe)
        .map(PathBuf::as_path)
        .chain([Path::new("/nonexistent")]);
    let safe = env::join_paths(safe).expect("they were joined before");
    let mut again = Command::new(env::current_exe()?);
    again
        .args(env::args_os().skip(1))
        .env("PATH", safe)
        .env(USERS_PATH, path);
    Err(again.exec())
}

pub fn of_command(
    grants: &Grants,
    client: Option<&Client>,
    daemon: &Path,
) -> Vec<(OsString, OsString)> {
    let mut granted = grants.environment.clone();
    if let Some(client) = client {
        granted.extend(client.variables.iter().map(|pattern| pattern.to_string()));
        granted.extend(client.settings_named("env_key", &grants.home));
    }
    let mut variables = Vec::new();
    for (name, value) in env::vars_os() {
        let text = value.to_string_lossy();
        let spelled = name.to_string_lossy();
        let is_another_clients = CLIENTS.iter().any(|other| {
            other.folder_variable == spelled
                && client.is_none_or(|client| client.name != other.name)
        });
        if granted
            .iter()
            .any(|pattern| wildcard::matches(pattern, &spelled))
        {
            variables.push((name, value));
        } else if is_listed(LEFT_OUT, &spelled)
            || is_another_clients
            || is_named_like_a_secret(&spelled)
        {
            continue;
        } else if text.contains("://") && text.contains('@') {
            // Where a registry is stays known, though not how to log in.
            let public = without_login(&text);
            if !holds_secret(&public) {
                variables.push((name, public.into()));
            }
        } else if !holds_secret(&text) {
            variables.push((name, value));
        }
    }

    let mut set = |name: &str, value: OsString| variables.push((name.into(), value));
    set("PATH", users_path());
    set("SYSKNIFE_CONFINED", "1".into());
    set("SYSKNIFE_SOCKET", daemon.into());
    set("XDG_RUNTIME_DIR", RUNTIME_FOLDER.into());
    set("GIT_CONFIG_GLOBAL", grants.home.join(GIT_SETTINGS).into());
    set(
        "GIT_SSH_COMMAND",
        format!("{} {}", crate::PROGRAM, crate::inside::SSH_COMMAND).into(),
    );
    set("GIT_SSH_VARIANT", "ssh".into());
    for name in ["http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"] {
        set(name, format!("http://127.0.0.1:{PROXY_PORT}").into());
    }
    for name in ["no_proxy", "NO_PROXY"] {
        set(name, "localhost,127.0.0.1,::1,0.0.0.0,.localhost".into());
    }
    // Otherwise it would keep its state directly in the home, which is read-only.
    if let Some(claude) = client.filter(|client| client.name == CLAUDE) {
        set(claude.folder_variable, claude.folder(&grants.home).into());
    }
    variables
}

pub fn is_named_like_a_secret(name: &str) -> bool {
    let name = name.to_ascii_uppercase();
    let mut parts = name.split(|character: char| !character.is_ascii_alphanumeric());
    !matches!(&*name, "PWD" | "XDG_SESSION_TYPE") && parts.any(|part| is_listed(SECRET_WORDS, part))
}

pub fn holds_secret(text: &str) -> bool {
    const SHORTEST_TOKEN: usize = 16;
    let options = sysknife_content::Options {
        direction: Direction::Result,
        masks_contacts: false,
        off: &[],
        rules: None,
    };
    let is_secret = |finding: &sysknife_content::Finding| {
        matches!(
            finding.data_kind(),
            Some(DataKind::Secret | DataKind::UrlPassword)
        )
    };
    text.len() >= SHORTEST_TOKEN
        && !text.starts_with('/')
        && sysknife_content::scan(text, &options).iter().any(is_secret)
}

fn is_listed(patterns: &str, name: &str) -> bool {
    patterns
        .split_ascii_whitespace()
        .any(|pattern| wildcard::matches(pattern, name))
}
