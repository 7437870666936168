//! The distance from a whole image's features to the nearest normal image's.

use serde::{Deserialize, Serialize};

use super::{Brief, Map, Measure, Scale};
use crate::{
    detector::{Framing, Parts, bank::Recipe, graph::Scene},
    methods::Method,
    nn::Network,
};

const BANK: &str = "bank.images";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Layout;

impl Measure for Layout {
    fn propose(brief: &Brief<'_>) -> Option<Self> {
        (brief.design.method == Method::Default && brief.design.framing == Framing::Whole).then_some(Self)
    }

    fn bank(&self, brief: &Brief<'_>) -> Option<Recipe> {
        Some(Recipe { discounted: brief.options.has(Parts::Discount), ..Recipe::summaries(BANK, brief.design) })
    }

    fn scale(&self, _: &Brief<'_>) -> Scale {
        Scale::Standardised(1.0)
    }

    fn record(&self, network: &mut Network, scene: &Scene<'_>) -> Map {
        let distances = scene.nearest(network, BANK, scene.maps.summary);
        scene.for_every_cell(network, distances)
    }
}
