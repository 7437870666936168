//! What each place in an image usually looks like, for parts that always lie the same way.
//!
//! A patch cannot know where it is, so a smooth area of an ordinary colour in the wrong place passes every other signal.

use anyhow::{Context, Result, ensure};

use crate::{
    data::{Image, ImageStore},
    nn::{Array, Weights},
    stats::mean_and_deviation,
};

const NAMES: [&str; 2] = ["template.mean", "template.gain"];
const MOST_IMAGES: usize = 200;
/// Parts count as aligned if a place's own variance is under this share of the variance over all places.
const ALIGNED: f64 = 0.1;

/// The mean of each cell's colour, and the reciprocal of its deviation: `[rows, columns, channels]`.
pub(super) struct Template {
    pub mean: Array,
    pub gain: Array,
}

fn thumbnail(image: &Image, grid: [usize; 2]) -> Vec<f32> {
    image.converted(grid, image.channels, image.depth.white() as u16).values().collect()
}

impl Template {
    /// The template of these images, if they are aligned.
    pub fn fit(store: &ImageStore, images: &[usize], cell: usize) -> Result<Option<Self>> {
        let images = &images[..images.len().min(MOST_IMAGES)];
        if images.iter().any(|&image| store.size(image) != store.size(images[0])) {
            return Ok(None);
        }
        let grid = store.size(images[0]).map(|side| side / cell);
        let thumbnails =
            images.iter().map(|&image| Ok(thumbnail(&store.get(image)?, grid))).collect::<Result<Vec<_>>>()?;
        let places: Vec<_> = (0..thumbnails[0].len())
            .map(|at| mean_and_deviation(thumbnails.iter().map(|each| f64::from(each[at]))))
            .collect();
        let within = mean_and_deviation(places.iter().map(|(_, deviation)| deviation * deviation)).0;
        let between = (0..store.channels).map(|channel| {
            mean_and_deviation(places.iter().skip(channel).step_by(store.channels).map(|place| place.0)).1.powi(2)
        });
        // The floor keeps a place that happened not to vary from deciding everything.
        let floor = 0.5 * within.sqrt() + 0.002;
        let array = |value: &dyn Fn(&(f64, f64)) -> f64| Array {
            shape: vec![grid[0], grid[1], store.channels],
            values: places.iter().map(|place| value(place) as f32).collect(),
        };
        Ok((within < ALIGNED * (within + mean_and_deviation(between).0))
            .then(|| Self { mean: array(&|place| place.0), gain: array(&|place| 1.0 / (place.1 + floor)) }))
    }

    pub fn into_weights(self) -> Weights {
        NAMES.map(String::from).into_iter().zip([self.mean, self.gain]).collect()
    }

    pub fn from_weights(weights: &Weights, channels: usize) -> Result<Self> {
        let [mean, gain] =
            NAMES.map(|name| weights.get(name).cloned().with_context(|| format!("the weights have no `{name}`")));
        let (mean, gain) = (mean?, gain?);
        ensure!(
            mean.shape == gain.shape && matches!(mean.shape[..], [(1..), (1..), own] if own == channels),
            "the template is damaged"
        );
        Ok(Self { mean, gain })
    }

    /// For each cell, the root-mean-square of its channels' distances from their means, in deviations.
    pub fn map(&self, image: &Image, cell: usize) -> Array {
        let found = thumbnail(image, [self.mean.shape[0], self.mean.shape[1]]);
        let squares: Vec<f32> =
            (0..found.len()).map(|at| ((found[at] - self.mean.values[at]) * self.gain.values[at]).powi(2)).collect();
        let distances =
            squares.chunks(image.channels).map(|squares| (squares.iter().sum::<f32>() / squares.len() as f32).sqrt());
        Array::matrix(distances.collect(), self.mean.shape[1]).resampled(image.size().map(|side| side / cell))
    }
}
