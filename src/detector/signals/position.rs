//! How far each cell's colour is from what aligned parts usually have in that place.
//!
//! Only saved models have it. In a new one, `place` sees the same through the features of texture.

use serde::{Deserialize, Serialize};

use super::{Brief, Map, Measure, OfImage, Scale};
use crate::{
    data::Image,
    detector::{Design, graph::Scene},
    error::{Result, ensure},
    nn::{Array, Network, Weights},
    onnx::{Builder, Value},
};

/// The mean of each cell's colour, `[rows, columns, channels]`.
const MEAN: &str = "template.mean";
/// The reciprocal of its deviation.
const GAIN: &str = "template.gain";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position;

fn thumbnail(image: &Image, grid: [usize; 2]) -> Vec<f32> {
    image.converted(grid, image.channels, image.depth.white() as u16).values().collect()
}

impl Measure for Position {
    fn propose(_: &Brief<'_>) -> Option<Self> {
        None
    }

    fn scale(&self, _: &Brief<'_>) -> Scale {
        Scale::Standardised(0.5)
    }

    fn record(&self, _: &mut Network, _: &Scene<'_>) -> Map {
        Map::OfImage(None, Box::new(Self))
    }
}

impl OfImage for Position {
    fn check(&self, design: &Design, weights: &Weights) -> Result<()> {
        let [mean, gain] = [MEAN, GAIN].map(|name| weights.get(name).map(Array::shape));
        let fits = matches!(mean, Some(&[(1..), (1..), channels]) if channels == design.preprocessing.channels);
        ensure!(fits && mean == gain, Model, "its template is missing or does not fit its images");
        Ok(())
    }

    /// The root-mean-square of each cell's channels' distances from their means, in deviations.
    fn map(&self, weights: &Weights, image: &Image) -> Array {
        let (mean, gain) = (&weights[MEAN], &weights[GAIN]);
        let found = thumbnail(image, [mean.shape[0], mean.shape[1]]);
        let squares: Vec<f32> =
            (0..found.len()).map(|at| ((found[at] - mean.values[at]) * gain.values[at]).powi(2)).collect();
        let distances =
            squares.chunks(image.channels).map(|squares| (squares.iter().sum::<f32>() / squares.len() as f32).sqrt());
        Array::matrix(distances.collect(), mean.shape[1])
    }

    fn export(&self, g: &Builder, weights: &Weights, image: &Value) -> Value {
        let [mean, gain] = [MEAN, GAIN].map(|name| g.array(&weights[name]));
        let shape = weights[MEAN].shape();
        let found = g.resized(image, &g.list(&[shape[0] as i64, shape[1] as i64]), true);
        let distances = g.op("Mul", &[&g.op("Sub", &[&found, &mean]), &gain]);
        g.op("Sqrt", &[&g.op("ReduceMean", &[&g.op("Mul", &[&distances, &distances]), &g.list(&[2])])])
    }
}
