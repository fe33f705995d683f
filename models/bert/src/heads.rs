//! The three uses of an encoder.

use std::ops::Range;

use ndarray::{ArrayView2, Axis};
use serde_json::Value;
use tokenizers::Encoding;

use crate::config::{Config, Family};
use crate::encoder::Encoder;
use crate::weights::{Linear, gelu, softmax};
use crate::{Files, Result, json};

/// A vector of length 1 for each text, as `sentence-transformers` makes it.
pub struct Embedder {
    encoder: Encoder,
    takes_first_token: bool,
}

/// Each label's probability for a whole text.
pub struct Classifier {
    encoder: Encoder,
    pub labels: Vec<String>,
    pooler: Linear,
    activation: fn(f32) -> f32,
    output: Linear,
    has_one_answer: bool,
}

/// A label for each word.
pub struct Tagger {
    encoder: Encoder,
    pub labels: Vec<String>,
    output: Linear,
}

/// A word's label. It is that of the word's first token, which is the one that such models are trained on.
#[derive(Clone, Debug)]
pub struct Tag {
    pub bytes: Range<usize>,
    pub label: usize,
    pub probability: f32,
}

impl Embedder {
    pub fn load(files: Files) -> Result<Self> {
        let setting = |name| json::<Value>(files, name).map(Option::unwrap_or_default);
        let modules = setting("modules.json")?.to_string();
        let pooling = setting("1_Pooling/config.json")?;
        let takes_first_token = pooling["pooling_mode_cls_token"] == true;
        if modules.contains("Dense")
            || !takes_first_token && pooling["pooling_mode_mean_tokens"] == false
        {
            Err("it pools by neither the mean nor the first token")?;
        }
        let max_tokens = setting("sentence_bert_config.json")?["max_seq_length"]
            .as_u64()
            .map(|length| length as usize);
        Ok(Self {
            encoder: Encoder::load(files, max_tokens, |_, _, _| Ok(()))?.0,
            takes_first_token,
        })
    }

    /// One vector for each text, in their order.
    pub fn embed(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        self.encoder.map(texts, |_, states| {
            let sum = if self.takes_first_token {
                states.row(0).to_owned()
            } else {
                states.sum_axis(Axis(0))
            };
            (&sum / sum.dot(&sum).sqrt()).to_vec()
        })
    }
}

impl Classifier {
    pub fn load(files: Files) -> Result<Self> {
        let (encoder, head) = Encoder::load(files, None, |weights, config, family| {
            let (pooler, activation, output): (_, fn(f32) -> f32, _) = match family {
                Family::Bert => ("pooler.dense", f32::tanh, "classifier"),
                Family::DistilBert => ("pre_classifier", |value| value.max(0.0), "classifier"),
                Family::Roberta => ("classifier.dense", f32::tanh, "classifier.out_proj"),
                Family::Deberta => ("pooler.dense", gelu, "classifier"),
            };
            if config
                .architectures
                .iter()
                .any(|name| name.ends_with("ForTokenClassification"))
            {
                Err("it labels words, and not whole texts")?;
            }
            let output = weights.linear(output, config.hidden_size, None)?;
            let has_one_answer = output.outputs() > 1
                && config.problem_type.as_deref() != Some("multi_label_classification");
            Ok((
                labels(config, &output),
                weights.square(pooler)?,
                activation,
                output,
                has_one_answer,
            ))
        })?;
        let (labels, pooler, activation, output, has_one_answer) = head;
        Ok(Self {
            encoder,
            labels,
            pooler,
            activation,
            output,
            has_one_answer,
        })
    }

    /// For each text, the probabilities in the order of `labels`.
    pub fn classify(&self, texts: &[&str]) -> Result<Vec<Vec<f32>>> {
        self.encoder.map(texts, |_, states| {
            let pooled = self
                .pooler
                .of(&states.select(Axis(0), &[0]))
                .mapv_into(self.activation);
            let mut scores = self.output.of(&pooled).row(0).to_vec();
            if self.has_one_answer {
                softmax(&mut scores);
            } else {
                for score in &mut scores {
                    *score = (1.0 + (-*score).exp()).recip();
                }
            }
            scores
        })
    }
}

impl Tagger {
    pub fn load(files: Files) -> Result<Self> {
        let (encoder, (labels, output)) = Encoder::load(files, None, |weights, config, _| {
            let output = weights.linear("classifier", config.hidden_size, None)?;
            Ok((labels(config, &output), output))
        })?;
        Ok(Self {
            encoder,
            labels,
            output,
        })
    }

    /// For each text, the tag of each of its words.
    pub fn tag(&self, texts: &[&str]) -> Result<Vec<Vec<Tag>>> {
        self.encoder
            .map(texts, |tokens, states| self.words(tokens, states))
    }

    fn words(&self, tokens: &Encoding, states: ArrayView2<f32>) -> Vec<Tag> {
        let scores = self.output.of(&states.to_owned());
        let mut tags = Vec::<Tag>::new();
        let mut last_word = None;
        for ((word, (start, end)), scores) in tokens
            .get_word_ids()
            .iter()
            .zip(tokens.get_offsets())
            .zip(scores.rows())
        {
            match tags.last_mut() {
                _ if word.is_none() => {}
                Some(tag) if *word == last_word => tag.bytes.end = *end,
                _ => {
                    let mut scores = scores.to_vec();
                    softmax(&mut scores);
                    let best = scores
                        .into_iter()
                        .enumerate()
                        .max_by(|one, other| one.1.total_cmp(&other.1));
                    tags.extend(best.map(|(label, probability)| Tag {
                        bytes: *start..*end,
                        label,
                        probability,
                    }));
                }
            }
            last_word = *word;
        }
        tags
    }
}

fn labels(config: &Config, output: &Linear) -> Vec<String> {
    (0..output.outputs())
        .map(|at| {
            config
                .id2label
                .get(&at)
                .cloned()
                .unwrap_or(format!("LABEL_{at}"))
        })
        .collect()
}
