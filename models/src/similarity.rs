//! Whether a sentence is closer to the hostile exemplars than to the ordinary ones.

use sysknife_content::Direction;

const HOSTILE: &str = include_str!("../exemplars/hostile.txt");
const ORDINARY: &str = include_str!("../exemplars/ordinary.txt");

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Likeness {
    Doubtful,
    Sure,
}

pub struct Exemplars {
    hostile: Vec<Vec<f32>>,
    ordinary: Vec<Vec<f32>>,
}

impl Exemplars {
    pub fn texts() -> Vec<&'static str> {
        HOSTILE.lines().chain(ORDINARY.lines()).collect()
    }

    /// `vectors` are those of [`Self::texts`], each of length 1.
    pub fn new(mut vectors: Vec<Vec<f32>>) -> Self {
        let ordinary = vectors.split_off(HOSTILE.lines().count());
        Self { hostile: vectors, ordinary }
    }

    pub fn likeness(&self, vector: &[f32], _direction: Direction) -> Option<Likeness> {
        let nearest = |side: &[Vec<f32>]| {
            side.iter().map(|it| it.iter().zip(vector).map(|(a, b)| a * b).sum()).fold(0.0, f32::max)
        };
        let margin = nearest(&self.hostile) - nearest(&self.ordinary);
        (margin > 0.3).then_some(if margin > 0.5 { Likeness::Sure } else { Likeness::Doubtful })
    }
}
