//! The distance from the mean of all an image's cells to the nearest good image's.
//!
//! A change that is spread thinly over a part makes no one cell odd.

use serde::{Deserialize, Serialize};

use super::{Brief, Map, Measure, Scale, blocks::Blocks};
use crate::{
    detector::{Framing, bank::Recipe, graph::Scene},
    nn::Network,
};

const WHOLE: Blocks = Blocks { bank: "bank.averages", grid: [1, 1] };
const MOST_IMAGES: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Average;

impl Measure for Average {
    fn propose(brief: &Brief<'_>) -> Option<Self> {
        (brief.design.framing == Framing::Patches && brief.design.attends()).then_some(Self)
    }

    fn bank(&self, _: &Brief<'_>) -> Option<Recipe> {
        Some(WHOLE.recipe(MOST_IMAGES))
    }

    fn scale(&self, _: &Brief<'_>) -> Scale {
        Scale::Standardised(0.3)
    }

    fn record(&self, _: &mut Network, scene: &Scene<'_>) -> Map {
        Map::OfImage(Some(scene.maps.cells), Box::new(WHOLE))
    }
}
