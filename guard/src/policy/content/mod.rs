//! What the policies say of content. Whether a file loosens another depends on the tool, so that is settled for each.

mod section;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::{Arc, OnceLock};

use fast_glob::glob_match;
use serde::Deserialize;
use sysknife_content::{Rule, Rules};

pub use self::section::Section;
use super::models::{self, Models};
use super::stricter;
use crate::Verdict;
use crate::rules;

const USUAL_WINDOW: u32 = 600;

#[derive(Clone, Default)]
pub struct Content {
    sections: Vec<Section>,
    /// Policies that the result is never looser than.
    floors: Vec<Content>,
    window_seconds: Option<u32>,
    pub destinations: Vec<String>,
    pub rules: Vec<Rule>,
    pub models: Arc<Models>,
    compiled: OnceLock<Option<Arc<Rules>>>,
}

/// For one tool of one server.
#[derive(Clone)]
pub struct Settings {
    pub mode: Mode,
    pub personal_data: PersonalData,
    pub local_text: LocalText,
    pub typed_prompts: TypedPrompts,
    /// Where sanitize, quarantine and block begin.
    thresholds: [u8; 3],
    pub off: Vec<String>,
    /// The highest that any of these gives a rule counts.
    scores: Vec<BTreeMap<String, u8>>,
    pub rules: Option<Arc<Rules>>,
    /// None if the policy names no model.
    pub models: Option<Arc<Models>>,
}

// In each of these the stricter value is the greater.

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// Everything passes unchanged, and the journal says what would have happened.
    Monitor,
    Enforce,
}

#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum PersonalData {
    Sensitive,
    All,
}

/// What becomes of a suspect sentence in a project's own files, or in the output of a tool that reaches no network.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum LocalText {
    /// It is masked if it speaks to an assistant, and test data is left alone.
    Mask,
    /// The text is judged like one from the network.
    Strict,
}

/// What becomes of a prompt that the user types, if its wording is suspect.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TypedPrompts {
    Journal,
    Hold,
}

/// Whether `name` is that rule, or its group.
pub fn covers(name: &str, rule: &str) -> bool {
    rule.strip_prefix(name)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('.'))
}

impl Content {
    pub fn window_seconds(&self) -> u32 {
        self.window_seconds.unwrap_or(USUAL_WINDOW)
    }

    pub fn has_paths(&self) -> bool {
        self.sections
            .iter()
            .any(|section| !section.paths.is_empty())
    }

    pub fn settings(&self, server: Option<&str>, tool: &str) -> Settings {
        self.with_rules(self.without_rules(server.unwrap_or_default(), tool, &[]))
    }

    /// The strictest settings of any of the `files`. Each is given in all the spellings that a glob may match.
    pub fn settings_for_files(
        &self,
        server: Option<&str>,
        tool: &str,
        files: &[Vec<String>],
    ) -> Settings {
        let server = server.unwrap_or_default();
        let each = files
            .iter()
            .map(|spellings| self.without_rules(server, tool, spellings));
        let strictest = each.reduce(|mut strictest, settings| {
            strictest.hold_to(settings);
            strictest
        });
        self.with_rules(strictest.unwrap_or_else(|| self.without_rules(server, tool, &[])))
    }

    fn with_rules(&self, settings: Settings) -> Settings {
        let compile = || {
            Rules::compile(&self.rules)
                .expect("each file's rules have been checked")
                .into()
        };
        let rules = self
            .compiled
            .get_or_init(|| (!self.rules.is_empty()).then(compile))
            .clone();
        let models = self.models.is_on().then(|| Arc::clone(&self.models));
        Settings {
            rules,
            models,
            ..settings
        }
    }

