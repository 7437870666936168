//! Principal components, discriminants and t-SNE.

use nalgebra::{DMatrix, DVector};

use super::ascending;
use crate::nn::Array;

/// The axes of a cloud of points, the widest first.
#[derive(Clone, Debug)]
pub struct Principal {
    /// The centre.
    pub mean: Vec<f32>,
    /// The variance along each axis.
    pub variances: Vec<f32>,
    /// One unit vector a row.
    pub axes: Array,
}

impl Principal {
    /// Of the rows of a matrix.
    pub fn of(points: &Array) -> Self {
        let (mean, width) = (points.mean_row(), points.width());
        let mut covariance = DMatrix::<f64>::zeros(width, width);
        for chunk in points.values.chunks(1024 * width) {
            let centred =
                DMatrix::from_fn(width, chunk.len() / width, |i, row| f64::from(chunk[row * width + i] - mean[i]));
            covariance += &centred * centred.transpose() / points.shape[0] as f64;
        }
        let eigen = covariance.symmetric_eigen();
        let variances: Vec<f32> = eigen.eigenvalues.iter().map(|&variance| variance.max(0.0) as f32).collect();
        let order: Vec<usize> = ascending(&variances).into_iter().rev().collect();
        let axes = Array::matrix(eigen.eigenvectors.iter().map(|&value| value as f32).collect(), width)
            .select(order.iter().copied());
        Self { mean, variances: order.iter().map(|&axis| variances[axis]).collect(), axes }
    }

    /// The matrix `[inputs, kept]` and the bias that take a point to its first coordinates, each
    /// divided by its deviation. `floor`, a share of the mean variance, keeps thin axes from becoming noise.
    pub fn whitening(&self, kept: usize, floor: f32) -> (Array, Array) {
        let floor = floor * self.variances.iter().sum::<f32>() / self.variances.len() as f32 + 1e-12;
        let weight = |input: usize, axis: usize| self.axes.row(axis)[input] / (self.variances[axis] + floor).sqrt();
        let matrix = crate::reference::indices([self.mean.len(), kept]).map(|[input, axis]| weight(input, axis));
        let bias = (0..kept)
            .map(|axis| -self.mean.iter().enumerate().map(|(input, mean)| mean * weight(input, axis)).sum::<f32>());
        (Array::matrix(matrix.collect(), kept), Array::vector(bias.collect()))
    }

    /// The first coordinates of points, unscaled.
    pub fn project(&self, points: &Array, kept: usize) -> Array {
        let along = |point: &[f32], axis: &[f32]| {
            point.iter().zip(&self.mean).zip(axis).map(|((x, mean), a)| (x - mean) * a).sum()
        };
        Array::matrix(
            points.rows().flat_map(|point| self.axes.rows().take(kept).map(move |axis| along(point, axis))).collect(),
            kept,
        )
    }
}

/// Fisher's direction for telling `points` from others whose mean is `shift` away, as a unit vector.
/// `ridge`, a multiple of the mean variance, is added to every axis's.
pub fn discriminant(points: &Array, shift: &[f32], ridge: f32) -> Vec<f32> {
    let (mean, [count, width]) = (points.mean_row(), [points.shape[0], points.width()]);
    let centred = DMatrix::from_fn(width, count, |i, row| f64::from(points.row(row)[i] - mean[i]));
    let ridge = f64::from(ridge) * centred.norm_squared() / width as f64 + 1e-12;
    // Conjugate gradients, since the covariance of wide points would not fit in memory. The ridge makes them converge quickly.
    let mut residual = DVector::from_iterator(width, shift.iter().copied().map(f64::from));
    let (mut solution, mut step, enough) = (DVector::zeros(width), residual.clone(), 1e-12 * residual.norm_squared());
    while residual.norm_squared() > enough {
        let error = residual.norm_squared();
        let product = &centred * centred.tr_mul(&step) + ridge * &step;
        let length = error / step.dot(&product);
        solution += length * &step;
        residual -= length * product;
        step = &residual + residual.norm_squared() / error * step;
    }
    let norm = solution.norm().max(f64::MIN_POSITIVE);
    solution.iter().map(|component| (component / norm) as f32).collect()
}

/// The t-SNE of a few hundred points. It starts from their principal plane, since its own start is unseeded.
pub fn tsne(points: &Array) -> Vec<[f32; 2]> {
    let (rows, principal) = (Vec::from_iter(points.rows()), Principal::of(points));
    let plane = principal.project(points, points.width().min(2));
    let unit = 1e-2 / principal.variances[0].sqrt().max(1e-12);
    let mut places: Vec<f32> =
        plane.rows().flat_map(|row| [row[0], row.get(1).copied().unwrap_or(0.0)]).map(|at| at * unit).collect();
    if rows.len() >= 8 {
        let mut tsne = bhtsne::tSNE::<f32, _, 2>::new(&rows);
        tsne.perplexity((rows.len() as f32 / 4.0).min(30.0)).epochs(500).initial_embedding(places.clone());
        places = Some(tsne.exact(|a, b| super::squared_distance(a, b)).embedding())
            .filter(|moved| moved.iter().all(|at| at.is_finite()))
            .unwrap_or(places);
    }
    places.as_chunks().0.to_vec()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_discriminant_divides_the_shift_by_the_variances() {
        // The variances are 8 and 2, and the ridge adds 1 to each.
        let points = Array::matrix(vec![4.0, 0.0, -4.0, 0.0, 0.0, 2.0, 0.0, -2.0], 2);
        let direction = discriminant(&points, &[27.0, 12.0], 0.2);
        assert!((direction[0] - 0.6).abs() + (direction[1] - 0.8).abs() < 1e-5, "{direction:?}");
    }
}
