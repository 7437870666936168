//! Batches that the device draws for itself, from images that it holds.

use crate::{
    error::{Result, ensure},
    gpu::Plan,
    reference::feed::{CellLabels, Crop},
    tape::{Tape, Tensor, Window, op::FeedOp},
};

/// The least root-mean-square change that makes a blemished window an outlier.
const VISIBLE_CHANGE: f64 = 0.008;

/// A cell that changed less is normal.
const FAINT_CHANGE: f64 = 0.004;
/// A cell that changed more is a defect.
const PLAIN_CHANGE: f64 = 0.025;

/// The rows of a batch that are not plain inliers.
#[derive(Clone, Copy, Debug, Default, serde::Serialize)]
pub struct Rows {
    /// Inliers that are given a synthetic defect.
    pub synthetic: usize,
    pub outliers: usize,
}

/// How a sample is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// 255 stands for 1.
    U8,
    /// The given level stands for 1. A camera with 12 bits never passes 4,095.
    U16(u16),
    /// Signed, on the scale of 16 bits. Only a file's own samples are, and no feed takes them.
    I16,
    /// As it is.
    F32,
}

impl Depth {
    /// The size of a sample.
    pub fn bytes(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::U16(_) | Self::I16 => 2,
            Self::F32 => 4,
        }
    }

    /// The stored value that stands for 1.
    pub fn white(self) -> usize {
        match self {
            Self::U8 => 255,
            Self::U16(white) => white.into(),
            Self::I16 => u16::MAX.into(),
            Self::F32 => 1,
        }
    }
}

/// Where a window can be cut, as the device has it. Twin: `Spot` in `shaders/common/feed.wgsl`.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct PackedSpot([u32; 4]);

impl PackedSpot {
    /// A centre, in an image of this size whose first sample is at `offset`. Sides are under 65,536.
    pub fn new(offset: usize, [height, width]: [usize; 2], [y, x]: [usize; 2]) -> Self {
        Self([offset, height, width, y << 16 | x].map(|field| field as u32))
    }
}

/// The sizes of a [`Feed`].
#[derive(Clone, Copy, Debug)]
pub struct FeedShape {
    /// Windows in a batch.
    pub batch: usize,
    /// A window's side.
    pub side: usize,
    /// A window's channels.
    pub channels: usize,
    /// Of the stored samples.
    pub depth: Depth,
    /// Room for images.
    pub bytes: usize,
    /// Room for one model's spots.
    pub spots: usize,
    /// The most pixels that a window is moved from its spot at random.
    pub jitter: u32,
}

/// A shuffled, labelled batch for every step. The models of a program share the images, and each has its own spots.
#[derive(Clone, Copy, Debug)]
pub struct Feed {
    /// `[batch, side, side, channels]`.
    pub windows: Tensor,
    /// For each window, a label of [`crate::reference::loss`].
    pub labels: Tensor,
    /// For each window, the index of its spot.
    pub picks: Tensor,
    /// The images' samples, end to end.
    pub pixels: Tensor,
    /// The inliers' spots, then the outliers'.
    pub spots: Tensor,
    /// The numbers of inlier spots, outlier spots, synthetic rows and outlier rows.
    pub quota: Tensor,
}

impl Feed {
    /// Records the drawing of a batch.
    pub fn record(tape: &mut Tape, shape: FeedShape) -> Self {
        let FeedShape { batch, side, channels, jitter, depth, .. } = shape;
        let pixels = tape.shared_input([shape.bytes.div_ceil(4)]);
        let pixels = tape.as_words(pixels);
        let spots = tape.words([shape.spots, 4]);
        let quota = tape.words([4]);
        let (clock, stream) = (tape.clock(), tape.stream());
        let [picks, labels] = tape.push(FeedOp::PickSpots { stream }, &[quota, clock], [[batch].into(); 2]);
        let picks = tape.as_words(picks);
        let crop = Crop { bits: 8 * depth.bytes(), white: depth.white(), jitter, stream: tape.stream() };
        let windows = tape.compute(FeedOp::Crop(crop), &[pixels, spots, picks, clock], [batch, side, side, channels]);
        Self { windows, labels, picks, pixels, spots, quota }
    }

    /// The same feed with synthetic defects drawn on its synthetic rows, and a label for each cell of each window.
    pub fn with_blemishes(self, tape: &mut Tape, cell: usize) -> (Self, Tensor) {
        let [_, side, _, channels] = self.windows.image();
        let (clock, stream) = (tape.clock(), tape.stream());
        let windows = tape.compute(FeedOp::Blemish { stream }, &[self.windows, self.labels, clock], self.windows.shape);
        let difference = tape.subtract(windows, self.windows);
        let squares = tape.square(difference);
        let changes = tape.mean_pool(squares, Window::tiling(cell));

        let of_windows = tape.sum_rows(changes);
        let visible = VISIBLE_CHANGE.powi(2) * changes.flatten().channels() as f64;
        let labels = tape.compute(FeedOp::LabelBlemishes { visible }, &[self.labels, of_windows], self.labels.shape);

        let of_cells = tape.sum_rows(changes.as_rows());
        let [faint, plain] = [FAINT_CHANGE, PLAIN_CHANGE].map(|change| change * change * channels as f64);
        let labelling = FeedOp::LabelCells(CellLabels { cells: side / cell, faint, plain });
        (Self { windows, labels, ..self }, tape.compute(labelling, &[self.labels, of_cells], of_cells.shape))
    }

    /// Sets a model's spots, and what its batches are made of.
    pub fn assign(
        &self,
        plan: &Plan,
        model: usize,
        inliers: &[PackedSpot],
        outliers: &[PackedSpot],
        rows: Rows,
    ) -> Result<()> {
        ensure!(
            !inliers.is_empty() && (rows.outliers == 0 || !outliers.is_empty()),
            Usage,
            "rows need spots to come from"
        );
        let batch = self.labels.len();
        ensure!(rows.synthetic + rows.outliers <= batch, Usage, "{rows:?} do not fit in a batch of {batch}");
        plan.write_start(self.spots, model, &[inliers, outliers].concat())?;
        plan.write_start(
            self.quota,
            model,
            &[inliers.len(), outliers.len(), rows.synthetic, rows.outliers].map(|count| count as u32),
        )
    }
}
