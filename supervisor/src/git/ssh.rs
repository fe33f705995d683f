//! Fetching and pushing over SSH. The user's own `ssh` runs outside, and only git's protocol passes through it.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde::{Deserialize, Serialize};
use tempfile::TempDir;

use super::Repository;

const ENROLLED_KEYS: &str = "/etc/sysknife/approvers";
const SERVICES: [&str; 2] = ["git-upload-pack", "git-receive-pack"];

/// What git inside has asked of `ssh`.
#[derive(Serialize, Deserialize)]
pub struct Request {
    /// `host` or `user@host`.
    pub login: String,
    pub port: Option<u16>,
    /// Such as `git-upload-pack '/srv/shop.git'`.
    pub command: String,
    pub wants_protocol_2: bool,
}

/// A request that is for one of the project's remotes.
pub struct Transfer<'a> {
    request: &'a Request,
    service: &'static str,
    path: String,
}

impl Request {
    /// None unless it fetches from or pushes to a remote of the repository.
    pub fn for_remote_of(&self, repository: &Repository) -> Option<Transfer<'_>> {
        repository.remotes.iter().find_map(|remote| {
            let (login, port, path) = parts_of(remote)?;
            let service = SERVICES
                .into_iter()
                .find(|service| self.command == command_for(service, &path))?;
            let transfer = Transfer {
                request: self,
                service,
                path,
            };
            (login == self.login && port == self.port).then_some(transfer)
        })
    }

    pub fn host(&self) -> &str {
        self.login.rsplit('@').next().unwrap_or_default()
    }
}

impl Transfer<'_> {
    pub fn is_push(&self) -> bool {
        self.service == "git-receive-pack"
    }

    /// The folder holds files that the command needs for as long as it runs.
    pub fn command(&self, repository: &Repository) -> std::io::Result<(Command, Option<TempDir>)> {
        let program = std::env::var("GIT_SSH_COMMAND").ok();
        let program = program
            .as_deref()
            .or(repository.value("core.sshcommand"))
            .unwrap_or("ssh");
        let ssh = || {
            let mut ssh = Command::new("/bin/sh");
            // Not in the project, where the command could provide what a relative path in the user's settings names.
            ssh.args(["-c", &format!("exec {program} \"$@\""), "ssh"])
                .current_dir("/");
            ssh.args(self.request.port.iter().map(|port| format!("-p{port}")));
            ssh
        };
        let mut command = ssh();
        let mut asked = ssh();
        asked.args(["-G", "--", &self.request.login]);
        let folder = without_approvers_keys(asked, self.request.host(), &repository.home)?;
        if let Some(folder) = &folder {
            command.arg("-F").arg(folder.path().join("config"));
        }
        // The terminal is the command's, so nobody could answer a question.
        command.args([
            "-a",
            "-x",
            "-T",
            "-oBatchMode=yes",
            "-oClearAllForwardings=yes",
        ]);
        if self.request.wants_protocol_2 {
            command
                .arg("-oSendEnv=GIT_PROTOCOL")
                .env("GIT_PROTOCOL", "version=2");
        }
        command.args([
            "--",
            &self.request.login,
            &command_for(self.service, &self.path),
        ]);
        Ok((command, folder))
    }
}

/// As git quotes it.
fn command_for(service: &str, path: &str) -> String {
    format!(
        "{service} '{}'",
        path.replace('\'', r"'\''").replace('!', r"'\!'")
    )
}

/// The login, the port and the path of `ssh://user@host:22/path` or `user@host:path`.
fn parts_of(remote: &str) -> Option<(String, Option<u16>, String)> {
    let unbracketed = |login: &str| login.replace(['[', ']'], "");
    let Some((scheme, rest)) = remote.split_once("://") else {
        let colon = remote
            .find("]:")
            .map_or(remote.find(':'), |bracket| Some(bracket + 1))?;
        let (login, path) = remote.split_at(colon);
        return (!login.contains('/')).then(|| (unbracketed(login), None, path[1..].into()));
    };
    if !matches!(scheme, "ssh" | "git+ssh" | "ssh+git") {
        return None;
    }
    let (authority, path) = rest.split_at(rest.find('/')?);
    let path = percent_encoding::percent_decode_str(path)
        .decode_utf8()
        .ok()?;
    let path = if path.starts_with("/~") {
        &path[1..]
    } else {
        &path
    };
    match authority
        .rsplit_once(':')
        .and_then(|(login, port)| Some((login, port.parse().ok()?)))
    {
        Some((login, port)) => Some((unbracketed(login), Some(port), path.into())),
        None => Some((unbracketed(authority), None, path.into())),
    }
}

