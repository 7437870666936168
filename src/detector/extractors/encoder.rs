//! From scratch: the features are those of the ss-gVAE's own encoder.

use serde::{Deserialize, Serialize};

use super::{Extract, FeatureMaps, Outline, Share, whiten};
use crate::{
    data::Tiling,
    detector::{
        Design, Framing, Options,
        learn::{Learning, Lesson, spots},
        signals::Signal,
    },
    error::{Result, ensure},
    methods::{Architecture, Budget, Method, Model, Phase, Spot},
    nn::{Feed, Network, Rows, rng},
    tape::{Tensor, Window},
};

/// The encoder halves its input three times.
const CELL: usize = 8;
const PATCHES: Tiling = Tiling { window: 32, stride: 16, cell: CELL };
/// Added to each variance in whitening, as a share of their mean.
const RIDGE: f32 = 0.01;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Encoder {
    /// The side of the square of cells whose features are averaged, so that a cell is less particular about where an edge falls.
    smoothing: usize,
}

impl Encoder {
    pub fn new(framing: Framing) -> Self {
        Self { smoothing: if framing == Framing::Whole { 1 } else { 3 } }
    }
}

/// ss-gVAE on patches with synthetic defects as its outliers, and whatever the signals add to its loss.
fn synthetic_defects<'a>(design: &'a Design, signals: &'a [Signal], budget: &Budget) -> Lesson<'a> {
    let loss = move |network: &mut Network, feed: Feed, weights: Tensor| {
        let (feed, cell_labels) = feed.with_blemishes(network, design.tiling.cell);
        let objective = design.model.loss(network, feed.windows, feed.labels, weights);
        signals.iter().fold(objective.total, |total, signal| {
            let part = signal.joint_loss(network, design, objective.encoding, cell_labels);
            part.map_or(total, |part| network.add(total, part))
        })
    };
    let rows = Rows { synthetic: budget.batch.div_ceil(2), outliers: 0 };
    Lesson { name: "patches", label: "synthetic defects", batch: budget.batch, rows, loss: Box::new(loss) }
}

fn fit_projection(learning: &mut Learning<'_, '_>) -> Result<()> {
    learning.fit_projection(RIDGE, &[Share::all(4 * learning.design().model.architecture.width)])
}

fn learn_whole_images(learning: &mut Learning<'_, '_>) -> Result<()> {
    let known = learning.known;
    let middles = |images: &Vec<usize>| Spot::middles(&known.images.store, images);
    learning.learner.inliers = middles(&known.training);
    learning.learner.outliers = middles(&known.abnormal_training);
    learning.three_stages(
        &known.images.store,
        &learning.budget(),
        [&known.validation, &known.abnormal_validation].map(middles),
    )
}

fn learn_patches(learning: &mut Learning<'_, '_>) -> Result<()> {
    let (known, design, budget) = (learning.known, learning.design(), learning.budget());
    let store = &known.images.store;
    learning.learner.inliers = spots::in_normal(store, &known.training, &mut rng(learning.learner.seed, "spots"))?;
    if design.method == Method::SsGvae {
        ensure!(known.unmasked().is_empty(), Data, "ss-gvae on patches needs a mask for each abnormal image");
        learning.learner.outliers = learning.defects()?;
        return learning.three_stages(store, &budget, Default::default());
    }
    let lesson = synthetic_defects(design, learning.signals, &budget);
    let phase = lesson.phase(design, &budget);
    if known.abnormal_training.is_empty() {
        return learning.train(&phase);
    }
    learning.train(&Phase { steps: budget.steps.div_ceil(2), ..phase })?;
    if !known.unmasked().is_empty() {
        fit_projection(learning)?;
    }
    learning.learner.outliers = learning.defects()?;
    let outliers = phase.rows.synthetic / 4;
    let rows = Rows { synthetic: phase.rows.synthetic - outliers, outliers };
    learning.train(&Phase { label: "labelled defects", steps: budget.steps / 2, rows, ..phase })
}

impl Extract for Encoder {
    fn outline(&self, options: &Options, framing: Framing, side: usize, channels: usize) -> Outline {
        let whole = framing == Framing::Whole;
        let tiling = if whole { Tiling { window: side, stride: side, cell: CELL } } else { PATCHES };
        let tiny = whole && side * side * channels <= 1024;
        let width = options.width.unwrap_or(if tiny { 8 } else { 16 });
        let latent = options.latent.unwrap_or(if tiny || !whole { 32 } else { 64 });
        let mut model = Model::ss_gvae(Architecture { side: tiling.window, channels, width, latent });
        if !whole && options.method == Method::Default {
            // Outliers are not decoded, so that the decoder's time goes into the normal patches.
            model.decodes_half = options.draws == 1;
            model.image_weight = 0.1 / channels as f64;
        }
        Outline { tiling, model, dimensions: Share::all(4 * width).dimensions }
    }

    fn lesson<'a>(&self, design: &'a Design, signals: &'a [Signal], budget: &Budget) -> Lesson<'a> {
        match (design.framing, design.method) {
            (Framing::Patches, Method::Default) => synthetic_defects(design, signals, budget),
            _ => Lesson::ss_gvae(design, budget),
        }
    }

    fn learn(&self, learning: &mut Learning<'_, '_>) -> Result<()> {
        match learning.design().framing {
            Framing::Whole => learn_whole_images(learning)?,
            Framing::Patches => learn_patches(learning)?,
        }
        // The paper's score reads no cells.
        if learning.design().method == Method::SsGvae { Ok(()) } else { fit_projection(learning) }
    }

    fn check(&self, design: &Design) -> Result<()> {
        let Architecture { side, channels, .. } = design.model.architecture;
        let fits =
            side == design.tiling.window && channels == design.preprocessing.channels && design.tiling.cell == CELL;
        ensure!(fits && side.is_multiple_of(2 * CELL), Model, "its networks do not fit its preprocessing");
        ensure!(self.smoothing % 2 == 1 && self.smoothing <= side, Model, "its smoothing is out of range");
        Ok(())
    }

    fn record(&self, network: &mut Network, design: &Design, windows: Tensor) -> FeatureMaps {
        let encoding = design.model.encode(network, windows);
        let smooth = match self.smoothing {
            1 => encoding.features,
            side => network.mean_pool(encoding.features, Window::same(side)),
        };
        let features = design.tiling.middle(network, smooth);
        let cells = whiten(network, design, features);
        FeatureMaps { input: windows, encoding, features, cells, summary: encoding.features.flatten() }
    }
}
