//! What each token takes from the others of its own text.

use std::ops::Range;

use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, Axis};

use crate::Result;
use crate::config::Config;
use crate::weights::{Linear, Matrix, Weights, block, softmax};

pub struct Attention {
    query: Linear,
    key: Linear,
    value: Linear,
    head_width: usize,
    distances: Option<Distances>,
}

/// DeBERTa knows no positions, but has a query and a key for each distance between two tokens.
struct Distances {
    /// Both have a row for each distance, from the most negative.
    queries: Matrix,
    keys: Matrix,
}

impl Attention {
    /// `distances` is from [`distance_embeddings`].
    pub fn load(
        weights: &Weights,
        config: &Config,
        names: [String; 3],
        distances: Option<&Matrix>,
    ) -> Result<Self> {
        let [query, key, value] = names.map(|name| weights.square(&name));
        let query = query?;
        let key = key?;
        let value = value?;
        let distances = distances.map(|table| Distances {
            queries: query.of(table),
            keys: key.of(table),
        });
        Ok(Self {
            query,
            key,
            value,
            distances,
            head_width: config.hidden_size / config.num_attention_heads,
        })
    }

    /// `texts` are ranges of the rows.
    pub fn of(&self, states: &Matrix, texts: &[Range<usize>]) -> Matrix {
        let queries = self.query.of(states);
        let keys = self.key.of(states);
        let values = self.value.of(states);
        let terms = if self.distances.is_some() { 3 } else { 1 };
        let scale = ((terms * self.head_width) as f32).sqrt().recip();
        let mut taken = Matrix::zeros(states.dim());
        for text in texts {
            for head in (0..states.ncols())
                .step_by(self.head_width)
                .map(|start| start..start + self.head_width)
            {
                let [queries, keys, values] =
                    [&queries, &keys, &values].map(|matrix| block(matrix.view(), text, &head));
                let mut scores = Matrix::zeros((text.len(), text.len()));
                general_mat_mul(1.0, &queries, &keys.t(), 0.0, &mut scores);
                if let Some(distances) = &self.distances {
                    distances.add_to(&mut scores, queries, keys, &head);
                }
                scores *= scale;
                let cells = scores.as_slice_mut().expect("it is new");
                for row in cells.chunks_mut(text.len()) {
                    softmax(row);
                }
                general_mat_mul(
                    1.0,
                    &scores,
                    &values,
                    0.0,
                    &mut block(taken.view_mut(), text, &head),
                );
            }
        }
        taken
    }
}

impl Distances {
    fn add_to(
        &self,
        scores: &mut Matrix,
        queries: ArrayView2<f32>,
        keys: ArrayView2<f32>,
        head: &Range<usize>,
    ) {
        let farthest = scores.nrows() - 1;
        let none = self.keys.nrows() / 2;
        let rows = none - farthest..none + farthest + 1;
        let by_query = queries.dot(&block(self.keys.view(), &rows, head).t());
        let by_key = keys.dot(&block(self.queries.view(), &rows, head).t());
        for ((from, to), score) in scores.indexed_iter_mut() {
            let distance = farthest + from - to;
            *score += by_query[(from, distance)] + by_key[(to, distance)];
        }
    }
}

/// A row for each distance in a text of `max_tokens`. Long distances share embeddings, on a logarithmic scale.
pub fn distance_embeddings(
    weights: &Weights,
    config: &Config,
    max_tokens: usize,
) -> Result<Matrix> {
    let mut table = weights.table("encoder.rel_embeddings")?;
    weights.norm("encoder.LayerNorm")?.apply(&mut table);
    let exact = (config.position_buckets / 2) as f32;
    let longest = (config.max_position_embeddings - 1) as f32;
    let row = |distance: isize| {
        let size = distance.abs() as f32;
        let shared = ((size / exact).ln() / (longest / exact).ln() * (exact - 1.0)).ceil() + exact;
        let bucket = if size <= exact {
            distance
        } else {
            shared as isize * distance.signum()
        };
        (bucket + config.position_buckets).clamp(0, table.nrows() as isize - 1) as usize
    };
    let farthest = max_tokens as isize - 1;
    Ok(table.select(
        Axis(0),
        &(-farthest..=farthest).map(row).collect::<Vec<_>>(),
    ))
}
