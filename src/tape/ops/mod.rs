//! The operations. Each names its shader, its f64 twin and its gradient rule.

mod batch_norm;
mod conv;
mod gg;
mod layout;
mod loss;
mod pointwise;
mod pool;
mod reduce;
mod tally;
mod winograd;

use super::Tensor;
use crate::reference::conv::Conv;

/// How a tensor was made, where the next operation may do both steps more cheaply.
#[derive(Clone, Copy)]
pub(super) enum Origin {
    Upsampled(Tensor),
    /// From the four phases of each pixel of a smaller image.
    Interleaved(Tensor),
    Convolved {
        x: Tensor,
        w: Tensor,
        conv: Conv,
    },
}

fn in_fours(len: usize) -> bool {
    len.is_multiple_of(4)
}
