//! The matrices in `model.safetensors`, and the two kinds of layer that are made of them.

use std::ops::Range;

use half::{bf16, f16};
use ndarray::linalg::general_mat_mul;
use ndarray::{Array1, Array2, ArrayBase, Axis, Ix2, RawData};
use safetensors::{Dtype, SafeTensors};

use crate::Result;

/// A row for each token.
pub type Matrix = Array2<f32>;

pub struct Weights<'a> {
    tensors: SafeTensors<'a>,
    /// What the encoder's names start with in a model that has a head, such as `bert.`.
    prefix: String,
    width: usize,
    epsilon: f32,
}

pub struct Linear {
    /// A row for each input.
    weight: Matrix,
    bias: Array1<f32>,
}

pub struct Norm {
    scale: Array1<f32>,
    shift: Array1<f32>,
    epsilon: f32,
}

impl<'a> Weights<'a> {
    pub fn new(file: &'a [u8], width: usize, epsilon: f32) -> Result<Self> {
        let tensors = SafeTensors::deserialize(file)
            .map_err(|error| format!("model.safetensors: {error}"))?;
        let prefix = tensors
            .names()
            .into_iter()
            .find_map(|name| name.strip_suffix("embeddings.word_embeddings.weight"));
        let prefix = prefix.ok_or("it has no word embeddings")?.into();
        Ok(Self {
            tensors,
            prefix,
            width,
            epsilon,
        })
    }

    pub fn has(&self, name: &str) -> bool {
        self.tensors
            .tensor(&format!("{}{name}", self.prefix))
            .is_ok()
    }

    /// Any number of rows, as wide as the model.
    pub fn table(&self, name: &str) -> Result<Matrix> {
        self.matrix(&format!("{name}.weight"), self.width)
    }

    pub fn linear(&self, name: &str, inputs: usize, outputs: Option<usize>) -> Result<Linear> {
        let weight = self.matrix(&format!("{name}.weight"), inputs)?;
        let bias = self.vector(&format!("{name}.bias"), outputs.unwrap_or(weight.nrows()))?;
        if bias.len() != weight.nrows() {
            Err(misshapen(name))?;
        }
        Ok(Linear {
            weight: weight.t().as_standard_layout().into_owned(),
            bias,
        })
    }

    pub fn square(&self, name: &str) -> Result<Linear> {
        self.linear(name, self.width, Some(self.width))
    }

    pub fn norm(&self, name: &str) -> Result<Norm> {
        // The first BERT models keep TensorFlow's names.
        let [scale, shift] = if self.has(&format!("{name}.gamma")) {
            ["gamma", "beta"]
        } else {
            ["weight", "bias"]
        };
        let vector = |part| self.vector(&format!("{name}.{part}"), self.width);
        Ok(Norm {
            scale: vector(scale)?,
            shift: vector(shift)?,
            epsilon: self.epsilon,
        })
    }

    fn matrix(&self, name: &str, columns: usize) -> Result<Matrix> {
        match self.numbers(name)? {
            (shape, numbers) if shape.get(1..) == Some(&[columns]) && !numbers.is_empty() => {
                Ok(Matrix::from_shape_vec((shape[0], columns), numbers)?)
            }
            _ => Err(misshapen(name))?,
        }
    }

    fn vector(&self, name: &str, length: usize) -> Result<Array1<f32>> {
        let (shape, numbers) = self.numbers(name)?;
        if shape == [length] {
            Ok(numbers.into())
        } else {
            Err(misshapen(name))?
        }
    }

    fn numbers(&self, name: &str) -> Result<(Vec<usize>, Vec<f32>)> {
        let tensor = self
            .tensors
            .tensor(&format!("{}{name}", self.prefix))
            .or_else(|_| self.tensors.tensor(name));
        let tensor =
            tensor.map_err(|_| format!("it has no {name}, so it is not a model of this kind"))?;
        let bytes = tensor.data();
        let numbers = match tensor.dtype() {
            Dtype::F32 => bytes
                .as_chunks()
                .0
                .iter()
                .map(|number| f32::from_le_bytes(*number))
                .collect(),
            Dtype::F16 => bytes
                .as_chunks()
                .0
                .iter()
                .map(|number| f16::from_le_bytes(*number).into())
                .collect(),
            Dtype::BF16 => bytes
                .as_chunks()
                .0
                .iter()
                .map(|number| bf16::from_le_bytes(*number).into())
                .collect(),
            other => Err(format!(
                "its {name} is stored as {other}, and not as F32, F16 or BF16"
            ))?,
        };
        Ok((tensor.shape().into(), numbers))
    }
}

fn misshapen(name: &str) -> String {
    format!("its {name} does not have the size that config.json gives")
}

impl Linear {
    pub fn outputs(&self) -> usize {
        self.bias.len()
    }

    pub fn of(&self, input: &Matrix) -> Matrix {
        let mut output = Matrix::zeros((input.nrows(), self.outputs()));
        self.add_to(&mut output, input);
        output
    }

    pub fn add_to(&self, sum: &mut Matrix, input: &Matrix) {
        *sum += &self.bias;
        general_mat_mul(1.0, input, &self.weight, 1.0, sum);
    }
}

impl Norm {
    pub fn apply(&self, states: &mut Matrix) {
        for mut row in states.rows_mut() {
            let width = row.len() as f32;
            row -= row.sum() / width;
            row *= (row.dot(&row) / width + self.epsilon).sqrt().recip();
            row *= &self.scale;
            row += &self.shift;
        }
    }
}

/// ndarray's own `s!` needs `unsafe`.
pub fn block<S: RawData>(
    matrix: ArrayBase<S, Ix2>,
    rows: &Range<usize>,
    columns: &Range<usize>,
) -> ArrayBase<S, Ix2> {
    matrix
        .slice_axis_move(Axis(0), rows.clone().into())
        .slice_axis_move(Axis(1), columns.clone().into())
}

/// With erf as in Abramowitz and Stegun's formula 7.1.28, which is exact to 3e-7 and, unlike libm's, vectorises.
pub fn gelu(x: f32) -> f32 {
    const SERIES: [f32; 7] = [
        4.30638e-5,
        2.765672e-4,
        1.520143e-4,
        9.270527e-3,
        4.228201e-2,
        7.052308e-2,
        1.0,
    ];
    let size = x.abs() * std::f32::consts::FRAC_1_SQRT_2;
    let erf = 1.0
        - SERIES
            .iter()
            .fold(0.0, |sum, coefficient| sum * size + coefficient)
            .powi(16)
            .recip();
    0.5 * (x + x.abs() * erf)
}

pub fn softmax(scores: &mut [f32]) {
    let highest = scores.iter().copied().fold(f32::MIN, f32::max);
    for score in scores.iter_mut() {
        *score = (*score - highest).exp();
    }
    let share = scores.iter().sum::<f32>().recip();
    for score in scores {
        *score *= share;
    }
}
