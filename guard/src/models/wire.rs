//! What is asked of the models, and what they answer. No answer can take a finding away.

use serde::{Deserialize, Serialize};
use sysknife_content::{Direction, Tier};

use crate::policy::models::{Classifier, Judge, Models};
use crate::rules::{self, Rule};

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// Without texts, it only finds out which of the models are missing.
    Read {
        wanted: Wanted,
        texts: Vec<String>,
        direction: Direction,
        milliseconds: u64,
    },
    /// Without texts, it finds out whether the judge can be reached.
    Opinion {
        judge: Judge,
        texts: Vec<String>,
        direction: Direction,
    },
}

#[derive(Serialize, Deserialize)]
pub struct Wanted {
    pub embeddings: Option<String>,
    pub entities: Option<String>,
    pub classifiers: Vec<Classifier>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Reply {
    pub found: Vec<Found>,
    pub unheard: Vec<Unheard>,
}

#[derive(Serialize, Deserialize)]
pub struct Found {
    /// Which of the request's texts.
    pub text: usize,
    pub span: [usize; 2],
    pub sign: Sign,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Sign {
    Similar,
    Doubtful,
    Name,
    Injection,
    Toxicity,
    Judged,
}

/// A tier that the policy names, and that did not read all of the content.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unheard {
    pub tier: Tier,
    pub cause: String,
}

impl Wanted {
    pub fn all(models: &Models) -> Self {
        let Models {
            embeddings,
            entities,
            classifiers,
            ..
        } = models;
        Self {
            embeddings: embeddings.clone(),
            entities: entities.clone(),
            classifiers: classifiers.clone(),
        }
    }

    pub fn tiers(&self) -> Vec<Tier> {
        let tiers = [
            self.embeddings.is_some().then_some(Tier::Embeddings),
            self.entities.is_some().then_some(Tier::Entities),
            (!self.classifiers.is_empty()).then_some(Tier::Classifier),
        ];
        tiers.into_iter().flatten().collect()
    }
}

impl Reply {
    pub fn without(request: &Request, cause: &str) -> Self {
        let tiers = match request {
            Request::Read { wanted, .. } => wanted.tiers(),
            Request::Opinion { .. } => vec![Tier::Judge],
        };
        Self {
            found: Vec::new(),
            unheard: tiers
                .into_iter()
                .map(|tier| Unheard {
                    tier,
                    cause: cause.into(),
                })
                .collect(),
        }
    }
}

impl Sign {
    pub fn meaning(self) -> (Rule, Tier) {
        match self {
            Self::Similar => (rules::SIMILAR, Tier::Embeddings),
            Self::Doubtful => (rules::DOUBTFUL, Tier::Embeddings),
            Self::Name => (rules::NAME, Tier::Entities),
            Self::Injection => (rules::CLASSIFIED_INJECTION, Tier::Classifier),
            Self::Toxicity => (rules::CLASSIFIED_TOXICITY, Tier::Classifier),
            Self::Judged => (rules::JUDGED, Tier::Judge),
        }
    }
}