    fn without_rules(&self, server: &str, tool: &str, spellings: &[String]) -> Settings {
        let mut settings = Settings {
            mode: Mode::Enforce,
            personal_data: PersonalData::Sensitive,
            local_text: LocalText::Mask,
            typed_prompts: TypedPrompts::Journal,
            thresholds: [25, 50, 75],
            off: Vec::new(),
            scores: vec![BTreeMap::new()],
            rules: None,
            models: None,
        };
        for section in &self.sections {
            settings.overlay(section);
            if !section.scoped.is_empty() {
                let names = [server, tool, &format!("{server}/{tool}")];
                for scope in names.iter().filter_map(|name| section.scoped.get(*name)) {
                    settings.overlay(scope);
                }
            }
            for (glob, scope) in &section.paths {
                if spellings.iter().any(|path| glob_covers(glob, path)) {
                    settings.overlay(scope);
                }
            }
        }
        for floor in &self.floors {
            settings.hold_to(floor.without_rules(server, tool, spellings));
        }
        settings
    }

    pub(super) fn overlay(&mut self, mut section: Section, models: Models) {
        models::overlay(Arc::make_mut(&mut self.models), models);
        self.window_seconds = section.window_seconds.or(self.window_seconds);
        self.destinations.append(&mut section.destinations);
        self.rules.append(&mut section.rule);
        self.sections.push(section);
        self.compiled.take();
    }

    pub(super) fn loosenings(&self, floor: &Self) -> Vec<String> {
        let added = &self.destinations[floor.destinations.len()..];
        let replaced = self.rules[floor.rules.len()..]
            .iter()
            .filter(|rule| rules::named(&rule.id).is_some());
        let mut found: Vec<_> = replaced
            .map(|rule| format!("content.rule {}", rule.id))
            .collect();
        found.extend((!added.is_empty()).then(|| format!("content.destinations = {added:?}")));
        let window = self.window_seconds();
        found.extend(
            (window < floor.window_seconds()).then(|| format!("content.window_seconds = {window}")),
        );
        let looser = |name: &str, paths: &[String]| {
            let (server, tool) = name.split_once('/').unwrap_or((name, name));
            self.without_rules(server, tool, paths)
                .loosenings(&floor.without_rules(server, tool, paths))
        };
        let everywhere = looser("", &[]);
        for name in self
            .sections
            .iter()
            .flat_map(|section| section.scoped.keys())
        {
            let here = looser(name, &[])
                .into_iter()
                .filter(|key| !everywhere.contains(key));
            found.extend(here.map(|key| format!("content.for.{name:?}.{key}")));
        }
        for glob in self
            .sections
            .iter()
            .flat_map(|section| section.paths.keys())
        {
            let here = looser("", std::slice::from_ref(glob))
                .into_iter()
                .filter(|key| !everywhere.contains(key));
            found.extend(here.map(|key| format!("content.paths.{glob:?}.{key}")));
        }
        found.extend(everywhere.iter().map(|key| format!("content.{key}")));
        found.extend(models::loosenings(&self.models, &floor.models));
        found
    }

    pub(super) fn hold_to(&mut self, floor: &Self) {
        self.window_seconds = Some(self.window_seconds().max(floor.window_seconds()));
        self.destinations.truncate(floor.destinations.len());
        let added = self.rules.split_off(floor.rules.len());
        self.rules.extend(
            added
                .into_iter()
                .filter(|rule| rules::named(&rule.id).is_none()),
        );
        models::hold_to(Arc::make_mut(&mut self.models), &floor.models);
        self.floors.push(floor.clone());
        self.compiled.take();
    }
}

/// A glob also covers what lies in a folder that it matches, and stands for itself.
fn glob_covers(glob: &str, path: &str) -> bool {
    let pattern = glob.trim_start_matches("./").trim_end_matches('/');
    // Only a glob that starts at the root or at home reaches outside the project.
    let is_rooted = |text: &str| text.starts_with('/') || text.starts_with("~/");
    let matches = |place: &Path| glob_match(pattern, place.as_os_str().as_encoded_bytes());
    glob == path || is_rooted(glob) == is_rooted(path) && Path::new(path).ancestors().any(matches)
}

