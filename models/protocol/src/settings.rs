//! `[models]`: which models read content after the patterns, and what happens when one does not answer.

use std::time::Duration;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer, Serialize};
use sysknife_base::text::{clipped, word};

const DEFAULT_DEADLINE_SECONDS: f32 = 5.0;
/// A hook gives up after 20 seconds, and may wait for the local models and then for the judge.
const MAX_DEADLINE_SECONDS: f32 = 8.0;
const MAX_CLASSIFIERS: usize = 8;

/// The `[models]` section of one policy file, or of several laid over each other.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Models {
    pub embeddings: Option<String>,
    pub entities: Option<String>,
    #[serde(rename = "classifier", alias = "classifiers")]
    pub classifiers: Vec<Classifier>,
    pub judge: Option<Judge>,
    #[serde(alias = "whenDown", deserialize_with = "in_any_case")]
    pub when_down: Option<WhenDown>,
    #[serde(alias = "deadlineSeconds")]
    pub deadline_seconds: Option<f32>,
}

/// What happens to content that a model has not read. The stricter value is the greater.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum WhenDown {
    Pass,
    Hold,
}

/// One `[[models.classifier]]`: a local model, and the label of it that makes a finding.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Classifier {
    pub model: String,
    /// As the model's `config.json` spells it, in any case.
    pub label: String,
    pub detects: Detects,
    /// The label's probability from which a sentence is a finding.
    #[serde(default = "default_threshold")]
    pub threshold: f32,
}

/// What a classifier's label stands for.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Detects {
    Injection,
    Toxicity,
}

/// `[models.judge]`: a language model behind an HTTP API, asked about doubtful texts.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Judge {
    pub api: Api,
    /// Where the API's paths start, such as `http://127.0.0.1:8080/v1`.
    pub url: Option<String>,
    pub model: String,
    /// The variable of `models serve` that holds the API key.
    #[serde(alias = "keyVariable")]
    pub key_variable: Option<String>,
    /// The lowest and the highest score that it is asked about.
    pub band: [u8; 2],
    #[serde(alias = "deadlineSeconds")]
    pub deadline_seconds: f32,
    #[serde(alias = "requestsPerHour")]
    pub requests_per_hour: u32,
}

/// The protocol that the judge's server speaks.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Api {
    #[serde(alias = "OpenAI")]
    OpenAi,
    #[serde(alias = "Anthropic")]
    Anthropic,
}

fn in_any_case<'de, D: Deserializer<'de>>(from: D) -> Result<Option<WhenDown>, D::Error> {
    let Some(word) = Option::<String>::deserialize(from)? else {
        return Ok(None);
    };
    WhenDown::deserialize(word.trim().to_lowercase().into_deserializer()).map(Some)
}

fn default_threshold() -> f32 {
    0.9
}

impl Default for Judge {
    fn default() -> Self {
        Self {
            api: Api::OpenAi,
            url: None,
            model: String::new(),
            key_variable: None,
            band: [10, 49],
            deadline_seconds: DEFAULT_DEADLINE_SECONDS,
            requests_per_hour: 200,
        }
    }
}

impl Judge {
    pub fn deadline(&self) -> Duration {
        Duration::from_secs_f32(self.deadline_seconds)
    }

    fn check(&self) -> Result<(), String> {
        if self.model.trim().is_empty() || self.url.is_none() && self.api == Api::OpenAi {
            return Err(
                "models.judge needs a `model`, and a `url` such as http://127.0.0.1:8080/v1".into(),
            );
        }
        if let Some(url) = &self.url
            && !url.starts_with("http://")
            && !url.starts_with("https://")
        {
            return Err("models.judge.url starts with https:// or http://".into());
        }
        if let Some(name) = &self.key_variable
            && !is_variable_name(name)
        {
            return Err(
                "models.judge.key_variable is the name of an environment variable, and not the key"
                    .into(),
            );
        }
        if !self.band.is_sorted() || self.band[1] > 100 || self.requests_per_hour == 0 {
            return Err(
                "models.judge needs a band such as [10, 49], and at least one request an hour"
                    .into(),
            );
        }
        check_deadline("models.judge", self.deadline_seconds)
    }
}

impl Models {
    /// Whether any model is named.
    pub fn is_on(&self) -> bool {
        self.judge.is_some() || self.local().next().is_some()
    }

    /// The names of those that run on this machine.
    pub fn local(&self) -> impl Iterator<Item = &str> {
        let classifiers = self.classifiers.iter().map(|classifier| &classifier.model);
        self.embeddings
            .iter()
            .chain(&self.entities)
            .chain(classifiers)
            .map(String::as_str)
    }

    /// Whether content is held if a model has not read it.
    pub fn holds_when_down(&self) -> bool {
        self.when_down == Some(WhenDown::Hold)
    }

    /// For the local models together, on one message.
    pub fn deadline(&self) -> Duration {
        Duration::from_secs_f32(self.deadline_seconds.unwrap_or(DEFAULT_DEADLINE_SECONDS))
    }

    /// Trims the models' names, and says what is wrong with the section, if anything.
    pub fn check(&mut self) -> Result<(), String> {
        let classifiers = self
            .classifiers
            .iter_mut()
            .map(|classifier| &mut classifier.model);
        for name in self
            .embeddings
            .iter_mut()
            .chain(&mut self.entities)
            .chain(classifiers)
        {
            *name = name.trim().into();
            if !is_model_name(name) {
                let forms = "a model is named OWNER/NAME, as `sysknife models list` shows it";
                return Err(format!(
                    "[models] has {}; {forms}",
                    word(&clipped(name, 80))
                ));
            }
        }
        if self.classifiers.len() > MAX_CLASSIFIERS {
            return Err(format!(
                "there are more than {MAX_CLASSIFIERS} of models.classifier"
            ));
        }
        if !self
            .classifiers
            .iter()
            .all(|classifier| classifier.threshold > 0.0 && classifier.threshold <= 1.0)
        {
            return Err("a classifier's threshold is a probability above 0, such as 0.9".into());
        }
        if let Some(seconds) = self.deadline_seconds {
            check_deadline("models", seconds)?;
        }
        if let Some(judge) = &self.judge {
            judge.check()?;
        }
        Ok(())
    }
}

/// Whether `name` is an `OWNER/NAME` that Hugging Face allows. Such a name cannot leave the folder that it is joined to.
pub fn is_model_name(name: &str) -> bool {
    let is_part = |part: &str| {
        (1..=96).contains(&part.len())
            && part
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
            && !part.starts_with(['-', '.'])
            && !part.ends_with(['-', '.'])
            && !part.contains("--")
            && !part.contains("..")
    };
    name.split_once('/')
        .is_some_and(|(owner, name)| is_part(owner) && is_part(name))
}

fn is_variable_name(name: &str) -> bool {
    !name.is_empty()
        && name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}

fn check_deadline(section: &str, seconds: f32) -> Result<(), String> {
    if (0.1..=MAX_DEADLINE_SECONDS).contains(&seconds) {
        return Ok(());
    }
    Err(format!(
        "{section}.deadline_seconds is from 0.1 to {MAX_DEADLINE_SECONDS}"
    ))
}
