//! The log, and what an auditor brings to it.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use sysknife_audit::{Checkpoint, PublicKey};
use sysknife_catalogue::{Refusal, Result};
use sysknife_evidence::{Expected, Source};
use sysknife_protocol::{Client, DEFAULT_SOCKET, Request, Status};

use super::Evidence;

const DEFAULT_STATE: &str = "/var/lib/sysknife";
const LONGEST_FILE: u64 = 4 << 20;

impl Evidence {
    pub async fn expected(&self, client: &Client) -> Result<Expected> {
        let key = match (&self.pubkey, &self.log) {
            (Some(file), _) => key(file)?,
            (None, None) => own_key(client).await?,
            (None, Some(_)) => return Err(Refusal::invalid("a copy of a log needs its key", "name it with --pubkey")),
        };
        let checkpoints = self.checkpoint.iter().map(|it| checkpoint(it, &key)).collect::<Result<_>>()?;
        Ok(Expected { key, checkpoints, approvers: self.approvers()?, is_partial: self.partial })
    }

    pub fn approvers(&self) -> Result<Option<String>> {
        let Some(file) = &self.approvers else { return Ok(None) };
        // Otherwise its absence would be taken for a forged approval.
        let has_program = std::process::Command::new("ssh-keygen").arg("-?").output();
        has_program.map_err(|error| {
            Refusal::unavailable(format!("ssh-keygen cannot be run: {error}"), "install OpenSSH's client")
        })?;
        read(file, "it is a copy of /etc/sysknife/approvers", Ok::<_, String>).map(Some)
    }
}

pub async fn source(log: Option<PathBuf>, client: &Client) -> Result<Source<'_>> {
    Ok(match log {
        Some(log) => Source::Files(log),
        None => match daemon(client).await? {
            Some(status) if client.host().is_some() || status.log.read_dir().is_err() => Source::Daemon(client),
            status => Source::Files(status.map_or(Path::new(DEFAULT_STATE).join("audit"), |it| it.log)),
        },
    })
}

pub async fn own_key(client: &Client) -> Result<PublicKey> {
    match daemon(client).await? {
        Some(status) => PublicKey::from_pem(&status.public_key).map_err(|error| {
            Refusal::unavailable(format!("the daemon's key is {error}"), "run `sysknife doctor` on its host")
        }),
        None => key(&Path::new(DEFAULT_STATE).join("audit.pub")),
    }
}

pub fn key(path: &Path) -> Result<PublicKey> {
    read(path, "`sysknife audit pubkey` on the host prints its key", |it| PublicKey::from_pem(&it))
}

pub fn time(text: &str) -> Result<Timestamp> {
    sysknife_mcp::since::parse(text, &jiff::ZonedDateTime::now())
}

/// As it is printed, or as JSON, which is how it is forwarded.
fn checkpoint(path: &Path, key: &PublicKey) -> Result<Checkpoint> {
    read(path, "`sysknife audit checkpoint` on the host prints one", |text| {
        let json: serde_json::Value = serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
        Checkpoint::open(json["checkpoint"].as_str().unwrap_or(&text), key)
    })
}

/// None if the usual daemon is down, in which case its files are in the usual place.
async fn daemon(client: &Client) -> Result<Option<Status>> {
    match client.call(&Request::Status).await {
        Err(_) if client.socket() == Path::new(DEFAULT_SOCKET) && client.host().is_none() => Ok(None),
        status => status.map(Some),
    }
}

fn read<T, E: Display>(path: &Path, hint: &str, parse: impl Fn(String) -> std::result::Result<T, E>) -> Result<T> {
    let text = File::open(path).and_then(|it| io::read_to_string(it.take(LONGEST_FILE + 1)));
    let text = text.map_err(|it| it.to_string()).and_then(|text| match text.len() as u64 > LONGEST_FILE {
        true => Err(format!("it is over {} MiB", LONGEST_FILE >> 20)),
        false => Ok(text),
    });
    text.and_then(|it| parse(it).map_err(|it| it.to_string()))
        .map_err(|cause| Refusal::invalid(format!("{}: {cause}", path.display()), hint))
}
