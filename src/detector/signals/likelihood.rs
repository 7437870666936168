//! The negative generalized-Gaussian log-likelihood of each cell's pixels.

use serde::{Deserialize, Serialize};

use super::{Brief, Map, Measure, Scale};
use crate::{
    detector::{Design, Framing, graph::Scene},
    methods::Method,
    nn::Network,
    tape::Window,
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Likelihood;

impl Measure for Likelihood {
    fn propose(brief: &Brief<'_>) -> Option<Self> {
        (brief.design.method == Method::Default && brief.design.sees_pixels()).then_some(Self)
    }

    fn scale(&self, brief: &Brief<'_>) -> Scale {
        Scale::Standardised(match brief.design.framing {
            Framing::Whole => 0.1,
            Framing::Patches => 0.5,
        })
    }

    fn record(&self, network: &mut Network, scene: &Scene<'_>) -> Map {
        let Design { model, tiling, .. } = scene.design;
        let costs = model.sample_costs(network, scene.maps.input, scene.decoded);
        let costs = tiling.middle(network, costs);
        let costs = network.mean_pool(costs, Window::tiling(tiling.cell));
        Map::OfWindows(network.sum_rows(costs.as_rows()))
    }
}
