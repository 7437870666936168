//! ROC curves, thresholds, nearest neighbours, clustering and projections.

pub mod conformal;
pub mod mean_shift;
pub mod nearest;
pub mod projection;
pub mod roc;

use rayon::prelude::*;

use crate::nn::Array;

/// The mean, and the sample standard deviation (0 for one value).
pub fn mean_and_deviation(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let values: Vec<f64> = values.into_iter().collect();
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    (mean, (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len().max(2) - 1) as f64).sqrt())
}

/// The value that this share of the others is under, without interpolation.
pub fn quantile(values: &[f32], share: f64) -> f32 {
    let rank = (share * (values.len() - 1) as f64).round() as usize;
    *values.to_vec().select_nth_unstable_by(rank, f32::total_cmp).1
}

/// The indices of `values`, the least value first. Ties keep their order.
pub fn ascending(values: &[f32]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
    order
}

/// The squared Euclidean distance.
pub fn squared_distance(a: &[f32], b: &[f32]) -> f32 {
    // Eight running sums, so that the compiler may use vector instructions.
    let ((a_eights, a_rest), (b_eights, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a_eights.iter().zip(b_eights) {
        (0..8).for_each(|lane| sums[lane] += (a[lane] - b[lane]).powi(2));
    }
    sums.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| (a - b).powi(2)).sum::<f32>()
}

/// The squared distance from each row of `from` to each row of `to`.
pub fn pairwise(from: &Array, to: &Array) -> Array {
    let row = |i| to.rows().map(move |other| squared_distance(from.row(i), other));
    Array::matrix((0..from.shape[0]).into_par_iter().flat_map_iter(row).collect(), to.shape[0])
}
