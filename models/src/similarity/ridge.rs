//! Kernel ridge regression: the weight that each exemplar needs for a weighted sum of likenesses to give its label.

/// How far the fit may miss a label for the sake of smaller weights.
const RIDGE: f32 = 0.1;

/// Row `i` of `kernel` holds the likeness of exemplar `i` to exemplars `0..=i`.
pub fn weights(mut kernel: Vec<Vec<f32>>, labels: &[f32]) -> Vec<f32> {
    // Cholesky's method, in place. The ridge keeps each root positive.
    for i in 0..kernel.len() {
        let (above, rest) = kernel.split_at_mut(i);
        let row = &mut rest[0];
        for (j, other) in above.iter().enumerate() {
            row[j] = (row[j] - dot(&row[..j], &other[..j])) / other[j];
        }
        row[i] = (row[i] + RIDGE - dot(&row[..i], &row[..i])).sqrt();
    }
    let mut weights = labels.to_vec();
    for (i, row) in kernel.iter().enumerate() {
        weights[i] = (weights[i] - dot(&row[..i], &weights[..i])) / row[i];
    }
    for (i, row) in kernel.iter().enumerate().rev() {
        let weight = weights[i] / row[i];
        weights[i] = weight;
        for (earlier, factor) in weights[..i].iter_mut().zip(row) {
            *earlier -= factor * weight;
        }
    }
    weights
}

/// Of two slices of one length. It keeps several sums, since the compiler may not reorder one to vectorise it.
pub fn dot(a: &[f32], b: &[f32]) -> f32 {
    const LANES: usize = 16;
    let a = a.chunks_exact(LANES);
    let b = b.chunks_exact(LANES);
    let rest: f32 = a
        .remainder()
        .iter()
        .zip(b.remainder())
        .map(|(a, b)| a * b)
        .sum();
    let mut sums = [0.0; LANES];
    for (a, b) in a.zip(b) {
        sums = std::array::from_fn(|lane| sums[lane] + a[lane] * b[lane]);
    }
    rest + sums.iter().sum::<f32>()
}
