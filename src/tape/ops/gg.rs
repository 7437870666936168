//! The generalized Gaussian, and the Gamma draws behind its samples.

use crate::{
    error::error,
    reference::pointwise::Pointwise,
    tape::{Tape, Tensor, op::GgOp, require},
};

impl Tape {
    /// Eq. 5 for each element of x. `heads` has three times its channels: the μ's, the α's, then the β's.
    pub fn gg_log_density(&mut self, x: Tensor, heads: Tensor) -> Tensor {
        let fits = heads.shape == x.shape.with_channels(x.channels().saturating_mul(3));
        require!(self, fits, "heads {} do not fit values {}", heads.shape, x.shape);
        self.compute(GgOp::LogDensity, &[x, heads], x.shape)
    }

    /// Eq. 6: one draw from each distribution in `heads`. Returns the draws, then the logarithms
    /// of the Gamma draws and the signs that they were made from, which have no gradient.
    ///
    /// A [`Trainer`](crate::nn::Trainer) draws afresh at each step. A bare plan draws the same each time.
    pub fn gg_sample(&mut self, heads: Tensor) -> [Tensor; 3] {
        if !heads.channels().is_multiple_of(3) {
            return [self.refuse(error!(Usage, "heads {} are not in threes", heads.shape)); 3];
        }
        let (stream, clock) = (self.stream(), self.clock());
        self.push(GgOp::Sample { stream }, &[heads, clock], [heads.shape.with_channels(heads.channels() / 3); 3])
    }

    /// The logarithm of a draw from Gamma(shape, 1) for each element, with the implicit gradient.
    pub fn gamma_log_draw(&mut self, shape: Tensor) -> Tensor {
        let (stream, clock) = (self.stream(), self.clock());
        self.compute(GgOp::GammaLogDraw { stream }, &[shape, clock], shape.shape)
    }

    /// d(log Y)/d(shape) with Y's quantile held fixed.
    pub(crate) fn gamma_log_gradient(&mut self, shape: Tensor, log_y: Tensor) -> Tensor {
        self.elementwise(Pointwise::GammaLogGradient, &[shape, log_y])
    }
}
