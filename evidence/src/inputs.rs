//! The log, and what an auditor brings to it.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use sysknife_audit::{Checkpoint, PublicKey};
use sysknife_base::{Code, Refusal, Result};
use sysknife_protocol::{Client, DEFAULT_SOCKET, Request, Status};

use crate::{Expected, Source};

const DEFAULT_STATE: &str = "/var/lib/sysknife";
const MAX_FILE_BYTES: u64 = 4 << 20;

/// The log of the host that a client talks to.
pub struct OwnLog<'c> {
    client: &'c Client,
    /// An error if the usual daemon is down, in which case its files are in the usual place.
    status: Result<Status>,
}

/// The files that an auditor names. What is left out is taken from the host's own daemon.
pub struct Inputs {
    pub pubkey: Option<PathBuf>,
    pub checkpoints: Vec<PathBuf>,
    /// The enrolled SSH keys.
    pub approvers: Option<PathBuf>,
    /// The log may start at any row.
    pub is_partial: bool,
    /// A folder of segments, or one file.
    pub log: Option<PathBuf>,
}

impl Inputs {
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
            .checkpoints
            .iter()
            .map(|file| checkpoint(file, &key))
            .collect::<Result<_>>()?;
        Ok((
            Expected {
                key,
                checkpoints,
                approvers: self.approvers()?,
                is_partial: self.is_partial,
            },
            source,
        ))
    }

    /// The text of the file of enrolled keys, if one is named.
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

/// The named log, or else that of the client's host.
pub async fn source(log: Option<PathBuf>, client: &Client) -> Result<Source<'_>> {
    match log {
        Some(log) => Ok(Source::Files(log)),
        None => OwnLog::find(client).await?.source(),
    }
}

fn key(path: &Path) -> Result<PublicKey> {
    read(
        path,
        "`sysknife audit pubkey` on the host prints its key",
        |pem| PublicKey::from_pem(&pem),
    )
}

/// The key in each `HOST.pub` of a folder, by host.
pub fn keys_by_host(folder: &Path) -> Result<BTreeMap<String, PublicKey>> {
    let unreadable = |error: io::Error| {
        Refusal::invalid(
            format!("{}: {error}", folder.display()),
            "name a folder with a HOST.pub for each host",
        )
    };
    let mut keys = BTreeMap::new();
    for entry in folder.read_dir().map_err(unreadable)? {
        let path = entry.map_err(unreadable)?.path();
        if path
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("pub"))
        {
            let host = path.file_stem().unwrap_or_default().to_string_lossy();
            keys.insert(host.into_owned(), key(&path)?);
        }
    }
    Ok(keys)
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
    let refusal =
        |cause: &dyn Display| Refusal::invalid(format!("{}: {cause}", path.display()), hint);
    let file = File::open(path).map_err(|error| refusal(&error))?;
    let text =
        io::read_to_string(file.take(MAX_FILE_BYTES + 1)).map_err(|error| refusal(&error))?;
    if text.len() as u64 > MAX_FILE_BYTES {
        return Err(refusal(&format!("it is over {} MiB", MAX_FILE_BYTES >> 20)));
    }
    parse(text).map_err(|error| refusal(&error))
}