impl Settings {
    /// Whether the policy itself defines the rule or gives it a score. Then it counts wherever a text comes from.
    pub fn insists_on(&self, rule: &str) -> bool {
        self.scores.iter().any(|scores| scores.contains_key(rule))
            || self.rules.as_ref().is_some_and(|own| own.has(rule))
    }

    /// What an enforcing policy does at that score.
    pub fn verdict(&self, score: u8) -> Verdict {
        let reached = self
            .thresholds
            .iter()
            .rposition(|threshold| score >= *threshold);
        reached.map_or(Verdict::Allow, |at| {
            [Verdict::Sanitize, Verdict::Quarantine, Verdict::Block][at]
        })
    }

    /// 0 for a rule that is off.
    pub fn score(&self, rule: &str, usual: u8) -> u8 {
        if self.is_off(rule) {
            return 0;
        }
        let scores = self
            .scores
            .iter()
            .map(|scores| scores.get(rule).copied().unwrap_or(usual));
        scores.max().unwrap_or(0)
    }

    fn is_off(&self, rule: &str) -> bool {
        self.off.iter().any(|group| covers(group, rule))
    }

    fn overlay(&mut self, section: &Section) {
        self.mode = section.mode.unwrap_or(self.mode);
        self.personal_data = section.personal_data.unwrap_or(self.personal_data);
        self.local_text = section.local_text.unwrap_or(self.local_text);
        self.typed_prompts = section.typed_prompts.unwrap_or(self.typed_prompts);
        let given = [
            section.thresholds.sanitize,
            section.thresholds.quarantine,
            section.thresholds.block,
        ];
        self.thresholds = std::array::from_fn(|at| given[at].unwrap_or(self.thresholds[at]));
        self.off.extend_from_slice(&section.off);
        self.scores[0].extend(section.scores.clone());
    }

    fn hold_to(&mut self, floor: Self) {
        self.mode = stricter(self.mode, floor.mode);
        self.personal_data = stricter(self.personal_data, floor.personal_data);
        self.local_text = stricter(self.local_text, floor.local_text);
        self.typed_prompts = stricter(self.typed_prompts, floor.typed_prompts);
        self.thresholds = std::array::from_fn(|at| self.thresholds[at].min(floor.thresholds[at]));
        self.off.retain(|group| floor.is_off(group));
        self.scores.extend(floor.scores);
    }

    fn loosenings(&self, floor: &Self) -> Vec<String> {
        let thresholds = ["sanitize", "quarantine", "block"]
            .iter()
            .zip(self.thresholds)
            .zip(floor.thresholds);
        let thresholds = thresholds.filter(|((_, own), floor)| own > floor);
        let is_lowered = |rule: &str| {
            let usual = rules::named(rule).map_or(100, |known| known.score);
            !self.is_off(rule) && self.score(rule, usual) < floor.score(rule, usual)
        };
        let lowered = self.scores[0].iter().filter(|(rule, _)| is_lowered(rule));
        let switches = [
            (self.mode < floor.mode).then(|| r#"mode = "monitor""#.into()),
            (self.personal_data < floor.personal_data)
                .then(|| r#"personal_data = "sensitive""#.into()),
            (self.local_text < floor.local_text).then(|| r#"local_text = "mask""#.into()),
            (self.typed_prompts < floor.typed_prompts)
                .then(|| r#"typed_prompts = "journal""#.into()),
        ];
        (switches.into_iter().flatten())
            .chain(thresholds.map(|((name, score), _)| format!("thresholds.{name} = {score}")))
            .chain(
                self.off
                    .iter()
                    .filter(|group| !floor.is_off(group))
                    .map(|group| format!("off = [{group:?}]")),
            )
            .chain(lowered.map(|(rule, score)| format!("scores.{rule:?} = {score}")))
            .collect()
    }
}
