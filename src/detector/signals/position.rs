//! How far each cell's colour is from what aligned parts usually have in that place.
//!
//! A patch cannot know where it is, so a smooth area of an ordinary colour in the wrong place passes every other signal.

use serde::{Deserialize, Serialize};

use super::{Brief, Map, Measure, OfImage, Scale};
use crate::{
    data::Image,
    detector::{Design, Framing, graph::Scene, learn::Learning},
    error::{Result, ensure},
    methods::Method,
    nn::{Array, Network, Weights},
    onnx::{Builder, Value},
    stats::mean_and_deviation,
};

/// The mean of each cell's colour, `[rows, columns, channels]`.
const MEAN: &str = "template.mean";
/// The reciprocal of its deviation.
const GAIN: &str = "template.gain";
const MOST_IMAGES: usize = 200;
/// Parts count as aligned if a place's own variance is under this share of the variance over all places.
const ALIGNED: f64 = 0.1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Position;

fn thumbnail(image: &Image, grid: [usize; 2]) -> Vec<f32> {
    image.converted(grid, image.channels, image.depth.white() as u16).values().collect()
}

impl Measure for Position {
    fn propose(brief: &Brief<'_>) -> Option<Self> {
        let design = brief.design;
        (design.method == Method::Default && design.framing == Framing::Patches && design.sees_pixels()).then_some(Self)
    }

    /// It is kept if the training images are aligned.
    fn learn(&self, learning: &mut Learning<'_, '_>) -> Result<bool> {
        let (store, images) = (&learning.known.images.store, &learning.known.training);
        let images = &images[..images.len().min(MOST_IMAGES)];
        if images.iter().any(|&image| store.size(image) != store.size(images[0])) {
            return Ok(false);
        }
        let grid = store.size(images[0]).map(|side| side / learning.design().tiling.cell);
        let thumbnails =
            images.iter().map(|&image| Ok(thumbnail(&store.get(image)?, grid))).collect::<Result<Vec<_>>>()?;
        let of_place = |at: usize| mean_and_deviation(thumbnails.iter().map(|each| f64::from(each[at])));
        let (means, deviations): (Vec<f64>, Vec<f64>) = (0..thumbnails[0].len()).map(of_place).unzip();

        let within = mean_and_deviation(deviations.iter().map(|deviation| deviation * deviation)).0;
        let of_channel =
            |channel: usize| mean_and_deviation(means.iter().copied().skip(channel).step_by(store.channels)).1.powi(2);
        let between = mean_and_deviation((0..store.channels).map(of_channel)).0;
        if within >= ALIGNED * (within + between) {
            return Ok(false);
        }
        // The floor keeps a place that happened not to vary from deciding everything.
        let floor = 0.5 * within.sqrt() + 0.002;
        let gains = deviations.iter().map(|deviation| 1.0 / (deviation + floor)).collect();
        for (name, values) in [(MEAN, means), (GAIN, gains)] {
            let array = Array::new(
                &[grid[0], grid[1], store.channels],
                values.into_iter().map(|value| value as f32).collect(),
            )?;
            learning.learner.weights.insert(name.to_owned(), array);
        }
        Ok(true)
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
