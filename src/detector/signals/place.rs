//! The distance from each block of an aligned part's features to the nearest that a good image has in the same place.
//!
//! The nearest cell may come from anywhere, so a component that is missing or has moved is like something that it has seen.

use serde::{Deserialize, Serialize};

use super::{Brief, Map, Measure, Scale, blocks::Blocks};
use crate::{
    data::Resize,
    detector::{bank::Recipe, graph::Scene},
    nn::Network,
};

/// An image is cut into about this many blocks, of at least 2 x 2 cells.
const BLOCKS: f64 = 100.0;
const MOST_IMAGES: usize = 240;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// Rows and columns of blocks.
    grid: [usize; 2],
}

impl Place {
    fn blocks(&self) -> Blocks {
        Blocks { bank: "bank.places", grid: self.grid }
    }
}

impl Measure for Place {
    fn propose(brief: &Brief<'_>) -> Option<Self> {
        let preprocessing = brief.design.preprocessing;
        let (Some(view), Resize::Scaled { grain, .. }) = (preprocessing.view, preprocessing.resize) else {
            return None;
        };
        let cells = preprocessing.resize.working_size(view.size).map(|side| (side / grain) as f64);
        let side = (cells[0] * cells[1] / BLOCKS).sqrt().max(2.0);
        Some(Self { grid: cells.map(|cells| (cells / side).ceil() as usize) })
    }

    fn bank(&self, _: &Brief<'_>) -> Option<Recipe> {
        Some(self.blocks().recipe(MOST_IMAGES))
    }

    fn scale(&self, brief: &Brief<'_>) -> Scale {
        // A transformer's cells know their places already.
        Scale::Standardised(if brief.design.attends() { 0.4 } else { 1.0 })
    }

    fn record(&self, _: &mut Network, scene: &Scene<'_>) -> Map {
        Map::OfImage(Some(scene.maps.cells), Box::new(self.blocks()))
    }
}
