//! The distance from each cell's features to the nearest normal cell's.

use serde::{Deserialize, Serialize};

use super::{Brief, Map, Measure, Scale};
use crate::{
    detector::{
        Framing, Parts,
        bank::{Recipe, Sampling},
        graph::{Output, Scene},
    },
    methods::Method,
    nn::Network,
};

const BANK: &str = "bank.cells";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Features;

impl Measure for Features {
    fn propose(brief: &Brief<'_>) -> Option<Self> {
        (brief.design.method == Method::Default).then_some(Self)
    }

    fn bank(&self, brief: &Brief<'_>) -> Option<Recipe> {
        let (most, sampling) = match brief.design.framing {
            Framing::Patches => (16_384, Sampling::Coreset),
            // Whole images may be polluted, and a coreset would seek the pollution out.
            Framing::Whole => (4096, Sampling::Even),
        };
        let discounted = brief.design.framing == Framing::Whole && brief.options.has(Parts::Discount);
        Some(Recipe { name: BANK, output: Output::Cells, pooled: None, most, sampling, discounted })
    }

    fn scale(&self, brief: &Brief<'_>) -> Scale {
        Scale::Standardised(match brief.design.framing {
            Framing::Patches => 1.0,
            Framing::Whole if brief.design.sees_pixels() => 0.25,
            Framing::Whole => 0.1,
        })
    }

    fn record(&self, network: &mut Network, scene: &Scene<'_>) -> Map {
        Map::OfWindows(scene.nearest(network, BANK, scene.maps.cells))
    }
}
