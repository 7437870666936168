//! Sums and minima.

use crate::tape::{Tape, Tensor, op::Op};

impl Tape {
    /// The sum of each channel.
    pub fn sum_columns(&mut self, x: Tensor) -> Tensor {
        self.compute(Op::SumColumns, &[x], [x.channels()])
    }

    /// The sum over all but the first dimension.
    pub fn sum_rows(&mut self, x: Tensor) -> Tensor {
        self.compute(Op::SumRows, &[x], [x.batch()])
    }

    /// The minimum over all but the first dimension. It has no gradient.
    pub fn min_rows(&mut self, x: Tensor) -> Tensor {
        self.compute(Op::MinRows, &[x], [x.batch()])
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
