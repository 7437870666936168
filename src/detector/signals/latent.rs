//! ‖μ‖ of each window: the paper's score.

use serde::{Deserialize, Serialize};

use super::{Brief, Map, Measure, Scale};
use crate::{
    detector::{Framing, graph::Scene},
    nn::Network,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Latent;

impl Measure for Latent {
    fn propose(brief: &Brief<'_>) -> Option<Self> {
        // On pretrained cells with no anomaly to push away, it is noise.
        (brief.labelled || brief.design.sees_pixels() || brief.design.framing == Framing::Whole).then_some(Self)
    }

    fn scale(&self, brief: &Brief<'_>) -> Scale {
        Scale::Standardised(match (brief.design.sees_pixels(), brief.design.framing) {
            (true, Framing::Whole) => 0.25,
            (true, Framing::Patches) => 0.5,
            (false, _) if brief.labelled => 0.5,
            (false, _) => 0.1,
        })
    }

    fn record(&self, network: &mut Network, scene: &Scene<'_>) -> Map {
        let squares = network.squared_norms(scene.maps.encoding.mean);
        let norms = network.power(squares, 0.5);
        scene.for_every_cell(network, norms)
    }
}
