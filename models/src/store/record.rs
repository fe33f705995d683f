//! What a model was when it was pulled, and reading it back as that or not at all.

use std::collections::BTreeMap;
use std::fmt;
use std::io::Read;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};
use sysknife_base::text::word;
use sysknife_base::{Code, Refusal, Result};

use super::digest::{Digest, SHA1_DIGITS, SHA256_DIGITS, is_hex};
use super::wanted::{MAX_FILE_BYTES, open_regular};

/// Apart from the snapshots, where other tools would take an import for a revision.
pub const IMPORTS: &str = "sysknife-imports";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub name: String,
    pub source: Source,
    pub files: BTreeMap<String, Digest>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub enum Source {
    Hub { commit: String },
    Folder { path: String },
}

impl fmt::Display for Source {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Hub { commit } => formatter.pad(commit),
            Self::Folder { path } => formatter.pad(&word(path)),
        }
    }
}

impl Record {
    pub(super) fn new(name: &str, source: Source) -> Self {
        Self {
            name: name.into(),
            source,
            files: BTreeMap::new(),
        }
    }

    pub fn bytes(&self) -> u64 {
        self.files.values().map(|digest| digest.bytes).sum()
    }

    /// The SHA-256 of what `sha256sum` prints for the files in order, so it does not depend on their source.
    pub fn digest(&self) -> String {
        let lines: String = self
            .files
            .iter()
            .map(|(file, digest)| format!("{}  {file}\n", digest.sha256))
            .collect();
        Digest::of(lines.as_bytes()).sha256
    }

    /// Within the model's folder.
    pub(super) fn place_of(&self, file: &str) -> String {
        match &self.source {
            Source::Hub { commit } => format!("snapshots/{commit}/{file}"),
            Source::Folder { .. } => format!("{IMPORTS}/{}", self.files[file].sha256),
        }
    }

    pub(super) fn is_well_formed(&self) -> bool {
        !matches!(&self.source, Source::Hub { commit } if !is_hex(commit, SHA1_DIGITS))
            && self.files.values().all(|digest| {
                is_hex(&digest.sha256, SHA256_DIGITS) && digest.bytes <= MAX_FILE_BYTES
            })
    }
}

#[derive(Debug)]
pub struct Files {
    pub(super) folder: PathBuf,
    pub(super) record: Record,
}

impl Files {
    /// `None` if the model has no such file. It is read once, so nothing can change between check and use.
    pub fn read(&self, file: &str) -> Result<Option<Vec<u8>>> {
        let Some(recorded) = self.record.files.get(file) else {
            return Ok(None);
        };
        let mut content = Vec::with_capacity(recorded.bytes as usize);
        open_regular(&self.folder.join(self.record.place_of(file)))
            .and_then(|(opened, _)| opened.take(recorded.bytes + 1).read_to_end(&mut content))
            .map_err(|error| {
                self.damaged(Code::Unavailable, file, &format!("cannot be read: {error}"))
            })?;
        if Digest::of(&content) != *recorded {
            return Err(self.damaged(Code::Changed, file, "has changed since it was pulled"));
        }
        Ok(Some(content))
    }

    fn damaged(&self, code: Code, file: &str, how: &str) -> Refusal {
        let Record { name, source, .. } = &self.record;
        let option = if matches!(source, Source::Hub { .. }) {
            "--revision"
        } else {
            "--from"
        };
        let hint = format!("run `sysknife models pull {name} {option} {source}`");
        Refusal::new(code, format!("{file} of {name} {how}"), hint)
    }
}
