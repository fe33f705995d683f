//! One policy file, as it is written.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;

use jsonc_parser::{CollectOptions, ParseOptions};
use serde::de::{DeserializeOwned, IntoDeserializer};
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use sysknife_base::{Refusal, Result};
use sysknife_shell::Rule;

use super::models::Models;
use super::{Holds, JournalLimits, Mode, Role, Run, content, rewind};

const MAX_BYTES: u64 = 1 << 20;

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Layer {
    #[serde(deserialize_with = "in_any_case")]
    pub mode: Option<Mode>,
    pub allowlist: Vec<String>,
    #[serde(alias = "protectedPaths")]
    pub protected_paths: Vec<String>,
    pub thresholds: Thresholds,
    #[serde(deserialize_with = "in_any_case")]
    pub holds: Option<Holds>,
    pub journal: JournalLimits,
    pub content: content::Section,
    pub models: Models,
    pub rewind: rewind::Section,
    pub run: Option<Run>,
    #[serde(alias = "rules")]
    pub rule: Vec<Rule>,
    pub tools: BTreeMap<String, BTreeMap<String, Role>>,
    #[serde(rename = "$schema")]
    _schema: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    #[serde(alias = "dryRun")]
    pub dry_run: Option<u8>,
    pub block: Option<u8>,
}

pub fn in_any_case<'de, D: Deserializer<'de>, T: DeserializeOwned>(
    from: D,
) -> std::result::Result<Option<T>, D::Error> {
    let word = Option::<String>::deserialize(from)?;
    word.map(|word| T::deserialize(word.trim().to_lowercase().into_deserializer()))
        .transpose()
}

/// None if there is no such file.
pub fn read(path: &Path) -> Result<Option<String>> {
    let read = || {
        // Opening a named pipe would otherwise wait for a writer.
        let file = File::options()
            .read(true)
            .custom_flags(nix::libc::O_NONBLOCK)
            .open(path)?;
        let found = file.metadata()?;
        if !found.is_file() || found.len() > MAX_BYTES {
            return Err(io::Error::other(
                "a policy is a regular file of at most 1 MiB",
            ));
        }
        let mut bytes = Vec::with_capacity(found.len() as usize + 1);
        file.take(MAX_BYTES).read_to_end(&mut bytes)?;
        String::from_utf8(bytes).map_err(|_| io::Error::other("it is not saved as UTF-8"))
    };
    match read() {
        Err(error)
            if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory)
                && !path.is_symlink() =>
        {
            Ok(None)
        }
        text => text.map(Some).map_err(|error| faulty(path, error)),
    }
}

impl Layer {
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let text = text.trim_start_matches('\u{feff}');
        let is_json = path
            .extension()
            .is_some_and(|extension| extension.eq_ignore_ascii_case("json"));
        let layer = if is_json {
            from_json(text)
        } else {
            from_toml(text)
        };
        layer
            .and_then(Self::checked)
            .map_err(|cause| faulty(path, cause))
    }

    fn checked(mut self) -> std::result::Result<Self, String> {
        let Thresholds { dry_run, block } = self.thresholds;
        if [dry_run, block]
            .into_iter()
            .flatten()
            .any(|threshold| !(1..=100).contains(&threshold))
        {
            return Err("a threshold is a score from 1 to 100".into());
        }
        if dry_run
            .zip(block)
            .is_some_and(|(dry_run, block)| dry_run > block)
        {
            return Err("the threshold dry_run is above block".into());
        }
        for (name, entries) in [
            ("allowlist", &mut self.allowlist),
            ("protected_paths", &mut self.protected_paths),
        ] {
            for entry in entries.iter_mut() {
                *entry = entry.trim().into();
            }
            if entries.iter().any(String::is_empty) {
                return Err(format!("{name} has an empty entry"));
            }
        }
        for Rule {
            id,
            score,
            when,
            places,
            access,
            ..
        } in &self.rule
        {
            if id.is_empty()
                || !id
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
            {
                return Err(
                    "a rule's id is letters, digits, dots and dashes, such as team.deploy".into(),
                );
            }
            if *score > 100 {
                return Err(format!("the score of {id} is above 100"));
            }
            if when.is_empty() && (places.is_empty() || access.is_empty()) {
                return Err(format!(
                    "{id} could never apply: it needs `when`, or `access` and `places`"
                ));
            }
        }
        self.journal.check()?;
        self.content.check()?;
        self.models.check()?;
        self.rewind.check()?;
        Ok(self)
    }
}

/// The line at fault is named and not quoted: a project's policy may be a link to a secret.
fn from_toml(text: &str) -> std::result::Result<Layer, String> {
    toml::from_str(text).map_err(|error: toml::de::Error| {
        let before = error
            .span()
            .and_then(|span| text.get(..span.start))
            .unwrap_or_default();
        format!(
            "line {}: {}",
            before.matches('\n').count() + 1,
            error.message()
        )
    })
}

fn from_json(text: &str) -> std::result::Result<Layer, String> {
    let parsed =
        jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &ParseOptions::default());
    match parsed
        .map_err(|error| error.to_string())?
        .value
        .map(Value::from)
    {
        None => Ok(Layer::default()),
        Some(value @ Value::Object(_)) => {
            serde_path_to_error::deserialize(value).map_err(|error| error.to_string())
        }
        Some(_) => Err("it must hold one object".into()),
    }
}

pub fn faulty(path: &Path, cause: impl std::fmt::Display) -> Refusal {
    Refusal::invalid(
        format!("the policy {} cannot be used: {cause}", path.display()),
        "a person must correct it; `sysknife init` in an empty folder writes an example",
    )
}
