//! Clustering, and for the detector ROC curves, thresholds, nearest neighbours and projections.

pub(crate) mod conformal;
pub mod mean_shift;
pub(crate) mod nearest;
pub(crate) mod projection;
pub(crate) mod roc;

use nalgebra::{DMatrix, DVector};
use rayon::prelude::*;

use crate::nn::Array;

/// The mean, and the sample standard deviation (0 for one value).
pub(crate) fn mean_and_deviation(values: impl IntoIterator<Item = f64>) -> (f64, f64) {
    let values: Vec<f64> = values.into_iter().collect();
    let mean = values.iter().sum::<f64>() / values.len() as f64;
    (mean, (values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (values.len().max(2) - 1) as f64).sqrt())
}

/// The value that this share of the others is under, without interpolation.
pub(crate) fn quantile(values: &[f32], share: f64) -> f32 {
    let rank = (share * (values.len() - 1) as f64).round() as usize;
    *values.to_vec().select_nth_unstable_by(rank, f32::total_cmp).1
}

/// The value beyond which one is far out: four interquartile ranges over the upper quartile. Under ten values cannot say.
pub(crate) fn fence(values: &[f32]) -> f32 {
    let [lower, upper] = [0.25, 0.75].map(|share| quantile(values, share));
    if values.len() < 10 { f32::INFINITY } else { upper + 4.0 * (upper - lower) }
}

/// The values that are within their [`fence`], or within `margin` of their median.
pub(crate) fn ordinary(values: &[f32], margin: f32) -> Vec<f32> {
    let limit = fence(values).max(quantile(values, 0.5) + margin);
    values.iter().copied().filter(|&value| value <= limit).collect()
}

/// The indices of `values`, the least value first. Ties keep their order.
pub(crate) fn ascending(values: &[f32]) -> Vec<usize> {
    let mut order: Vec<usize> = (0..values.len()).collect();
    order.sort_by(|&a, &b| values[a].total_cmp(&values[b]));
    order
}

/// The squared Euclidean distance.
pub(crate) fn squared_distance(a: &[f32], b: &[f32]) -> f32 {
    // Eight running sums, so that the compiler may use vector instructions.
    let ((a_eights, a_rest), (b_eights, b_rest)) = (a.as_chunks::<8>(), b.as_chunks::<8>());
    let mut sums = [0.0; 8];
    for (a, b) in a_eights.iter().zip(b_eights) {
        (0..8).for_each(|lane| sums[lane] += (a[lane] - b[lane]).powi(2));
    }
    sums.iter().sum::<f32>() + a_rest.iter().zip(b_rest).map(|(a, b)| (a - b).powi(2)).sum::<f32>()
}

/// The squared distance from each row of `from` to each row of `to`, by a matrix product.
pub(crate) fn pairwise(from: &Array, to: &Array) -> Array {
    // The expansion ‖a‖² − 2 a·b + ‖b‖² is most exact near the origin.
    let (origin, width) = (DVector::from_vec(to.mean_row()), to.width());
    let as_columns = |points: &[f32]| {
        let mut columns = DMatrix::from_column_slice(width, points.len() / width, points);
        columns.column_iter_mut().for_each(|mut point| point -= &origin);
        let norms: Vec<f32> = columns.column_iter().map(|point| point.norm_squared()).collect();
        (columns, norms)
    };
    let (to_columns, to_norms) = as_columns(&to.values);
    let to_rows = to_columns.transpose();
    let block = |points: &[f32]| {
        let (columns, norms) = as_columns(points);
        let mut squares = &to_rows * columns;
        for (mut column, norm) in squares.column_iter_mut().zip(norms) {
            column.iter_mut().zip(&to_norms).for_each(|(value, other)| *value = (norm + other - 2.0 * *value).max(0.0));
        }
        Vec::from(squares.data)
    };
    Array::matrix(from.values.par_chunks(256 * width).map(block).collect::<Vec<_>>().concat(), to.shape[0])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pairwise_distances_are_exact_far_from_the_origin() {
        let points = |count: usize| Array::matrix((0..9 * count).map(|at| 1e4 + (at as f32).sin()).collect(), 9);
        let (from, to) = (points(300), points(7));
        let expected = from.rows().flat_map(|a| to.rows().map(|b| squared_distance(a, b)));
        let found = pairwise(&from, &to);
        assert!(
            found.shape == [300, 7]
                && expected.zip(found.values).all(|(expected, found)| (expected - found).abs() < 1e-4)
        );
    }
}
