//! `[content]`, as it is written.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};
use sysknife_base::text::{clipped, word};
use sysknife_content::{Rule, Rules};

use super::{LocalText, Mode, PersonalData, TypedPrompts, covers};
use crate::content::PROMPT;
use crate::policy::file::in_any_case;
use crate::rules;

const MAX_WINDOW: u32 = 86_400;

#[derive(Clone, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Section {
    #[serde(deserialize_with = "in_any_case")]
    pub mode: Option<Mode>,
    #[serde(alias = "personalData", deserialize_with = "in_any_case")]
    pub personal_data: Option<PersonalData>,
    #[serde(alias = "localText", deserialize_with = "in_any_case")]
    pub local_text: Option<LocalText>,
    #[serde(alias = "typedPrompts", deserialize_with = "in_any_case")]
    pub typed_prompts: Option<TypedPrompts>,
    pub thresholds: Thresholds,
    pub off: Vec<String>,
    #[serde(deserialize_with = "dotted")]
    pub scores: BTreeMap<String, u8>,
    // The rest is not for one server, tool or path.
    #[serde(alias = "windowSeconds")]
    pub window_seconds: Option<u32>,
    pub destinations: Vec<String>,
    #[serde(alias = "rules")]
    pub rule: Vec<Rule>,
    #[serde(rename = "for")]
    pub scoped: BTreeMap<String, Section>,
    /// By glob.
    pub paths: BTreeMap<String, Section>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Thresholds {
    pub sanitize: Option<u8>,
    pub quarantine: Option<u8>,
    pub block: Option<u8>,
}

impl Thresholds {
    fn stop_something(self) -> bool {
        [self.quarantine, self.block]
            .into_iter()
            .flatten()
            .any(|threshold| threshold <= 100)
    }
}