/// If `ssh` would offer an approver's key, a folder with settings under which it offers all other keys but not that one.
/// `asked` prints the settings that apply.
fn without_approvers_keys(
    mut asked: Command,
    host: &str,
    home: &Path,
) -> std::io::Result<Option<TempDir>> {
    let output_of = |command: &mut Command| {
        let output = command.stdin(Stdio::null()).output();
        output
            .map(|output| String::from_utf8_lossy(&output.stdout).into_owned())
            .unwrap_or_default()
    };
    let settings = output_of(&mut asked);
    let in_agent = output_of(Command::new("ssh-add").arg("-L"));
    let approvers = approvers_keys(home);
    let is_approvers = |public: &str| {
        public
            .split(' ')
            .nth(1)
            .is_some_and(|key| approvers.contains(key))
    };
    let is_approvers_file = |line: &str| {
        line.strip_prefix("identityfile ").is_some_and(|file| {
            let file = home.join(file.trim_start_matches("~/"));
            is_named_for_approving(&file) || is_approvers(&public_key_of(&file))
        })
    };
    if !settings.lines().any(is_approvers_file) && !in_agent.lines().any(is_approvers) {
        return Ok(None);
    }

    // Files of keys can only be added to, so the settings are written anew. A jump host keeps the user's own.
    let folder = TempDir::new()?;
    let mut text = format!("Host {host}\nIdentitiesOnly yes\nIdentityFile none\n");
    for line in settings
        .lines()
        .filter(|line| !line.starts_with("host ") && !is_approvers_file(line))
    {
        text.extend([line, "\n"]);
    }
    if !settings.contains("identitiesonly yes") {
        for (number, key) in in_agent
            .lines()
            .filter(|key| !is_approvers(key))
            .enumerate()
        {
            let file = folder.path().join(format!("{number}.pub"));
            sysknife_guard::private::write(&file, key.as_bytes())?;
            text += &format!("IdentityFile \"{}\"\n", file.display());
        }
    }
    text += &format!(
        "Host * !{host}\nInclude \"{}\"\n",
        home.join(".ssh/config").display()
    );
    fs::write(folder.path().join("config"), text)?;
    Ok(Some(folder))
}

/// Text with the public keys that are enrolled on this host, and those of the user's that are named for approving.
fn approvers_keys(home: &Path) -> String {
    let mut keys = fs::read_to_string(ENROLLED_KEYS).unwrap_or_default();
    for file in fs::read_dir(home.join(".ssh"))
        .into_iter()
        .flatten()
        .flatten()
    {
        if is_named_for_approving(&file.path()) {
            keys += &public_key_of(&file.path());
        }
    }
    keys
}

fn is_named_for_approving(file: &Path) -> bool {
    file.file_name()
        .is_some_and(|name| name.to_string_lossy().contains("approv"))
}

fn public_key_of(private: &Path) -> String {
    let mut public = private.as_os_str().to_owned();
    public.push(".pub");
    fs::read_to_string(PathBuf::from(public)).unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_remote_is_split_as_git_splits_it() {
        let parts = |login: &str, port, path: &str| Some((login.into(), port, path.into()));
        assert_eq!(
            parts_of("git@forge.example:ann/shop.git"),
            parts("git@forge.example", None, "ann/shop.git")
        );
        assert_eq!(
            parts_of("ssh://ann@web:2222/~/a%20b"),
            parts("ann@web", Some(2222), "~/a b")
        );
        assert_eq!(
            parts_of("ssh://[::1]/srv/shop"),
            parts("::1", None, "/srv/shop")
        );
        assert_eq!(parts_of("https://forge.example/shop"), None);
        assert_eq!(parts_of("../shop:2"), None);
    }
}
