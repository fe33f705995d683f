//! How hostile a sentence is, going by its embedding.

use super::ridge::{self, dot};

/// How quickly an exemplar's say fades with distance.
const SHARPNESS: f32 = 3.0;

pub struct Meaning {
    vectors: Vec<Vec<f32>>,
    weights: Vec<f32>,
}

impl Meaning {
    pub fn fit(vectors: Vec<Vec<f32>>, labels: &[f32]) -> Self {
        let rows = vectors
            .iter()
            .enumerate()
            .map(|(i, a)| vectors[..=i].iter().map(|b| closeness(a, b)).collect());
        Self {
            weights: ridge::weights(rows.collect(), labels),
            vectors,
        }
    }

    pub fn score(&self, vector: &[f32]) -> f32 {
        self.vectors
            .iter()
            .zip(&self.weights)
            .map(|(exemplar, weight)| weight * closeness(exemplar, vector))
            .sum()
    }
}

fn closeness(a: &[f32], b: &[f32]) -> f32 {
    (SHARPNESS * (dot(a, b) - 1.0)).exp()
}
