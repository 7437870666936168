//! The operations that are one shader on any target.

use super::in_fours;
use crate::{
    error::Result,
    kernels::Kernel,
    reference::{
        conv::folded_size,
        feed::{CellLabels, Crop},
        pointwise::{LEAST_BASE, Pointwise},
        rearrange::Swap,
    },
    shader::{Shader, shader},
    tape::{
        Tensor,
        graph::Node,
        op::{FeedOp, GgOp, Op, Rearrange},
    },
};

pub(super) fn pointwise(op: Pointwise, y: Tensor) -> Shader {
    let shader = match op {
        Pointwise::Copy => shader!("pointwise", "copy"),
        Pointwise::Add => shader!("pointwise", "add"),
        Pointwise::Subtract => shader!("pointwise", "subtract"),
        Pointwise::Multiply => shader!("pointwise", "multiply"),
        Pointwise::ApplySlope => shader!("pointwise", "multiply").cheap(),
        Pointwise::Affine { gain, shift } => shader!("pointwise", "affine", gain, shift),
        Pointwise::Square => shader!("pointwise", "square"),
        Pointwise::Power { exponent } => shader!("pointwise", "power", exponent, least_base => LEAST_BASE),
        Pointwise::PowerBackward { exponent } => {
            shader!("pointwise", "power_backward", exponent, least_base => LEAST_BASE)
        }
        Pointwise::LeakyRelu { slope } => shader!("pointwise", "leaky_relu", slope),
        Pointwise::LeakyReluBackward { slope } => shader!("pointwise", "leaky_relu_backward", slope),
        // These are written for one element.
        Pointwise::Gelu => return shader!("pointwise", "gelu"),
        Pointwise::GeluBackward => return shader!("pointwise", "gelu_backward"),
        Pointwise::Lgamma => return shader!("pointwise", "lgamma"),
        Pointwise::Digamma => return shader!("pointwise", "digamma"),
        Pointwise::GammaLogGradient => return shader!("gg", "gamma_log_gradient"),
    };
    shader.vector(in_fours(y.len()))
}

pub(super) fn transposition(Swap { outer, inner, run }: Swap) -> Result<Kernel> {
    let kernel = Kernel::new(shader!("rearrange", "transpose", outer, inner, run).vector(in_fours(run)))?;
    Ok(Kernel { run: Some(run), ..kernel })
}

pub(super) fn rearrange(op: Rearrange, node: &Node<Op>) -> Result<Kernel> {
    let y = node.outputs[0];
    let x = node.inputs.first().copied().unwrap_or(y);
    let between_sizes = |entry, small: Tensor| {
        let [_, _, width, channels] = small.image();
        shader!("rearrange", entry, width, channels).vector(in_fours(channels))
    };
    let among_columns = |entry, whole: usize, start: usize, kept: usize| {
        let one_row = x.as_rows().batch() == 1;
        shader!("rearrange", entry, whole, start, kept, one_row).vector([whole, start, kept].into_iter().all(in_fours))
    };
    Kernel::new(match op {
        Rearrange::Tile => shader!("rearrange", "tile", len => x.len()).vector(in_fours(x.len())).cheap(),
        Rearrange::Spread => {
            let times = y.len() / x.len();
            shader!("rearrange", "spread", times).vector(in_fours(times)).cheap()
        }
        Rearrange::Columns { start } => among_columns("columns", x.channels(), start, y.channels()).cheap(),
        Rearrange::PadColumns { start } => among_columns("pad_columns", y.channels(), start, x.channels()),
        Rearrange::Transpose(swap) => return transposition(swap),
        Rearrange::Upsample => between_sizes("upsample", x).cheap(),
        Rearrange::UpsampleBackward => between_sizes("upsample_backward", y),
        Rearrange::QuarterTurns => {
            let [_, side, _, channels] = x.image();
            shader!("rearrange", "quarter_turns", side, channels).vector(in_fours(channels))
        }
        Rearrange::TurnLabels => shader!("rearrange", "turn_labels").cheap(),
    })
}

/// Folding upsampling into a filter of this shape, or the gradient of that.
pub(super) fn folding(entry: &str, filter: Tensor) -> Shader {
    let [size, _, inputs, outputs] = filter.image();
    let (folded_size, shift) = folded_size(size);
    shader!("filter", entry, size, inputs, outputs, folded_size, shift).vector(in_fours(outputs))
}

pub(super) fn generalized_gaussian(op: GgOp, node: &Node<Op>) -> Shader {
    let values = if let GgOp::Sample { .. } = op { node.outputs[0] } else { node.inputs[0] };
    let channels = values.channels();
    match op {
        GgOp::LogDensity => shader!("gg", "gg_log_density", channels),
        GgOp::LogDensitySlope => shader!("gg", "gg_log_density_slope", channels),
        GgOp::LogDensityBackward => shader!("gg", "gg_log_density_backward", channels).over(values.len()),
        GgOp::Sample { stream } => shader!("gg", "gg_sample", channels, stream).over(values.len()),
        GgOp::SampleBackward => shader!("gg", "gg_sample_backward", channels).over(values.len()),
        GgOp::GammaLogDraw { stream } => shader!("gg", "gamma_log_draw", stream),
    }
}

pub(super) fn feed(op: FeedOp, y: Tensor) -> Shader {
    let [batch, side, _, channels] = y.image();
    match op {
        FeedOp::PickSpots { stream } => shader!("feed", "pick_spots", batch, stream).over(batch),
        FeedOp::Crop(Crop { bits, white, jitter, stream }) => {
            shader!("feed", "crop", side, channels, bits, white, jitter, stream)
        }
        FeedOp::Blemish { stream } => shader!("feed", "blemish", side, channels, stream),
        FeedOp::LabelBlemishes { visible } => shader!("feed", "label_blemishes", visible),
        FeedOp::LabelCells(CellLabels { cells, faint, plain }) => shader!("feed", "label_cells", cells, faint, plain),
    }
}
