//! Batch normalisation of `[rows, channels]`. Twin: `shaders/batch_norm.wgsl`.

use super::reduce::sum_columns;

/// Added to the variance.
pub const EPSILON: f64 = 1e-5;
/// A batch's share in the running statistics.
pub const MOMENTUM: f64 = 0.1;

fn per_channel(x: &[f64], channels: usize, f: impl Fn(usize, usize) -> f64) -> Vec<f64> {
    (0..x.len()).map(|i| f(i, i % channels)).collect()
}

/// Each channel's mean, then its sum of squares about that.
pub fn moments(x: &[f64], channels: usize) -> Vec<f64> {
    let rows = (x.len() / channels) as f64;
    let mean: Vec<f64> = sum_columns(x, channels).iter().map(|sum| sum / rows).collect();
    let squares = sum_columns(&per_channel(x, channels, |i, c| (x[i] - mean[c]).powi(2)), channels);
    [mean, squares].concat()
}

/// The output, the batch's statistics, and the new running statistics.
pub fn forward(x: &[f64], moments: &[f64], affine: &[f64], running: &[f64]) -> [Vec<f64>; 3] {
    let channels = affine.len() / 2;
    let (rows, (mean, squares)) = ((x.len() / channels) as f64, moments.split_at(channels));
    let variance: Vec<f64> = squares.iter().map(|squares| squares / rows).collect();
    let y = with_statistics(x, affine, &[mean, &variance].concat());
    let statistics = mean.iter().copied().chain(variance.iter().map(|v| (v + EPSILON).powf(-0.5))).collect();
    let unbiased = variance.iter().map(|v| v * rows / (rows - 1.0).max(1.0));
    let running = mean.iter().copied().chain(unbiased).zip(running).map(|(new, old)| old + MOMENTUM * (new - old));
    [y, statistics, running.collect()]
}

/// Normalises by a given mean and variance.
pub fn with_statistics(x: &[f64], affine: &[f64], mean_and_variance: &[f64]) -> Vec<f64> {
    let channels = affine.len() / 2;
    let ((gamma, beta), (mean, variance)) = (affine.split_at(channels), mean_and_variance.split_at(channels));
    per_channel(x, channels, |i, c| gamma[c] * (x[i] - mean[c]) / (variance[c] + EPSILON).sqrt() + beta[c])
}

fn standardised(x: &[f64], statistics: &[f64]) -> Vec<f64> {
    let channels = statistics.len() / 2;
    per_channel(x, channels, |i, c| (x[i] - statistics[c]) * statistics[channels + c])
}

/// The gradient of γ, then of β.
pub fn affine_gradient(dy: &[f64], x: &[f64], statistics: &[f64]) -> Vec<f64> {
    let products: Vec<f64> = standardised(x, statistics).iter().zip(dy).map(|(x, dy)| x * dy).collect();
    [&products, dy].map(|values| sum_columns(values, statistics.len() / 2)).concat()
}

/// The gradient of the input.
pub fn backward(dy: &[f64], x: &[f64], statistics: &[f64], affine_gradient: &[f64], affine: &[f64]) -> Vec<f64> {
    let (channels, unit) = (affine.len() / 2, standardised(x, statistics));
    let rows = (x.len() / channels) as f64;
    per_channel(x, channels, |i, c| {
        let through_statistics = (affine_gradient[channels + c] + unit[i] * affine_gradient[c]) / rows;
        affine[c] * statistics[channels + c] * (dy[i] - through_statistics)
    })
}
