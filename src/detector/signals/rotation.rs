//! How badly a second encoder tells which way a whole image was turned.

use serde::{Deserialize, Serialize};

use super::{Brief, Map, Measure, Signal};
use crate::{
    detector::{
        Design, Framing, Parts,
        graph::{Output, Scene},
        learn::{Learning, Lesson},
    },
    error::Result,
    methods::{Budget, Spot},
    nn::{Feed, Init, Network, Rows},
    stats::quantile,
    tape::Tensor,
};

const NAME: &str = "rotation";
/// The quarter turns. One more class stands for labelled outliers.
const TURNS: usize = 4;
/// It is kept if the median unseen image's turns are told apart at half the cost of guessing.
const LEARNABLE_COST: f64 = std::f64::consts::LN_2;
/// Without validation images, one training image in this many is kept from it, to judge it by.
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

impl Measure for Rotation {
    fn propose(brief: &Brief<'_>) -> Option<Self> {
        let fits = brief.design.framing == Framing::Whole && brief.design.sees_pixels();
        (fits && brief.options.has(Parts::Rotation)).then_some(Self { exponent: 0.25 })
    }

    fn lesson<'a>(&self, design: &'a Design, budget: &Budget) -> Option<Lesson<'a>> {
        Some(lesson(design, budget))
    }

    fn learn(&self, learning: &mut Learning<'_, '_>) -> Result<bool> {
        let known = learning.known;
        let (judges, training) = match known.validation.is_empty() {
            true => known.training.split_at(known.training.len().div_ceil(JUDGES_ONE_IN).min(known.training.len() - 1)),
            false => (&known.validation[..], &known.training[..]),
        };
        if judges.is_empty() {
            return Ok(false);
        }
        // It would learn the turns of polluting images too, and then pass their kind as good.
        let training =
            if learning.brief.options.has(Parts::SettingAside) { learning.core(training)? } else { training.to_vec() };
        let others = std::mem::replace(&mut learning.learner.inliers, Spot::middles(&known.images.store, &training));
        learning.take(&lesson(learning.design(), &learning.budget()))?;
        learning.learner.inliers = others;

        let mut costs = Vec::new();
        let total_cost = Signal::from(Self { exponent: 1.0 });
        learning.each("checking rotation", Output::Signal(&total_cost), judges, |_, map| {
            costs.push(map.values[0] / TURNS as f32);
            Ok(())
        })?;
        let learnable = f64::from(quantile(&costs, 0.5)) < LEARNABLE_COST;
        learning.learner.weights.retain(|name, _| learnable || !name.starts_with(NAME));
        Ok(learnable)
    }

    fn weight(&self, _: &Brief<'_>) -> f32 {
        1.0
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
