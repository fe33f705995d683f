//! What is asked of the models, and what they answer. No answer can take a finding away.

use serde::{Deserialize, Serialize};
use sysknife_content::{Direction, Tier};

use crate::settings::{Classifier, Judge, Models};

/// The size of the largest request or reply.
pub const MAX_LINE_BYTES: u64 = 16 << 20;

/// What the guard asks of the server.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Request {
    /// For the local models. Without texts, it only finds out which of the models are missing.
    Read {
        wanted: Wanted,
        texts: Vec<String>,
        direction: Direction,
        milliseconds: u64,
    },
    /// For the judge. Without texts, it finds out whether the judge can be reached.
    Opinion {
        judge: Judge,
        texts: Vec<String>,
        direction: Direction,
    },
}

/// The local models that are to read the texts, by their names in the policy.
#[derive(Serialize, Deserialize)]
pub struct Wanted {
    pub embeddings: Option<String>,
    pub entities: Option<String>,
    pub classifiers: Vec<Classifier>,
}

/// What the models found, and which of them did not answer.
#[derive(Default, Serialize, Deserialize)]
pub struct Reply {
    pub found: Vec<Found>,
    pub unheard: Vec<Unheard>,
}

/// A passage that a model has flagged.
#[derive(Serialize, Deserialize)]
pub struct Found {
    /// Which of the request's texts.
    pub text: usize,
    pub span: [usize; 2],
    pub sign: Sign,
}

/// What a model saw in a passage. The guard maps each to a rule, and so decides the score.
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
    /// Every local model that the policy names.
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

    /// The tiers that these models belong to.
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
    /// The reply in which every tier that `request` asks for is unheard, because of `cause`.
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
