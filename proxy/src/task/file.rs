//! A task file, as it is written.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use jsonc_parser::ParseOptions;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use sysknife_base::text::word;
use sysknife_base::{Refusal, Result};
use sysknife_shell::resolve;

use super::globs::Globs;
use super::{Grant, Quota, Task};
use crate::paths::spelled_out;
use crate::wire::json::Strict;

const MAX_BYTES: u64 = 1 << 20;

#[derive(Default, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub struct TaskFile {
    #[serde(rename = "$schema", default, skip_serializing)]
    _schema: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub root: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_calls: Option<u64>,
    pub tools: BTreeMap<String, WrittenGrant>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub resources: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub prompts: Vec<String>,
}

#[derive(Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub struct WrittenGrant {
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub paths: Vec<String>,
    #[serde(skip_serializing_if = "Map::is_empty")]
    pub arguments: Map<String, Value>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_calls: Option<u64>,
}

impl Task {
    /// Reads a task file, in JSON or TOML. `home` is what `~` stands for in its root.
    pub fn load(path: &Path, home: &str) -> Result<Self> {
        let load = || {
            let file = fs::canonicalize(path).map_err(|error| error.to_string())?;
            if !file
                .metadata()
                .is_ok_and(|metadata| metadata.is_file() && metadata.len() <= MAX_BYTES)
            {
                return Err("it must be a regular file of at most 1 MiB".into());
            }
            let text = fs::read_to_string(&file).map_err(|error| error.to_string())?;
            TaskFile::parse(path, text.trim_start_matches('\u{feff}'))?
                .checked(&file.to_string_lossy(), home)
        };
        load().map_err(|cause: String| {
            Refusal::invalid(
                format!(
                    "the task {} cannot be used: {}",
                    path.display(),
                    cause.trim_end()
                ),
                "correct it; `sysknife task draft` writes one from a run that the journal holds",
            )
        })
    }
}

impl TaskFile {
    fn parse(path: &Path, text: &str) -> Result<Self, String> {
        let is_named = |extension| {
            path.extension()
                .is_some_and(|actual| actual.eq_ignore_ascii_case(extension))
        };
        let is_toml =
            is_named("toml") || (!is_named("json") && !text.trim_start().starts_with(['{', '/']));
        let Strict(value) = if is_toml {
            toml::from_str(text).map_err(|error| error.to_string())?
        } else {
            let options = ParseOptions {
                allow_missing_commas: false,
                allow_non_finite_numbers: false,
                ..ParseOptions::default()
            };
            jsonc_parser::parse_to_serde_value(text, &options).map_err(|error| error.to_string())?
        };
        // serde would also fill a struct from a list, and take null for no limit.
        let grants = || value["tools"].as_object().into_iter().flat_map(Map::values);
        if grants().chain([&value]).any(|table| {
            table
                .as_object()
                .is_none_or(|members| members.values().any(Value::is_null))
        }) {
            return Err(
                "the task and each of its tools must be a table of settings, none of them null"
                    .into(),
            );
        }
        serde_path_to_error::deserialize(value).map_err(|error| error.to_string())
    }

    fn checked(self, file: &str, home: &str) -> Result<Task, String> {
        if self.root.is_none() && self.tools.values().any(|grant| !grant.paths.is_empty()) {
            return Err("it has paths, but no root for them".into());
        }
        if self.root.as_deref() == Some("") {
            return Err("its root is empty".into());
        }
        let root = resolve(
            &resolve(file, ".."),
            &spelled_out(self.root.as_deref().unwrap_or("."), home),
        );
        let real_root = fs::canonicalize(&root).ok().filter(|root| root.is_dir());
        let real_root = real_root
            .ok_or_else(|| format!("its root {} is no folder", word(&root)))?
            .to_string_lossy()
            .into_owned();
        let mut tools = BTreeMap::new();
        let mut everything = Globs::default();
        for (name, grant) in self.tools {
            let WrittenGrant {
                paths,
                arguments,
                max_calls,
            } = grant;
            if name.is_empty() || name.contains('*') {
                return Err(format!("{} is not the name of one tool", word(&name)));
            }
            let mut globs = Globs::default();
            for glob in &paths {
                globs.add(glob, [&root, &real_root]).map_err(|cause| {
                    format!("the path {} of {}: {cause}", word(glob), word(&name))
                })?;
            }
            everything.extend(&globs);
            tools.insert(
                name,
                Grant {
                    paths: globs,
                    arguments,
                    quota: Quota::of(max_calls),
                },
            );
        }
        if let Some(pattern) = self
            .resources
            .iter()
            .find(|pattern| pattern.strip_suffix('*').unwrap_or(pattern).contains('*'))
        {
            return Err(format!(
                "the resource {} may have only one *, at its end",
                word(pattern)
            ));
        }
        let quota = Quota::of(self.max_calls);
        let resources = self.resources;
        let prompts = self.prompts;
        Ok(Task {
            file: file.into(),
            has_root: self.root.is_some(),
            root,
            real_root,
            quota,
            tools,
            everything,
            resources,
            prompts,
        })
    }
}
