//! How far the mean of all an image's cells leans towards that of the labelled anomalies.

use serde::{Deserialize, Serialize};

use super::{Brief, Map, Measure, OfImage, Scale};
use crate::{
    data::Image,
    detector::{
        Design, Framing, Parts,
        graph::{Output, Scene},
        learn::Learning,
    },
    error::{Result, ensure},
    nn::{Array, Network, Weights},
    onnx::{Builder, Value},
    stats::projection::discriminant,
};

const DIRECTION: &str = "leaning.weight";
const MOST_IMAGES: usize = 400;
/// With fewer good images than this, their covariance counts for less and less.
const IMAGES_FOR_COVARIANCE: f32 = 100.0;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Leaning;

/// A row for each image.
fn means(learning: &Learning<'_, '_>, images: &[usize]) -> Result<Array> {
    let mut rows = Vec::new();
    learning.each("averaging features", Output::Cells, &images[..images.len().min(MOST_IMAGES)], |_, cells| {
        rows.extend(cells.pooled([1, 1]).values);
        Ok(())
    })?;
    Ok(Array::matrix(rows, learning.design().dimensions))
}

impl Measure for Leaning {
    fn propose(brief: &Brief<'_>) -> Option<Self> {
        let on_pretrained_cells = brief.design.framing == Framing::Patches && !brief.design.sees_pixels();
        (brief.labelled && on_pretrained_cells && brief.options.has(Parts::Contrast)).then_some(Self)
    }

    fn learn(&self, learning: &mut Learning<'_, '_>) -> Result<bool> {
        let normal = means(learning, &learning.known.training)?;
        let abnormal = means(learning, &learning.known.abnormal_training)?;
        let shift = Vec::from_iter(abnormal.mean_row().iter().zip(normal.mean_row()).map(|(bad, good)| bad - good));
        let direction = discriminant(&normal, &shift, 1.0 + IMAGES_FOR_COVARIANCE / normal.shape[0] as f32);
        learning.learner.weights.insert(DIRECTION.to_owned(), Array::vector(direction));
        // Two good images have no spread to judge a lean by.
        Ok(normal.shape[0] > 2)
    }

    /// A defect of a kind that was not labelled may lean the other way, which must not excuse it.
    fn scale(&self, _: &Brief<'_>) -> Scale {
        Scale::OneSided(0.75)
    }

    fn record(&self, _: &mut Network, scene: &Scene<'_>) -> Map {
        Map::OfImage(Some(scene.maps.cells), Box::new(Self))
    }
}

impl OfImage for Leaning {
    fn check(&self, design: &Design, weights: &Weights) -> Result<()> {
        let fits = weights.get(DIRECTION).is_some_and(|direction| direction.shape == [design.dimensions]);
        ensure!(fits, Model, "`{DIRECTION}` is missing or does not fit its cells");
        Ok(())
    }

    fn map(&self, weights: &Weights, cells: &Image) -> Array {
        let mean = cells.to_array().pooled([1, 1]).values;
        Array::matrix(vec![mean.iter().zip(&weights[DIRECTION].values).map(|(mean, weight)| mean * weight).sum()], 1)
    }

    fn export(&self, g: &Builder, weights: &Weights, cells: &Value) -> Value {
        let mean = g.resized(cells, &g.list(&[1, 1]), true);
        g.op("ReduceSum", &[&g.op("Mul", &[&mean, &g.array(&weights[DIRECTION])]), &g.list(&[2])])
    }
}
