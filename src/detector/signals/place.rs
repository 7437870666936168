//! The distance from each block of an aligned part's features to the nearest that a good image has in the same place.
//!
//! The nearest cell may come from anywhere, so a component that is missing or has moved is like something that it has seen.

use serde::{Deserialize, Serialize};

use super::{Brief, Map, Measure, OfImage, Scale};
use crate::{
    data::{Image, Resize},
    detector::{
        Design,
        bank::Recipe,
        graph::{Output, Scene},
    },
    error::{Result, ensure},
    nn::{Array, Network, Weights},
    onnx::{Builder, FLOAT, Value},
    stats::nearest::ABSENT,
};

const BANK: &str = "bank.places";
const WEIGHT: &str = "bank.places.weight";
const BIAS: &str = "bank.places.bias";
/// An image is cut into about this many blocks, of at least 2 x 2 cells.
const BLOCKS: f64 = 100.0;
const MOST_IMAGES: usize = 240;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Place {
    /// Rows and columns of blocks.
    grid: [usize; 2],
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
        Some(Recipe { pooled: Some(self.grid), ..Recipe::even(BANK, Output::Cells, MOST_IMAGES) })
    }

    fn scale(&self, _: &Brief<'_>) -> Scale {
        Scale::Standardised(1.0)
    }

    fn record(&self, _: &mut Network, scene: &Scene<'_>) -> Map {
        Map::OfImage(Some(scene.maps.cells), Box::new(self.clone()))
    }
}

/// The bank's columns that hold an entry that may be found.
fn present(weights: &Weights) -> Vec<usize> {
    (0..weights[BIAS].values.len()).filter(|&column| weights[BIAS].values[column] < ABSENT).collect()
}

impl OfImage for Place {
    fn check(&self, design: &Design, weights: &Weights) -> Result<()> {
        let width = self.grid.iter().fold(design.dimensions, |width, &side| width.saturating_mul(side));
        let shapes = [WEIGHT, BIAS].map(|name| weights.get(name).map(Array::shape));
        let fits = matches!(shapes, [Some(&[rows, columns]), Some(&[biases])] if rows == width && rows > 0 && columns == biases);
        ensure!(fits && !present(weights).is_empty(), Model, "its bank of places is missing or does not fit its cells");
        Ok(())
    }

    fn map(&self, weights: &Weights, cells: &Image) -> Array {
        let (bank, present) = (&weights[WEIGHT], present(weights));
        let blocks = cells.to_array().pooled(self.grid);
        let nearest = |(block, rows): (&[f32], &[f32])| {
            let mut squares = vec![0.0_f32; bank.width()];
            for (value, row) in block.iter().zip(rows.chunks(bank.width())) {
                // A bank holds its entries times −2.
                squares.iter_mut().zip(row).for_each(|(square, entry)| *square += (value + 0.5 * entry).powi(2));
            }
            present.iter().map(|&column| squares[column]).reduce(f32::min).unwrap_or(0.0).sqrt()
        };
        let pairs = blocks.values.chunks(cells.channels).zip(bank.values.chunks(cells.channels * bank.width()));
        Array::matrix(pairs.map(nearest).collect(), self.grid[1])
    }

    fn export(&self, g: &Builder, weights: &Weights, cells: &Value) -> Value {
        let (bank, present, [rows, columns]) = (&weights[WEIGHT], present(weights), self.grid);
        let entries = Vec::from_iter(bank.rows().flat_map(|row| present.iter().map(|&column| -0.5 * row[column])));
        let entries = g.constant(FLOAT, &[rows * columns, bank.shape[0] / (rows * columns), present.len()], &entries);
        let blocks = g.resized(cells, &g.list(&[rows as i64, columns as i64]), true);
        let apart = g.op("Sub", &[&g.reshape(&blocks, &[(rows * columns) as i64, -1, 1]), &entries]);
        let squares = g.op("ReduceSum", &[&g.op("Mul", &[&apart, &apart]), &g.list(&[1])]);
        g.reshape(&g.op("Sqrt", &[&g.op("ReduceMin", &[&squares, &g.list(&[2])])]), &[rows as i64, columns as i64, 1])
    }
}
