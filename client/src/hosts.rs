//! The other hosts that this user's commands and agents may reach: `hosts.toml`, beside the user's policy.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use sysknife_base::text::{clipped, word};
use sysknife_base::{Refusal, Result};
use sysknife_guard::Folders;

const EVERY_HOST: &str = "all";

/// The contents of `hosts.toml`. No host that it does not list is ever contacted.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Hosts {
    /// As `ssh` knows them.
    pub hosts: Vec<String>,
    groups: BTreeMap<String, Vec<String>>,
    /// The SSH key that approves.
    pub key: Option<PathBuf>,
    #[serde(skip)]
    path: PathBuf,
}

impl Hosts {
    /// Reads this user's file. Without one there are no other hosts.
    pub fn load() -> Result<Self> {
        let folders = Folders::of_this_user(None)?;
        let path = folders.user_policy.with_file_name("hosts.toml");
        let parsed = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self::default()),
            text => text
                .map_err(|error| error.to_string())
                .and_then(|text| Self::parse(&text)),
        };
        let hosts = parsed.map_err(|cause| {
            Refusal::invalid(
                format!("{}: {}", path.display(), cause.trim_end()),
                r#"write it as hosts = ["web1", "web2"]"#,
            )
        })?;
        let key = hosts
            .key
            .as_ref()
            .map(|key| Path::new(&folders.home).join(key.strip_prefix("~").unwrap_or(key)));
        Ok(Self { path, key, ..hosts })
    }

    fn parse(text: &str) -> std::result::Result<Self, String> {
        let mut file: Self = toml::from_str(text).map_err(|error| error.to_string())?;
        for member in file.groups.values().flatten() {
            if !file
                .hosts
                .iter()
                .any(|host| host.eq_ignore_ascii_case(member))
            {
                file.hosts.push(member.clone());
            }
        }
        let is_name = |name: &str| {
            name.starts_with(|first: char| first.is_ascii_alphanumeric())
                && name
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b".-_@:".contains(&byte))
        };
        match file
            .hosts
            .iter()
            .find(|host| !is_name(host) || *host == EVERY_HOST || file.groups.contains_key(*host))
        {
            Some(wrong) => Err(format!(
                "{} is no host's name, or also a group's",
                word(&clipped(wrong, 80))
            )),
            None => Ok(file),
        }
    }

    /// The listed host of this name, spelled as the file spells it.
    pub fn one(&self, name: &str) -> Result<&str> {
        self.hosts
            .iter()
            .find(|host| host.eq_ignore_ascii_case(name.trim()))
            .map(String::as_str)
            .ok_or_else(|| {
                let hint = format!(
                    "a person lists the hosts that may be reached in {}",
                    self.path.display()
                );
                Refusal::forbidden(
                    format!(
                        "{} is not among the configured hosts",
                        word(&clipped(name, 80))
                    ),
                    hint,
                )
            })
    }

    /// The hosts that these names of hosts and groups stand for, each once and in that order.
    pub fn all(&self, names: &[String]) -> Result<Vec<&str>> {
        let mut all = Vec::new();
        for name in names {
            let group = self
                .groups
                .iter()
                .find(|group| group.0.eq_ignore_ascii_case(name.trim()))
                .map(|group| group.1);
            let group = group
                .or((name == EVERY_HOST).then_some(&self.hosts))
                .filter(|members| !members.is_empty());
            for host in group.map_or(std::slice::from_ref(name), Vec::as_slice) {
                let host = self.one(host)?;
                if !all.contains(&host) {
                    all.push(host);
                }
            }
        }
        Ok(all)
    }
}