impl Section {
    pub fn check(&mut self) -> Result<(), String> {
        for Rule {
            id, score, when, ..
        } in &self.rule
        {
            if !id.contains('.')
                || !id
                    .bytes()
                    .all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte))
            {
                return Err(
                    "a content rule's id is a group, a dot and a name, such as team.codename"
                        .into(),
                );
            }
            if *score > 100 || when.is_empty() {
                return Err(format!(
                    "{id} needs a score of at most 100, and a pattern in `when`"
                ));
            }
        }
        if !self.rule.is_empty() {
            Rules::compile(&self.rule).map_err(|cause| format!("content.rule: {cause}"))?;
        }
        if self
            .window_seconds
            .is_some_and(|seconds| !(1..=MAX_WINDOW).contains(&seconds))
        {
            return Err(format!("content.window_seconds is from 1 to {MAX_WINDOW}"));
        }
        for destination in &mut self.destinations {
            *destination = destination.trim().to_lowercase();
        }
        if let Some(wrong) = self
            .destinations
            .iter()
            .find(|destination| !is_destination(destination))
        {
            let forms = "example.org, *.example.org, *@example.org or SERVER/TOOL";
            return Err(format!(
                "content.destinations has {}; an entry is like {forms}",
                word(&clipped(wrong, 80))
            ));
        }
        let plain = |name: String| {
            name.trim()
                .trim_end_matches("/*")
                .trim_start_matches("*/")
                .to_owned()
        };
        self.scoped = std::mem::take(&mut self.scoped)
            .into_iter()
            .map(|(name, scope)| (plain(name), scope))
            .collect();
        if let Some(name) = self.scoped.keys().find(|name| name.contains('*')) {
            return Err(format!(
                "content.for.{name:?} is no pattern: name a server, a tool, or SERVER/TOOL"
            ));
        }
        let own: Vec<_> = self.rule.iter().map(|rule| rule.id.clone()).collect();
        for (name, scope) in &mut self.scoped {
            scope.check_scope(&format!("content.for.{name:?}"), &own)?;
        }
        for (glob, scope) in &mut self.paths {
            let key = format!("content.paths.{glob:?}");
            fast_glob::validate(glob).map_err(|error| format!("{key} is no glob: {error}"))?;
            scope.check_scope(&key, &own)?;
        }
        // A policy that sets how strictly prompts are judged wants them held.
        if let Some(prompts) = self.scoped.get_mut(PROMPT)
            && (prompts.mode == Some(Mode::Enforce) || prompts.thresholds.stop_something())
        {
            prompts.typed_prompts.get_or_insert(TypedPrompts::Hold);
        }
        self.check_settings(&own)
    }

    /// For the settings of one server, tool or path, which the file calls `key`.
    fn check_scope(&mut self, key: &str, own: &[String]) -> Result<(), String> {
        let nested =
            self.destinations.len() + self.rule.len() + self.scoped.len() + self.paths.len();
        if self.window_seconds.is_some() || nested > 0 {
            return Err(format!(
                "{key} takes only mode, personal_data, local_text, typed_prompts, thresholds, off and scores"
            ));
        }
        self.check_settings(own)
    }

    /// `own` are the ids of the rules in the same file.
    fn check_settings(&mut self, own: &[String]) -> Result<(), String> {
        let Thresholds {
            sanitize,
            quarantine,
            block,
        } = self.thresholds;
        let given = || [sanitize, quarantine, block].into_iter().flatten();
        if given().any(|threshold| !(1..=101).contains(&threshold)) || !given().is_sorted() {
            return Err("content thresholds rise from sanitize to block, each from 1 to 100, or 101 for never".into());
        }
        if self.scores.values().any(|score| *score > 100) {
            return Err("a score in content.scores is above 100".into());
        }
        // A finding calls its detector `personal_data`.
        for group in &mut self.off {
            *group = group
                .trim()
                .to_lowercase()
                .replace("personal_data", "personal");
        }
        let ids = || {
            rules::all()
                .map(|rule| rule.id)
                .chain(own.iter().map(String::as_str))
        };
        // A rule in a group of the user's own may come from another file.
        let is_elsewhere = |name: &str| {
            name.split_once('.').is_some_and(|(group, rest)| {
                !ids().any(|id| {
                    covers(group, id) || id.split_once('.').is_some_and(|halves| halves.1 == rest)
                })
            })
        };
        let unknown = self
            .off
            .iter()
            .filter(|group| !ids().any(|id| covers(group, id)));
        let mut unknown = unknown.chain(
            self.scores
                .keys()
                .filter(|rule| !ids().any(|id| id == *rule)),
        );
        match unknown.find(|name| !is_elsewhere(name)) {
            Some(name) => Err(format!(
                "there is no content rule {}; `sysknife rules content` lists them",
                word(&clipped(name, 80))
            )),
            None => Ok(()),
        }
    }
}

fn is_destination(entry: &str) -> bool {
    let has_path = entry
        .split_once('/')
        .is_some_and(|(start, _)| start.contains('.'));
    let is_too_wide = entry
        .strip_prefix('*')
        .is_some_and(|rest| !rest.is_empty() && !rest.starts_with(['.', '@']));
    !entry.is_empty() && !has_path && !is_too_wide && entry.matches(':').count() != 1
}

/// TOML takes an unquoted `personal.token` for a table.
fn dotted<'de, D: Deserializer<'de>>(from: D) -> Result<BTreeMap<String, u8>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "a score is a number from 0 to 100")]
    enum Scores {
        One(u8),
        Group(BTreeMap<String, u8>),
    }
    let flat = |(name, scores): (String, Scores)| match scores {
        Scores::One(score) => vec![(name, score)],
        Scores::Group(rules) => rules
            .into_iter()
            .map(|(rule, score)| (format!("{name}.{rule}"), score))
            .collect(),
    };
    Ok(BTreeMap::deserialize(from)?
        .into_iter()
        .flat_map(flat)
        .collect())
}
