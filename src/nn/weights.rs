//! Named arrays on the host.

use std::collections::BTreeMap;

use crate::error::{Result, ensure};

/// The values of a tensor.
#[derive(Clone, Debug, PartialEq)]
pub struct Array {
    pub(crate) shape: Vec<usize>,
    pub(crate) values: Vec<f32>,
}

impl Array {
    /// From values in row-major order, which must fill `shape`.
    pub fn new(shape: &[usize], values: Vec<f32>) -> Result<Self> {
        let len = shape.iter().try_fold(1_usize, |len, &dim| len.checked_mul(dim));
        let fits = !shape.is_empty() && !values.is_empty() && len == Some(values.len());
        ensure!(fits, Usage, "{} values do not fill {shape:?}", values.len());
        Ok(Self { shape: shape.to_vec(), values })
    }

    /// Its dimensions.
    pub fn shape(&self) -> &[usize] {
        &self.shape
    }

    /// In row-major order.
    pub fn values(&self) -> &[f32] {
        &self.values
    }

    /// As many rows of `width` as the values fill.
    pub(crate) fn matrix(values: Vec<f32>, width: usize) -> Self {
        Self { shape: vec![values.len() / width, width], values }
    }

    /// One dimension.
    pub(crate) fn vector(values: Vec<f32>) -> Self {
        Self { shape: vec![values.len()], values }
    }

    /// The number of values under one index of the first dimension.
    pub(crate) fn width(&self) -> usize {
        self.shape[1..].iter().product()
    }

    /// Its slices along the first dimension.
    pub fn rows(&self) -> std::slice::ChunksExact<'_, f32> {
        self.values.chunks_exact(self.width())
    }

    /// One such slice.
    pub(crate) fn row(&self, index: usize) -> &[f32] {
        &self.values[index * self.width()..][..self.width()]
    }

    /// A matrix of the rows at these indices.
    pub(crate) fn select(&self, indices: impl IntoIterator<Item = usize>) -> Self {
        Self::matrix(indices.into_iter().flat_map(|index| self.row(index)).copied().collect(), self.width())
    }

    /// A matrix at another size, by bilinear interpolation between the centres of its cells.
    pub(crate) fn resampled(&self, [height, width]: [usize; 2]) -> Self {
        let neighbours = |len: usize, cells: usize| -> Vec<(usize, usize, f32)> {
            let place =
                |at: usize| ((at as f32 + 0.5) * cells as f32 / len as f32 - 0.5).clamp(0.0, (cells - 1) as f32);
            (0..len).map(place).map(|at| (at as usize, at.ceil() as usize, at.fract())).collect()
        };
        let (rows, columns) = (neighbours(height, self.shape[0]), neighbours(width, self.width()));
        let along = |row: usize, &(left, right, part): &(usize, usize, f32)| {
            self.row(row)[left] * (1.0 - part) + self.row(row)[right] * part
        };
        let line = |&(top, bottom, part): &(usize, usize, f32)| {
            columns.iter().map(move |column| along(top, column) * (1.0 - part) + along(bottom, column) * part)
        };
        Self::matrix(rows.iter().flat_map(line).collect(), width)
    }

    /// A map `[rows, columns, channels]` at another size, by a triangle filter that widens so that every cell counts.
    pub(crate) fn pooled(&self, [height, width]: [usize; 2]) -> Self {
        let shrunk = |values: &[f32], from: usize, to: usize, run: usize| {
            let step = from as f32 / to as f32;
            let mut sums = vec![0.0; to * run];
            for (place, sums) in sums.chunks_mut(run).enumerate() {
                let weight = |source: usize| {
                    (step.max(1.0) - ((place as f32 + 0.5) * step - source as f32 - 0.5).abs()).max(0.0)
                };
                let total: f32 = (0..from).map(weight).sum();
                for (source, values) in values.chunks(run).enumerate().filter(|&(source, _)| weight(source) > 0.0) {
                    let share = weight(source) / total;
                    sums.iter_mut().zip(values).for_each(|(sum, value)| *sum += share * value);
                }
            }
            sums
        };
        let channels = self.width() / self.shape[1];
        let rows = shrunk(&self.values, self.shape[0], height, self.width());
        let values = rows.chunks(self.width()).flat_map(|row| shrunk(row, self.shape[1], width, channels)).collect();
        Self { shape: vec![height, width, channels], values }
    }

    /// A matrix with each column divided by its deviation.
    pub(crate) fn standardised(&self) -> Self {
        let mean = self.mean_row();
        let squares = self.values.iter().zip(mean.iter().cycle()).map(|(value, mean)| (value - mean).powi(2));
        let variances = Self::matrix(squares.collect(), self.width()).mean_row();
        let scaled =
            self.values.iter().zip(variances.iter().cycle()).map(|(value, variance)| value / variance.sqrt().max(1e-6));
        Self::matrix(scaled.collect(), self.width())
    }

    /// The mean row.
    pub(crate) fn mean_row(&self) -> Vec<f32> {
        let mut sums = vec![0.0; self.width()];
        self.rows().for_each(|row| sums.iter_mut().zip(row).for_each(|(sum, &value)| *sum += f64::from(value)));
        sums.iter().map(|sum| (sum / self.shape[0] as f64) as f32).collect()
    }
}

/// A network's variables, by name.
pub type Weights = BTreeMap<String, Array>;
