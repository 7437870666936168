//! Whether there is anything to see: how far an image's contrast or sharpness is under that of every good one.
//!
//! The other signals look for what is new, and a blank, blurred or empty frame has nothing new in it.

use serde::{Deserialize, Serialize};

use super::{Brief, Map, Measure, OfImage, Scale};
use crate::{
    data::Image,
    detector::{Design, graph::Scene, learn::Learning},
    error::{Result, ensure},
    methods::Method,
    nn::{Array, Network, Weights},
    onnx::{Builder, Value},
    stats::{mean_and_deviation, ordinary, quantile},
};

/// The least logarithms of contrast and of sharpness that pass.
const FLOORS: &str = "presence.floors";
const MOST_IMAGES: usize = 1000;
/// The floors are this factor under the good images, which leaves room for another resolution or encoding.
const LEEWAY: f32 = 1.6;
/// A hundredth under a floor weighs as much as ten deviations of another signal.
const GAIN: f32 = 1000.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Presence {
    /// Added to each variance, so that noise of about a level counts as nothing.
    noise: f64,
}

impl Presence {
    /// The logarithms of the deviation of an image's brightness, and of the root-mean-square step between neighbours.
    fn measures(&self, image: &Image) -> [f32; 2] {
        let values = Vec::from_iter(image.values());
        let grey = Vec::from_iter(
            values.chunks(image.channels).map(|pixel| f64::from(pixel.iter().sum::<f32>()) / pixel.len() as f64),
        );
        let mean = grey.iter().sum::<f64>() / grey.len() as f64;
        let variance = grey.iter().map(|value| (value - mean).powi(2)).sum::<f64>();
        let across = grey.chunks(image.width).flat_map(|row| row.windows(2)).map(|pair| (pair[1] - pair[0]).powi(2));
        let down = grey.iter().zip(&grey[image.width..]).map(|(above, below)| (below - above).powi(2));
        [variance, across.chain(down).sum()].map(|sum| 0.5 * (sum / grey.len() as f64 + self.noise).ln() as f32)
    }
}

impl Measure for Presence {
    fn propose(brief: &Brief<'_>) -> Option<Self> {
        (brief.design.method == Method::Default).then_some(Self { noise: 1e-5 })
    }

    fn learn(&self, learning: &mut Learning<'_, '_>) -> Result<bool> {
        let known = learning.known;
        let images = known.training.iter().chain(&known.validation).take(MOST_IMAGES);
        let measures =
            images.map(|&image| Ok(self.measures(&known.images.pixels.get(image)?))).collect::<Result<Vec<_>>>()?;
        let floor = |measure: usize| {
            // A blank frame among the good ones must not make blank frames good.
            let lacks = ordinary(&Vec::from_iter(measures.iter().map(|each| -each[measure])), LEEWAY.ln());
            let (mean, deviation) = mean_and_deviation(lacks.iter().copied().map(f64::from));
            -quantile(&lacks, 1.0).max((mean + 2.0 * deviation) as f32) - LEEWAY.ln()
        };
        learning.learner.weights.insert(FLOORS.to_owned(), Array::vector(vec![floor(0), floor(1)]));
        Ok(true)
    }

    fn scale(&self, _: &Brief<'_>) -> Scale {
        Scale::Fixed(GAIN)
    }

    fn record(&self, _: &mut Network, _: &Scene<'_>) -> Map {
        Map::OfImage(None, Box::new(self.clone()))
    }
}

impl OfImage for Presence {
    fn check(&self, _: &Design, weights: &Weights) -> Result<()> {
        ensure!(
            weights.get(FLOORS).is_some_and(|floors| floors.shape == [2]) && self.noise > 0.0,
            Model,
            "it has no floors of contrast and sharpness"
        );
        Ok(())
    }

    fn map(&self, weights: &Weights, image: &Image) -> Array {
        let shortfalls =
            weights[FLOORS].values.iter().zip(self.measures(image)).map(|(floor, measure)| floor - measure);
        Array::matrix(vec![shortfalls.fold(0.0, f32::max)], 1)
    }

    fn export(&self, g: &Builder, weights: &Weights, image: &Value) -> Value {
        let grey = g.op("ReduceMean", &[image, &g.list(&[2])]);
        let sum_of_squares = |x: &Value| g.op("ReduceSum", &[&g.op("Mul", &[x, x]), &g.list(&[0, 1])]);
        let all_but_last = std::ops::Range { start: 0, end: -1 };
        let steps = |axis: i64| {
            sum_of_squares(
                &g.op("Sub", &[&g.slice(&grey, axis, 1..i32::MAX.into()), &g.slice(&grey, axis, all_but_last.clone())]),
            )
        };
        let variance = sum_of_squares(&g.op("Sub", &[&grey, &g.op("ReduceMean", &[&grey, &g.list(&[0, 1])])]));
        let pixels = sum_of_squares(&g.by("Add", &g.by("Mul", &grey, 0.0), 1.0));
        let shortfall = |sum: &Value, floor: f32| {
            let measure = g.by("Mul", &g.op("Log", &[&g.by("Add", &g.op("Div", &[sum, &pixels]), self.noise)]), 0.5);
            g.op("Sub", &[&g.scalar(floor.into()), &measure])
        };
        let floors = &weights[FLOORS].values;
        let sharpness = g.op("Add", &[&steps(0), &steps(1)]);
        g.op("Relu", &[&g.op("Max", &[&shortfall(&variance, floors[0]), &shortfall(&sharpness, floors[1])])])
    }
}
