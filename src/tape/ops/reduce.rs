//! Sums and minima.

use super::in_fours;
use crate::{
    kernels::{self, reduce::Columns, shader},
    reference::reduce::{as_parts, sum_columns},
    tape::{Shape, Tape, Tensor},
};

impl Tape {
    /// Adds up the partial results of a split reduction.
    pub(crate) fn sum_parts(&mut self, partial: Tensor, shape: impl Into<Shape>) -> Tensor {
        let shape = shape.into();
        let (len, parts) = (shape.len(), partial.len() / shape.len());
        if parts == 1 {
            return partial.reshape(shape);
        }
        let together = if self.target.capabilities.software { 1 } else { 8 };
        let shader = shader!("reduce", "sum_parts", len, parts, together).vector(in_fours(len));
        self.apply(shader, [partial], shape, move |[partial]| sum_columns(partial, len))
    }

    /// The sum of each channel. It has no gradient.
    pub fn sum_columns(&mut self, x: Tensor) -> Tensor {
        let (rows, channels) = (x.as_rows().batch(), x.channels());
        let tiling = Columns::new(&self.target, rows, channels);
        let shader = tiling.launch(shader!("reduce", "sum_columns", tiling => tiling.constants()));
        let partial = self
            .apply(shader, [x], [tiling.bands, channels], move |[x]| as_parts(sum_columns(x, channels), tiling.bands));
        self.sum_parts(partial, [channels])
    }

    /// One stage of a reduction along rows: `[rows, parts]`.
    pub(crate) fn reduce_rows(&mut self, x: Tensor, minimum: bool) -> Tensor {
        let (rows, len) = (x.batch(), x.len() / x.batch());
        let (shader, part_len) = kernels::reduce::rows(&self.target, rows, len, minimum);
        let combine =
            move |part: &[f64]| if minimum { part.iter().copied().fold(f64::MAX, f64::min) } else { part.iter().sum() };
        self.apply(shader, [x], [rows, len.div_ceil(part_len)], move |[x]| {
            x.chunks(len).flat_map(|row| row.chunks(part_len)).map(combine).collect()
        })
    }

    fn reduce_fully(&mut self, x: Tensor, minimum: bool) -> Tensor {
        let partial = self.reduce_rows(x, minimum);
        if partial.channels() == 1 { partial.reshape([x.batch()]) } else { self.reduce_fully(partial, minimum) }
    }

    /// The sum over all but the first dimension.
    pub fn sum_rows(&mut self, x: Tensor) -> Tensor {
        let y = self.reduce_fully(x, false);
        self.backward(y, move |tape, dy| [(x, tape.spread(dy, x.shape))])
    }

    /// The minimum over all but the first dimension. It has no gradient.
    pub fn min_rows(&mut self, x: Tensor) -> Tensor {
        self.reduce_fully(x, true)
    }

    /// The sum of squares over all but the first dimension.
    pub fn squared_norms(&mut self, x: Tensor) -> Tensor {
        let squares = self.square(x);
        self.sum_rows(squares)
    }

    /// The mean of everything.
    pub fn mean(&mut self, x: Tensor) -> Tensor {
        let sum = self.sum_rows(x.reshape([1, x.len()]));
        self.affine(sum, 1.0 / x.len() as f64, 0.0)
    }
}
