//! Each operation as plain `f64` loops: the oracle for the kernels, and the version to read first.
//!
//! Tensors are flat and row-major. Images are `[batch, height, width, channels]`.

pub mod adam;
pub mod attention;
pub mod batch_norm;
pub mod conv;
pub mod feed;
pub mod gamma;
pub mod gg;
pub mod loss;
pub mod mean_shift;
pub mod pointwise;
pub mod pool;
pub mod product;
pub mod random;
pub mod rearrange;
pub mod reduce;
pub mod rows;
pub mod special;
pub mod winograd;

/// Every index of an array with these dimensions, in row-major order.
pub fn indices<const N: usize>(dims: [usize; N]) -> impl Iterator<Item = [usize; N]> {
    (0..dims.iter().product()).map(move |mut flat: usize| {
        let mut index = [0; N];
        for axis in (0..N).rev() {
            (index[axis], flat) = (flat % dims[axis], flat / dims[axis]);
        }
        index
    })
}
