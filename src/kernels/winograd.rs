//! The grid of Winograd's transforms, and where they pay.

use minijinja::value::Serde;

use super::{Host, Kernel, Precision, Target, Use, reduce::TALLY_FLOATS};
use crate::{
    error::Result,
    reference::{
        conv::Conv,
        product::{Gemm, Product},
        winograd::{Squares, TILE, Transform, transposed, window},
    },
    shader::shader,
};

/// It takes more memory and more digits than the direct product, so it may cost only this share of that.
const WORTHWHILE_ON_CPU: f64 = 0.85;
/// The costs of a GPU are estimates, so there the gain has to be plain.
const WORTHWHILE_ON_GPU: f64 = 0.65;
/// With fewer channels on either side, there is too little arithmetic to save.
const FEWEST_CHANNELS: usize = 8;

/// The values at the points are four times an image's. Past this many, a CPU takes the batch in halves, which costs it nothing.
const MOST_POINTS_ON_CPU: usize = 4 << 20;

/// The tiles of a convolution's images.
pub fn tiles(conv: &Conv) -> usize {
    conv.batch * conv.height.div_ceil(TILE) * conv.width.div_ceil(TILE)
}

/// The equal pieces that a convolution's batch is taken in.
pub fn pieces(conv: &Conv, target: &Target) -> usize {
    let points = window(conv.size).pow(2) * tiles(conv) * conv.inputs.max(conv.outputs);
    if target.capabilities.software && conv.batch.is_multiple_of(2) && points > MOST_POINTS_ON_CPU { 2 } else { 1 }
}

/// The dense products, one for each pair of points, that stand for a convolution's.
pub fn products(gemm: &Gemm) -> Gemm {
    let conv = Conv::dense(tiles(&gemm.conv), gemm.conv.inputs, gemm.conv.outputs);
    let product = if gemm.product == Product::Pooled { Product::Forward } else { gemm.product };
    Gemm { conv, product, stack: window(gemm.conv.size).pow(2) }
}

/// Whether to make these products of one convolution by Winograd's method: its output, or both its gradients.
pub fn pays(direct: &[Gemm], target: &Target) -> bool {
    let direct: Vec<Gemm> = direct.iter().map(|gemm| gemm.in_batch_of(target.batch_factor())).collect();
    let conv = direct[0].conv;
    // The transforms magnify rounding errors a hundredfold, which f16 cannot afford.
    let exact = target.product_precision() == Precision::F32;

    if !(target.fuse && exact && conv.keeps_size() && matches!(conv.size, 3 | 5)) {
        return false;
    }
    if target.winograd != Use::WherePays {
        return target.winograd == Use::Always;
    }
    let costs = target.costs();
    let with_transforms = |gemm: &Gemm| {
        let stacked = products(gemm);
        let [m, n, k] = stacked.sizes().map(|size| size as f64);
        // The two gradients share the transform of dy.
        let operands = m * k + if gemm.product == Product::WeightGradient { 0.0 } else { k * n };
        let transforms =
            operands * (costs.load + costs.store + costs.transform) + m * n * (costs.load + costs.transform);
        stacked.cost(target) + stacked.stack as f64 * transforms
    };
    let cost = direct.iter().map(with_transforms).sum::<f64>() + 2.0 * costs.dispatch;
    let worthwhile = if target.capabilities.software { WORTHWHILE_ON_CPU } else { WORTHWHILE_ON_GPU };
    conv.inputs.min(conv.outputs) >= FEWEST_CHANNELS
        && cost < worthwhile * direct.iter().map(|gemm| gemm.cost(target)).sum::<f64>()
}

/// The kernel of a transform. With `pooled`, its tiles are max-pooled 2 x 2 before they are stored.
pub fn kernel(transform: &Transform, pooled: bool, target: &Target) -> Result<Kernel> {
    let Transform { ref matrix, from, to, squares, channels } = *transform;
    // A GPU has registers for one channel's square. A CPU keeps it on the stack, and loads four channels faster.
    let width = if target.capabilities.software && channels.is_multiple_of(4) { 4 } else { 1 };
    let threads = target.threads();
    let whole_lines = threads.is_multiple_of(channels) || channels.is_multiple_of(threads);
    let hosts = !target.capabilities.software && whole_lines && matches!(to, Squares::Tiles { .. });
    let weights = if matrix.len() >= matrix[0].len() { matrix.clone() } else { transposed(matrix) };
    let (from_side, to_side) = (matrix[0].len(), matrix.len());
    let shader = shader!(
        "winograd", "winograd", matrix => Serde(matrix), weights => Serde(weights), from_side, to_side, tile => TILE,
        source => Serde(from), destination => Serde(to), squares, channels, pooled, width, threads, hosts, tally_floats => TALLY_FLOATS
    );
    let pool = if pooled { "+pool" } else { "" };
    let parts = (squares * channels).div_ceil(channels.max(threads));
    Ok(Kernel {
        note: Some(format!("winograd{pool} {squares}x{channels} squares of {from_side} to {to_side}")),
        host: hosts.then_some(Host { columns: channels, parts, wide: false }),
        ..Kernel::new(shader.vector(width == 4).grid((squares * channels).div_ceil(threads * width), threads))?
    })
}
