//! `daemon.toml`.

use std::io::ErrorKind;
use std::path::{self, PathBuf};

use serde::Deserialize;
use sysknife_base::{Refusal, Result};
use sysknife_protocol::{DEFAULT_SOCKET, MAX_RECEIPT_SECONDS};

use crate::policy::Policy;

const DEFAULT_PATH: &str = "/etc/sysknife/daemon.toml";

#[derive(Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Config {
    pub socket: PathBuf,
    pub socket_group: String,
    pub state_dir: PathBuf,
    pub approval: Approval,
    pub audit: Audit,
    pub undo: Undo,
    pub policy: Policy,
    /// Where this was read from.
    #[serde(skip)]
    pub path: PathBuf,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Approval {
    pub approver_group: String,
    pub receipt_seconds: u32,
    pub reads: bool,
    pub confirm_seconds: u32,
    /// Approvers who need not give their own password.
    pub accounts_without_agents: Vec<String>,
}

#[derive(Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Audit {
    pub reader_group: String,
}

impl Default for Audit {
    fn default() -> Self {
        Self {
            reader_group: "sysknife-auditors".into(),
        }
    }
}

/// How long the copies for undo, and previews, are kept.
#[derive(Debug, PartialEq, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Undo {
    pub keep_days: u32,
    pub keep_mib: u32,
}

impl Default for Undo {
    fn default() -> Self {
        Self {
            keep_days: 30,
            keep_mib: 2048,
        }
    }
}

impl Default for Config {
    fn default() -> Self {
        Self {
            socket: DEFAULT_SOCKET.into(),
            socket_group: "sysknife".into(),
            state_dir: "/var/lib/sysknife".into(),
            approval: Approval::default(),
            audit: Audit::default(),
            undo: Undo::default(),
            policy: Policy::default(),
            path: DEFAULT_PATH.into(),
        }
    }
}

impl Default for Approval {
    fn default() -> Self {
        Self {
            approver_group: "sysknife-approvers".into(),
            receipt_seconds: MAX_RECEIPT_SECONDS,
            reads: false,
            confirm_seconds: 180,
            accounts_without_agents: Vec::new(),
        }
    }
}

impl Config {
    pub fn load(named: Option<PathBuf>) -> Result<Self> {
        let path = named.clone().unwrap_or(DEFAULT_PATH.into());
        let refusal = |cause: String| {
            Refusal::invalid(
                format!("{}: {}", path.display(), cause.trim_end()),
                "correct the file and start again",
            )
        };
        match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound && named.is_none() => {
                Ok(Self::default())
            }
            Err(error) => Err(refusal(error.to_string())),
            Ok(text) => Self::parse(&text, path.clone()).map_err(refusal),
        }
    }

    /// The enrolled keys, in the format of OpenSSH's `allowed_signers`.
    pub fn approver_keys(&self) -> PathBuf {
        self.path.with_file_name("approvers")
    }

    fn parse(text: &str, path: PathBuf) -> std::result::Result<Self, String> {
        let mut config: Self = toml::from_str(text).map_err(|error| error.to_string())?;
        let seconds = config.approval.receipt_seconds;
        if !(1..=MAX_RECEIPT_SECONDS).contains(&seconds) {
            return Err(format!(
                "receipt_seconds is {seconds}, and must be from 1 to {MAX_RECEIPT_SECONDS}"
            ));
        }
        let seconds = config.approval.confirm_seconds;
        if !(1..=3600).contains(&seconds) {
            return Err(format!(
                "confirm_seconds is {seconds}, and must be from 1 to 3600"
            ));
        }
        config.policy.prepare()?;
        let absolute =
            |path| path::absolute(path).map_err(|error| format!("a path cannot be used: {error}"));
        Ok(Self {
            socket: absolute(&config.socket)?,
            state_dir: absolute(&config.state_dir)?,
            path: absolute(&path)?,
            ..config
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> std::result::Result<Config, String> {
        Config::parse(text, DEFAULT_PATH.into())
    }

    #[test]
    fn the_shipped_file_states_the_defaults() {
        assert_eq!(
            parse(include_str!("../../packaging/daemon.toml")),
            Ok(Config::default())
        );
    }

    #[test]
    fn a_file_saved_on_windows_reads_the_same() {
        assert_eq!(
            parse("\u{feff}# note\r\n\r\n[approval]\r\nreads = true\r\n"),
            parse("approval.reads = true")
        );
    }

    #[test]
    fn a_receipt_can_be_shortened_but_not_lengthened() {
        assert_eq!(
            parse("approval.receipt_seconds = 60")
                .unwrap()
                .approval
                .receipt_seconds,
            60
        );
        assert!(
            parse("approval.receipt_seconds = 901")
                .unwrap_err()
                .contains("from 1 to 900")
        );
    }

    #[test]
    fn a_misspelt_key_is_not_ignored() {
        let error = parse("[approval]\nReads = true\n").unwrap_err();
        assert!(
            error.contains("line 2") && error.contains("`reads`"),
            "{error}"
        );
    }
}
