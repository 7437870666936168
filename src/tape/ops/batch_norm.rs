//! Batch normalisation.

use crate::tape::{Tape, Tensor, op::Op, require};

impl Tape {
    fn normalise(&mut self, op: Op, x: Tensor, affine: Tensor, running: Tensor) -> Tensor {
        for pair in [affine, running] {
            let fits = pair.shape.dims() == [2, x.channels()];
            require!(self, fits, "batch norm of {} needs [2, channels], not {}", x.shape, pair.shape);
        }
        match op {
            Op::BatchNorm => self.push(op, &[x, affine, running], [x.shape, affine.shape])[0],
            _ => self.compute(op, &[x, affine, running], x.shape),
        }
    }

    /// Normalises each channel by the batch's statistics, and updates the input `running` (means, then
    /// variances). `affine` is the gains, then the shifts.
    pub fn batch_norm(&mut self, x: Tensor, affine: Tensor, running: Tensor) -> Tensor {
        self.normalise(Op::BatchNorm, x, affine, running)
    }

    /// Normalises by the running statistics, so that no image affects another. Those have no gradient.
    pub fn running_norm(&mut self, x: Tensor, affine: Tensor, running: Tensor) -> Tensor {
        self.normalise(Op::RunningNorm, x, affine, running)
    }
}
