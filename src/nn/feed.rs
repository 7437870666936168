//! Batches that the device draws for itself, from images that it holds.

use crate::{
    gpu::Plan,
    kernels::shader,
    reference::{
        feed::{self, SYNTHETIC},
        loss::{IGNORED, INLIER, OUTLIER},
        pool::Window,
    },
    tape::{Tape, Tensor},
};

/// The least root-mean-square change that makes a blemished window an outlier.
const VISIBLE_CHANGE: f64 = 0.008;

/// A cell that changed less than the first is normal, and one that changed more than the second is a defect.
const CELL_CHANGES: [f64; 2] = [0.004, 0.025];

/// How a sample is stored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// 255 stands for 1.
    U8,
    /// The given level stands for 1. A camera with 12 bits never passes 4,095.
    U16(u16),
    /// As it is.
    F32,
}

impl Depth {
    /// The size of a sample.
    pub fn bytes(self) -> usize {
        match self {
            Self::U8 => 1,
            Self::U16(_) => 2,
            Self::F32 => 4,
        }
    }

    /// The stored value that stands for 1.
    pub fn white(self) -> usize {
        match self {
            Self::U8 => 255,
            Self::U16(white) => white.into(),
            Self::F32 => 1,
        }
    }
}

/// Where a window can be cut.
#[derive(Clone, Copy, Debug, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub struct Site([u32; 4]);

impl Site {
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
    /// Room for one model's sites.
    pub sites: usize,
    /// The most pixels that a window is moved from its site at random.
    pub jitter: u32,
}

/// A shuffled, labelled batch for every step. The models of a program share the images, and each has its own sites.
#[derive(Clone, Copy, Debug)]
pub struct Feed {
    /// `[batch, side, side, channels]`.
    pub windows: Tensor,
    /// For each window, a label of [`crate::reference::loss`].
    pub labels: Tensor,
    /// For each window, the index of its site.
    pub picks: Tensor,
    /// The images' samples, end to end.
    pub pixels: Tensor,
    /// The inliers' sites, then the outliers'.
    pub sites: Tensor,
    /// Inlier sites, outlier sites, synthetic rows and outlier rows.
    pub quota: Tensor,
}

impl Feed {
    /// Records the drawing of a batch.
    pub fn record(tape: &mut Tape, shape: FeedShape) -> Self {
        let FeedShape { batch, side, channels, jitter, .. } = shape;
        let pixels = tape.words([shape.bytes.div_ceil(4)]);
        let (pixels, sites, quota) = (tape.share(pixels), tape.words([shape.sites, 4]), tape.words([4]));
        let (clock, stream) = (tape.clock(), tape.stream());
        let shader = shader!("feed", "pick_sites", batch, stream).over(batch);
        let [picks, labels] = tape.record(shader, [quota, clock], [[batch].into(); 2], move |[quota, clock]| {
            feed::pick_sites(quota, clock, batch as u32, stream)
        });
        let (picks, stream, output) = (tape.as_words(picks), tape.stream(), [batch, side, side, channels]);
        let sample @ [bits, white] = [8 * shape.depth.bytes(), shape.depth.white()];
        let shader = shader!("feed", "crop", side, channels, bits, white, jitter, stream);
        let windows = tape.apply(shader, [pixels, sites, picks, clock], output, move |inputs| {
            feed::crop(inputs, output, sample, jitter, stream)
        });
        Self { windows, labels, picks, pixels, sites, quota }
    }

    /// The same feed with synthetic defects drawn on its synthetic rows, and a label for each cell of each window.
    pub fn with_blemishes(self, tape: &mut Tape, cell: usize) -> (Self, Tensor) {
        let (shape @ [_, side, _, channels], clock, stream) = (self.windows.image(), tape.clock(), tape.stream());
        let shader = shader!("feed", "blemish", side, channels, stream);
        let windows = tape.apply(shader, [self.windows, self.labels, clock], shape, move |inputs| {
            feed::blemish(inputs, shape, stream)
        });
        let difference = tape.subtract(windows, self.windows);
        let squares = tape.square(difference);
        let changes = tape.mean_pool(squares, Window::tiling(cell));
        let (change, visible) = (tape.sum_rows(changes), VISIBLE_CHANGE.powi(2) * changes.flatten().channels() as f64);
        let labels = tape.pointwise(
            shader!("feed", "label_blemishes", visible),
            [self.labels, change],
            move |[label, change]| match label {
                SYNTHETIC if change > visible => OUTLIER,
                SYNTHETIC => IGNORED,
                other => other,
            },
        );
        let (cells, [faint, plain]) = (side / cell, CELL_CHANGES.map(|change| change * change * channels as f64));
        let (shader, change) = (shader!("feed", "label_cells", cells, faint, plain), tape.sum_rows(changes.as_rows()));
        let cell_labels = tape.apply(shader, [self.labels, change], change.shape, move |[labels, change]| {
            let middle = |at: usize| at + 1 == cells / 2 || at == cells / 2;
            let label = |([row, y, x], &change): ([usize; 3], &f64)| match labels[row] {
                SYNTHETIC if change > plain => OUTLIER,
                SYNTHETIC if change < faint => INLIER,
                OUTLIER if middle(y) && middle(x) => OUTLIER,
                INLIER => INLIER,
                _ => IGNORED,
            };
            crate::reference::indices([labels.len(), cells, cells]).zip(change).map(label).collect()
        });
        (Self { windows, labels, ..self }, cell_labels)
    }

    /// Sets a model's sites, and how many rows of each batch are synthetic and how many are its outliers.
    pub fn assign(
        &self,
        plan: &Plan,
        model: usize,
        [inliers, outliers]: [&[Site]; 2],
        [synthetic_rows, outlier_rows]: [usize; 2],
    ) {
        assert!(!inliers.is_empty() && (outlier_rows == 0 || !outliers.is_empty()), "rows need sites to come from");
        assert!(
            synthetic_rows + outlier_rows <= self.labels.len(),
            "the rows do not fit in a batch of {}",
            self.labels.len()
        );
        plan.write(self.sites, model, &[inliers, outliers].concat());
        plan.write(
            self.quota,
            model,
            &[inliers.len(), outliers.len(), synthetic_rows, outlier_rows].map(|count| count as u32),
        );
    }
}
