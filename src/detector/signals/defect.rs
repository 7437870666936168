//! The logit of a head that was taught to find the cells of synthetic and labelled defects.
//!
//! In patches the head is on the ss-gVAE's encoder, and they learn together. A whole image's ss-gVAE is not taught
//! defects, so there the head has an encoder of its own.

use serde::{Deserialize, Serialize};

use super::{Brief, Map, Measure, Scale};
use crate::{
    detector::{Design, Framing, graph::Scene, learn::Lesson},
    methods::{Budget, Encoding, Method},
    nn::{Feed, Filter, Init, Network, Rows},
    tape::Tensor,
};

/// The cross-entropy of a cell, against a loss that is counted in nats for a whole patch.
const JOINT_WEIGHT: f64 = 1000.0;
/// An encoder of its own has this much smaller a batch than the ss-gVAE.
const BATCH_DIVISOR: usize = 4;
const OWN_ENCODER: &str = "defect.encoder";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Defect;

/// For each cell of an encoder's last block, the logits of normal and of defect.
fn logits(network: &mut Network, design: &Design, features: Tensor) -> Tensor {
    let hidden = network.conv_layer("defect.0", features, Filter::square(3), features.channels() / 2, Init::FanIn);
    let hidden = network.norm_layer("defect.0", hidden, true);
    let hidden = network.leaky_relu(hidden, design.model.leak);
    let logits = network.conv_layer("defect.1", hidden, Filter::square(1), 2, Init::FanIn);
    network.bias_layer("defect.1", logits)
}

fn loss(network: &mut Network, design: &Design, features: Tensor, cell_labels: Tensor) -> Tensor {
    let logits = logits(network, design, features);
    let costs = network.cross_entropy(logits, cell_labels);
    network.mean(costs)
}

impl Measure for Defect {
    fn propose(brief: &Brief<'_>) -> Option<Self> {
        (brief.design.method == Method::Default && brief.design.sees_pixels()).then_some(Self)
    }

    fn joint_loss(
        &self,
        network: &mut Network,
        design: &Design,
        encoding: Encoding,
        cell_labels: Tensor,
    ) -> Option<Tensor> {
        let loss = loss(network, design, encoding.features, cell_labels);
        Some(network.affine(loss, JOINT_WEIGHT, 0.0))
    }

    fn lesson<'a>(&self, design: &'a Design, budget: &Budget) -> Option<Lesson<'a>> {
        let batch = budget.batch.div_ceil(BATCH_DIVISOR);
        let loss = |network: &mut Network, feed: Feed, _: Tensor| {
            let (feed, cell_labels) = feed.with_blemishes(network, design.tiling.cell);
            let features = design.model.trunk(network, OWN_ENCODER, feed.windows);
            loss(network, design, features, cell_labels)
        };
        let rows = Rows { synthetic: batch / 2, outliers: 0 };
        let lesson = Lesson { name: "defects", label: "synthetic defects", batch, rows, loss: Box::new(loss) };
        (design.framing == Framing::Whole).then_some(lesson)
    }

    fn scale(&self, brief: &Brief<'_>) -> Scale {
        match brief.design.framing {
            // A small defect moves only a cell or two of this signal, and those have to outweigh those of the whole image.
            Framing::Whole => Scale::OneSided(6.0),
            Framing::Patches => Scale::Standardised(0.5),
        }
    }

    fn record(&self, network: &mut Network, scene: &Scene<'_>) -> Map {
        let design = scene.design;
        let features = match design.framing {
            Framing::Whole => design.model.trunk(network, OWN_ENCODER, scene.windows),
            Framing::Patches => scene.maps.encoding.features,
        };
        let logits = logits(network, design, features);
        let logits = design.tiling.middle(network, logits);
        let [normal, defect] = [0, 1].map(|class| network.columns(logits, class..class + 1));
        Map::OfWindows(network.subtract(defect, normal))
    }
}
