//! Texts in, a vector for each token out.

use std::ops::Range;

use ndarray::{ArrayView2, Axis};
use rayon::prelude::*;
use tokenizers::{Encoding, Tokenizer};

use crate::attention::{Attention, distance_embeddings};
use crate::config::{Config, Family};
use crate::weights::{Linear, Matrix, Norm, Weights, gelu};
use crate::{Files, Result, tokens};

const MAX_TOKENS: usize = 512;
/// Larger batches leave the processor's cache, and smaller ones spend their time fetching weights.
const BATCH_TOKENS: usize = 384;

pub struct Encoder {
    tokenizer: Tokenizer,
    words: Matrix,
    /// What is added to the token at each position.
    positions: Matrix,
    norm: Norm,
    layers: Vec<Layer>,
}

struct Layer {
    attention: Attention,
    mix: Linear,
    mix_norm: Norm,
    widen: Linear,
    narrow: Linear,
    norm: Norm,
}

impl Encoder {
    /// `head` takes what else it needs from the weights. A text is read as far as `max_tokens`, or the model's limit.
    pub fn load<H>(
        files: Files,
        max_tokens: Option<usize>,
        head: impl FnOnce(&Weights, &Config, Family) -> Result<H>,
    ) -> Result<(Self, H)> {
        let (config, family) = Config::read(files)?;
        let file = files("model.safetensors")?.ok_or("it has no model.safetensors")?;
        let weights = Weights::new(
            &file,
            config.hidden_size,
            config.layer_norm_eps.unwrap_or(1e-12),
        )?;
        let head = head(&weights, &config, family)?;
        let positions = positions(&weights, &config, family)?;
        let max_tokens = max_tokens.unwrap_or(MAX_TOKENS).min(positions.nrows());
        let tokenizer = tokens::load(files, max_tokens)?;
        let words = weights.table("embeddings.word_embeddings")?;
        if tokenizer
            .get_vocab(true)
            .into_values()
            .any(|id| id as usize >= words.nrows())
        {
            Err("its tokenizer knows more words than its weights")?;
        }
        let distances = match family {
            Family::Deberta => Some(distance_embeddings(&weights, &config, max_tokens)?),
            _ => None,
        };
        let layer = |at| Layer::load(&weights, &config, family, at, distances.as_ref());
        let layers = (0..config.num_hidden_layers)
            .map(layer)
            .collect::<Result<_>>()?;
        Ok((
            Self {
                tokenizer,
                words,
                positions,
                norm: weights.norm("embeddings.LayerNorm")?,
                layers,
            },
            head,
        ))
    }

    /// What `read` makes of each text's tokens and their vectors, using every core.
    pub fn map<T: Send>(
        &self,
        texts: &[&str],
        read: impl Fn(&Encoding, ArrayView2<f32>) -> T + Sync,
    ) -> Result<Vec<T>> {
        let encodings = texts
            .iter()
            .map(|text| self.tokenizer.encode(*text, true))
            .collect::<Result<Vec<_>>>()?;
        if encodings.iter().any(Encoding::is_empty) {
            Err("its tokenizer does not mark where a text starts")?;
        }
        let tokens: usize = encodings.iter().map(Encoding::len).sum();
        let count = tokens
            .div_ceil(BATCH_TOKENS)
            .next_multiple_of(rayon::current_num_threads());
        let batches = encodings.par_chunks(encodings.len().div_ceil(count.max(1)).max(1));
        let answers = batches.flat_map_iter(|batch| {
            let (states, rows) = self.states(batch);
            batch
                .iter()
                .zip(rows)
                .map(|(encoding, rows)| read(encoding, states.slice_axis(Axis(0), rows.into())))
                .collect::<Vec<_>>()
        });
        Ok(answers.collect())
    }

    /// Also returns the rows of each text.
    fn states(&self, batch: &[Encoding]) -> (Matrix, Vec<Range<usize>>) {
        let mut states = Matrix::zeros((0, self.words.ncols()));
        let mut texts = Vec::new();
        for encoding in batch {
            texts.push(states.nrows()..states.nrows() + encoding.len());
            for (id, position) in encoding.get_ids().iter().zip(self.positions.rows()) {
                states
                    .push_row((&self.words.row(*id as usize) + &position).view())
                    .expect("both are as wide");
            }
        }
        self.norm.apply(&mut states);
        for layer in &self.layers {
            layer.apply(&mut states, &texts);
        }
        (states, texts)
    }
}

fn positions(weights: &Weights, config: &Config, family: Family) -> Result<Matrix> {
    let mut positions = match family {
        Family::Deberta => Matrix::zeros((
            config.max_position_embeddings.min(MAX_TOKENS),
            config.hidden_size,
        )),
        _ => weights.table("embeddings.position_embeddings")?,
    };
    if weights.has("embeddings.token_type_embeddings.weight") {
        positions += &weights.table("embeddings.token_type_embeddings")?.row(0);
    }
    let first = if family == Family::Roberta {
        config.pad_token_id.unwrap_or(1) + 1
    } else {
        0
    };
    Ok(positions
        .slice_axis(Axis(0), (first.min(positions.nrows())..).into())
        .into_owned())
}

impl Layer {
    fn load(
        weights: &Weights,
        config: &Config,
        family: Family,
        at: usize,
        distances: Option<&Matrix>,
    ) -> Result<Self> {
        let (stack, attention) = match family {
            Family::DistilBert => ("transformer", ["q_lin", "k_lin", "v_lin"]),
            Family::Deberta => (
                "encoder",
                ["self.query_proj", "self.key_proj", "self.value_proj"],
            ),
            _ => ("encoder", ["self.query", "self.key", "self.value"]),
        };
        let others = match family {
            Family::DistilBert => [
                "attention.out_lin",
                "sa_layer_norm",
                "ffn.lin1",
                "ffn.lin2",
                "output_layer_norm",
            ],
            _ => [
                "attention.output.dense",
                "attention.output.LayerNorm",
                "intermediate.dense",
                "output.dense",
                "output.LayerNorm",
            ],
        };
        let attention = attention.map(|name| format!("{stack}.layer.{at}.attention.{name}"));
        let [mix, mix_norm, widen, narrow, norm] =
            others.map(|name| format!("{stack}.layer.{at}.{name}"));
        let widen = weights.linear(&widen, config.hidden_size, None)?;
        Ok(Self {
            attention: Attention::load(weights, config, attention, distances)?,
            mix: weights.square(&mix)?,
            mix_norm: weights.norm(&mix_norm)?,
            narrow: weights.linear(&narrow, widen.outputs(), Some(config.hidden_size))?,
            widen,
            norm: weights.norm(&norm)?,
        })
    }

    fn apply(&self, states: &mut Matrix, texts: &[Range<usize>]) {
        let taken = self.attention.of(states, texts);
        self.mix.add_to(states, &taken);
        self.mix_norm.apply(states);
        let wide = self.widen.of(states).mapv_into(gelu);
        self.narrow.add_to(states, &wide);
        self.norm.apply(states);
    }
}
