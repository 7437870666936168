//! How badly a second encoder tells which way a whole image was turned.

use serde::{Deserialize, Serialize};

use super::{Brief, Map, Measure, Scale, Signal};
use crate::{
    detector::{
        Design, Framing, Parts,
        graph::{Output, Scene},
        learn::{Learning, Lesson},
    },
    error::Result,
    methods::{Budget, Phase},
    nn::{Feed, Init, Network, Rows},
    stats::quantile,
    tape::Tensor,
};

const NAME: &str = "rotation";
/// The quarter turns. One more class stands for labelled outliers.
const TURNS: usize = 4;
/// It is kept if the median unseen image's turns are told apart at half the cost of guessing.
const LEARNABLE_COST: f64 = std::f64::consts::LN_2;
/// Without validation images, one training image in this many is kept from it until it has been judged by them.
const JUDGES_ONE_IN: usize = 5;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rotation {
    /// The costs span many powers of ten. Raising them to this power keeps a few hard images from setting the scale.
    pub exponent: f64,
}

/// Turns each image each way, and returns the logits `[batch · TURNS, TURNS + 1]`.
fn logits(network: &mut Network, design: &Design, images: Tensor) -> Tensor {
    let turned = network.quarter_turns(images);
    let features = design.model.trunk(network, NAME, turned);
    let logits = network.dense_layer("rotation.heads", features, TURNS + 1, Init::FanIn);
    network.bias_layer("rotation.heads", logits)
}

fn lesson<'a>(design: &'a Design, budget: &Budget) -> Lesson<'a> {
    let loss = |network: &mut Network, feed: Feed, _: Tensor| {
        let logits = logits(network, design, feed.windows);
        let turns = network.turn_labels(feed.labels.len());
        let is_outlier = network.spread(feed.labels, [logits.batch()]);
        // An outlier's class is the extra one, however it is turned.
        let to_extra = network.affine(turns, -1.0, TURNS as f64);
        let shift = network.multiply(is_outlier, to_extra);
        let classes = network.add(turns, shift);
        let costs = network.cross_entropy(logits, classes);
        network.mean(costs)
    };
    let batch = budget.batch.div_ceil(TURNS);
    let rows = Rows { synthetic: 0, outliers: batch.div_ceil(8) };
    Lesson { name: NAME, label: NAME, batch, rows, loss: Box::new(loss) }
}

/// Whether the turns of images that it has not seen can be told.
fn is_learnable(learning: &Learning<'_, '_>, unseen: &[usize]) -> Result<bool> {
    let total_cost = Signal::from(Rotation { exponent: 1.0 });
    let mut costs = Vec::new();
    learning.each("checking rotation", Output::Signal(&total_cost), unseen, |_, map| {
        costs.push(map.values[0] / TURNS as f32);
        Ok(())
    })?;
    Ok(f64::from(quantile(&costs, 0.5)) < LEARNABLE_COST)
}

impl Measure for Rotation {
    fn propose(brief: &Brief<'_>) -> Option<Self> {
        let fits = brief.design.framing == Framing::Whole && brief.design.sees_pixels();
        (fits && brief.options.has(Parts::Rotation)).then_some(Self { exponent: 0.25 })
    }

    fn lesson<'a>(&self, design: &'a Design, budget: &Budget) -> Option<Lesson<'a>> {
        Some(lesson(design, budget))
    }

    fn learn(&self, learning: &mut Learning<'_, '_>) -> Result<bool> {
        let (known, budget) = (learning.known, learning.budget());
        // It would learn the turns of polluting images too, and then pass their kind as good.
        let trusted = match learning.brief.options.has(Parts::SettingAside) {
            true => learning.core(&known.training)?,
            false => known.training.clone(),
        };
        let lesson = lesson(learning.design(), &budget);
        let phase = lesson.phase(learning.design(), &budget);
        let learnable = if known.validation.is_empty() {
            let judges = &known.training[..known.training.len().div_ceil(JUDGES_ONE_IN)];
            let others = Vec::from_iter(trusted.iter().copied().filter(|image| !judges.contains(image)));
            if others.is_empty() {
                return Ok(false);
            }
            let trial = Phase { label: "rotation, on trial", steps: 2 * phase.steps / 3, ..phase };
            learning.train_on(&others, &trial)?;
            let learnable = is_learnable(learning, judges)?;
            if learnable {
                learning.train_on(&trusted, &Phase { steps: phase.steps - trial.steps, ..phase })?;
            }
            learnable
        } else {
            learning.train_on(&trusted, &phase)?;
            is_learnable(learning, &known.validation)?
        };
        learning.learner.weights.retain(|name, _| learnable || !name.starts_with(NAME));
        Ok(learnable)
    }

    fn scale(&self, _: &Brief<'_>) -> Scale {
        Scale::Standardised(1.0)
    }

    fn record(&self, network: &mut Network, scene: &Scene<'_>) -> Map {
        let batch = scene.windows.batch();
        let logits = logits(network, scene.design, scene.windows);
        let turns = network.turn_labels(batch);
        let costs = network.cross_entropy(logits, turns);
        let total = network.sum_rows(costs.reshape([batch, TURNS]));
        let evened = network.power(total, self.exponent);
        scene.for_every_cell(network, evened)
    }
}
