//! What the detector's own networks are trained to do, beside ss-gVAE's loss.

use super::graph::{self, TURNS};
use crate::{
    methods::Model,
    nn::{Feed, Network},
    tape::Tensor,
};

/// The cross-entropy of a cell, against a loss that is counted in nats for a whole patch.
const DEFECT_WEIGHT: f64 = 1000.0;

/// The encoder that finds defects in whole images has this much smaller a batch than their ss-gVAE.
pub(super) const BLEMISH_BATCH_DIVISOR: usize = 4;

/// ss-gVAE on patches with synthetic defects as outliers, and a head that finds their cells.
pub(super) fn patches(network: &mut Network, model: &Model, cell: usize, feed: Feed, weights: Tensor) -> Tensor {
    let (feed, cell_labels) = feed.with_blemishes(network, cell);
    let loss = model.loss(network, feed.windows, feed.labels, weights);
    let logits = graph::defect_logits(network, loss.encoding.features);
    let costs = network.cross_entropy(logits, cell_labels);
    let cost = network.mean(costs);
    let weighted = network.affine(cost, DEFECT_WEIGHT, 0.0);
    network.add(loss.total, weighted)
}

/// Finding the cells of synthetic defects in whole images.
pub(super) fn blemishes(network: &mut Network, model: &Model, cell: usize, feed: Feed) -> Tensor {
    let (feed, cell_labels) = feed.with_blemishes(network, cell);
    let logits = graph::own_defect_logits(network, model, feed.windows);
    let costs = network.cross_entropy(logits, cell_labels);
    network.mean(costs)
}

/// Telling which way an image was turned.
pub(super) fn rotation(network: &mut Network, model: &Model, feed: Feed) -> Tensor {
    let logits = graph::rotation_logits(network, model, feed.windows);
    let (turns, outliers) = (network.turn_labels(feed.labels.len()), network.spread(feed.labels, [logits.batch()]));
    // An outlier's class is the extra one, however it is turned.
    let to_extra = network.affine(turns, -1.0, TURNS as f64);
    let shift = network.multiply(outliers, to_extra);
    let classes = network.add(turns, shift);
    let costs = network.cross_entropy(logits, classes);
    network.mean(costs)
}
