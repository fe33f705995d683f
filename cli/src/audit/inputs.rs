//! The log, and what an auditor brings to it.

use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use sysknife_audit::{Checkpoint, PublicKey};
use sysknife_base::{Code, Refusal, Result};
use sysknife_evidence::{Expected, Source};
use sysknife_protocol::{Client, DEFAULT_SOCKET, Request, Status};

use super::Evidence;

const DEFAULT_STATE: &str = "/var/lib/sysknife";
const MAX_FILE_BYTES: u64 = 4 << 20;

/// The log of the host that a client talks to.
pub struct OwnLog<'c> {
    client: &'c Client,
    /// An error if the usual daemon is down, in which case its files are in the usual place.
    status: Result<Status>,
}

impl Evidence {
    /// What the log is held to, and where its lines come from.
    pub async fn open<'c>(&self, client: &'c Client) -> Result<(Expected, Source<'c>)> {
        let named_key = self.pubkey.as_deref().map(key).transpose()?;
        let (key, source) = match (named_key, &self.log) {
            (Some(key), Some(log)) => (key, Source::Files(log.clone())),
            (None, Some(_)) => {
                return Err(Refusal::invalid(
                    "a copy of a log needs its key",
                    "name it with --pubkey",
                ));
            }
            (Some(key), None) => (key, OwnLog::find(client).await?.source()?),
            (None, None) => {
                let own = OwnLog::find(client).await?;
                (own.key()?, own.source()?)
            }
        };
        let checkpoints = self
            .checkpoint
            .iter()
            .map(|file| checkpoint(file, &key))
            .collect::<Result<_>>()?;
        Ok((
            Expected {
                key,
                checkpoints,
                approvers: self.approvers()?,
                is_partial: self.partial,
            },
            source,
        ))
    }

    pub fn approvers(&self) -> Result<Option<String>> {
        let Some(file) = &self.approvers else {
            return Ok(None);
        };
        // Otherwise its absence would be taken for a forged approval.
        let has_program = std::process::Command::new("ssh-keygen").arg("-?").output();
        has_program.map_err(|error| {
            Refusal::unavailable(
                format!("ssh-keygen cannot be run: {error}"),
                "install OpenSSH's client",
            )
        })?;
        read(
            file,
            "it is a copy of /etc/sysknife/approvers",
            Ok::<_, String>,
        )
        .map(Some)
    }
}

impl<'c> OwnLog<'c> {
    pub async fn find(client: &'c Client) -> Result<Self> {
        let is_the_usual_daemon =
            client.socket() == Path::new(DEFAULT_SOCKET) && client.host().is_none();
        match client.call(&Request::Status).await {
            Err(refusal) if !is_the_usual_daemon => Err(refusal),
            status => Ok(Self { client, status }),
        }
    }

    pub fn key(&self) -> Result<PublicKey> {
        let Ok(status) = &self.status else {
            return key(&Path::new(DEFAULT_STATE).join("audit.pub"));
        };
        PublicKey::from_pem(&status.public_key).map_err(|error| {
            Refusal::unavailable(
                format!("the daemon's key is {error}"),
                "run `sysknife doctor` on its host",
            )
        })
    }

    pub fn source(self) -> Result<Source<'c>> {
        let usual = Path::new(DEFAULT_STATE).join("audit");
        match self.status {
            Ok(status) if self.client.host().is_none() && status.log.read_dir().is_ok() => {
                Ok(Source::Files(status.log))
            }
            Ok(_) => Ok(Source::Daemon(self.client)),
            // The daemon is this user's only way to the log, so its failure is the cause.
            Err(refusal) if refusal.code == Code::Unavailable && usual.read_dir().is_err() => {
                Err(refusal)
            }
            Err(_) => Ok(Source::Files(usual)),
        }
    }
}

pub async fn source(log: Option<PathBuf>, client: &Client) -> Result<Source<'_>> {
    match log {
        Some(log) => Ok(Source::Files(log)),
        None => OwnLog::find(client).await?.source(),
    }
}

pub fn key(path: &Path) -> Result<PublicKey> {
    read(
        path,
        "`sysknife audit pubkey` on the host prints its key",
        |pem| PublicKey::from_pem(&pem),
    )
}

pub fn time(text: &str) -> Result<Timestamp> {
    sysknife_client::since::parse(text, &jiff::ZonedDateTime::now())
}

/// As it is printed, or as JSON, which is how it is forwarded.
fn checkpoint(path: &Path, key: &PublicKey) -> Result<Checkpoint> {
    read(
        path,
        "`sysknife audit checkpoint` on the host prints one",
        |text| {
            let json: serde_json::Value =
                serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap_or_default();
            Checkpoint::open(json["checkpoint"].as_str().unwrap_or(&text), key)
        },
    )
}

fn read<T, E: Display>(
    path: &Path,
    hint: &str,
    parse: impl Fn(String) -> std::result::Result<T, E>,
) -> Result<T> {
    let text = File::open(path).and_then(|file| io::read_to_string(file.take(MAX_FILE_BYTES + 1)));
    let text = text.map_err(|error| error.to_string()).and_then(|text| {
        match text.len() as u64 > MAX_FILE_BYTES {
            true => Err(format!("it is over {} MiB", MAX_FILE_BYTES >> 20)),
            false => Ok(text),
        }
    });
    text.and_then(|text| parse(text).map_err(|error| error.to_string()))
        .map_err(|cause| Refusal::invalid(format!("{}: {cause}", path.display()), hint))
}
