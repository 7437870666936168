//! Every operation that a tape can hold. Their sizes are those of their tensors.
//!
//! A new one gets an arm in `evaluate.rs`, `differentiate.rs`, `lower/select` and `onnx/translate.rs`,
//! and does not compile until it has all four.

use std::sync::Arc;

use serde::Serialize;

use super::{Custom, graph::Updates};
use crate::reference::{
    attention::Attention,
    conv::Conv,
    feed::{CellLabels, Crop},
    loss::OutlierPenalty,
    pointwise::Pointwise,
    pool::Window,
    product::{Gemm, MatMul},
    rearrange::Swap,
    winograd::Transform,
};

/// An operation. Each comment gives its inputs and outputs, unless they are one x and one y.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Op {
    Pointwise(Pointwise),
    /// () → y
    Fill(f64),
    Rearrange(Rearrange),
    SumRows,
    MinRows,
    SumColumns,
    /// (x, w) → y
    Conv(Conv),
    /// (x, w, dy) → (dx, dw)
    ConvBackward(Conv),
    /// (a, b) → y
    MatMul(MatMul),
    /// x → (y, choice)
    MaxPool(Window),
    /// (dy, choice) → dx
    MaxPoolBackward(Window),
    MeanPool(Window),
    /// dy → dx
    MeanPoolBackward(Window),
    /// (x, affine, running) → (y, statistics), and changes `running`
    BatchNorm,
    /// (dy, x, statistics, affine) → (dx, d_affine)
    BatchNormBackward,
    /// (x, affine, running) → y
    RunningNorm,
    Row(RowOp),
    /// (q, k, v) → y
    Attention(Attention),
    Gg(GgOp),
    /// (costs, labels, weights) → (loss, slopes)
    OneClassLoss(OutlierPenalty),
    /// (logits, labels) → (costs, slopes)
    CrossEntropy,
    Feed(FeedOp),
    Adam(AdamOp),
    MeanShift(MeanShiftOp),
    Rewritten(Rewritten),
    /// As its shader's header says.
    Custom(#[serde(skip)] Arc<Custom>),
}

/// Operations that move values without arithmetic.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum Rearrange {
    Tile,
    Spread,
    Columns {
        start: usize,
    },
    PadColumns {
        start: usize,
    },
    Transpose(Swap),
    Upsample,
    /// dy → dx
    UpsampleBackward,
    QuarterTurns,
    /// () → the turn of each image
    TurnLabels,
}

/// Functions of all of the last dimension.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum RowOp {
    /// x → (y, each row's gain)
    Standardise {
        epsilon: f64,
    },
    /// (dy, y, gains) → dx
    StandardiseBackward,
    Softmax,
    /// (dy, y) → dx
    SoftmaxBackward,
}

/// The generalized Gaussian, and the Gamma draws behind its samples.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum GgOp {
    /// (x, heads) → y
    LogDensity,
    /// (dy, x, heads) → dx
    LogDensitySlope,
    /// (dy, x, heads) → d_heads
    LogDensityBackward,
    /// (heads, clock) → (z, log_y, sign)
    Sample { stream: u32 },
    /// (dz, heads, log_y, sign) → d_heads
    SampleBackward,
    /// (shape, clock) → log_y
    GammaLogDraw { stream: u32 },
}

/// The making of a batch. `shaders/feed.wgsl` describes the tensors.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum FeedOp {
    /// (quota, clock) → (picks, labels)
    PickSpots { stream: u32 },
    /// (pixels, spots, picks, clock) → windows
    Crop(Crop),
    /// (windows, labels, clock) → windows
    Blemish { stream: u32 },
    /// (labels, change) → labels
    LabelBlemishes { visible: f64 },
    /// (labels, change) → the cells' labels
    LabelCells(CellLabels),
}

/// The parts of Adam's step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum AdamOp {
    /// words → a float for each bit
    UnpackBits,
    /// (gradient, trainable, loss_scale) → squares
    UnscaledSquare,
    /// (squares, loss, schedule, state, loss_scale, clock, history) → step, and changes the last four
    Prepare,
    /// (gradient, trainable, step, weights, first_moment, second_moment) → (), and changes the last three
    Update,
}

/// MeanShift's step.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
pub enum MeanShiftOp {
    /// (seeds, points, blocks, radius) → sums
    NeighbourSums,
    /// (squares, radius) → 1 or 0
    Within,
}

/// What the rewrites put in the place of other operations, after any gradient has been taken.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Rewritten {
    /// (x, b) → y. A pooled one also gives its choices, and a nearest one also takes a bias.
    Product(Gemm),
    /// x → y. A pooled one also gives its choices.
    Winograd {
        transform: Transform,
        pooled: bool,
    },
    FoldFilter,
    /// d_folded → dw
    FoldFilterBackward,
    WidenColour,
}

impl Updates for Op {
    fn updated(&self) -> Vec<usize> {
        match self {
            Self::BatchNorm => vec![2],
            Self::Adam(AdamOp::Prepare) => vec![3, 4, 5, 6],
            Self::Adam(AdamOp::Update) => vec![3, 4, 5],
            Self::Custom(custom) => custom.updated.clone(),
            _ => Vec::new(),
        }
    }
}

impl std::fmt::Display for Op {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Custom(custom) => f.write_str(&custom.name),
            Self::Pointwise(op) => write!(f, "{op:?}"),
            Self::Rearrange(op) => write!(f, "{op:?}"),
            op => write!(f, "{op:?}"),
        }
    }
}

macro_rules! families {
    ($($variant:ident($family:ty)),*) => {
        $(impl From<$family> for Op {
            fn from(op: $family) -> Self {
                Self::$variant(op)
            }
        })*
    };
}
families!(
    Pointwise(Pointwise),
    Rearrange(Rearrange),
    Row(RowOp),
    Gg(GgOp),
    Feed(FeedOp),
    Adam(AdamOp),
    MeanShift(MeanShiftOp),
    Rewritten(Rewritten)
);
