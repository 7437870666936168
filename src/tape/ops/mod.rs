//! The methods that record operations. Each checks its shapes, and gives those of its results.

mod batch_norm;
mod gg;
mod loss;
mod pointwise;
mod pool;
mod product;
mod rearrange;
mod reduce;
mod transformer;

/// The most that a stride or a padding can be.
const FARTHEST: usize = 1 << 15;
