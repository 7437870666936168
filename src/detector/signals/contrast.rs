//! How far a whole image's features lie towards those of labelled and suspected anomalies.

use serde::{Deserialize, Serialize};

use super::{Brief, Map, Measure, Scale};
use crate::{
    detector::{Framing, Parts, graph::Scene, learn::Learning, pollution},
    error::Result,
    nn::{Array, Init, Network},
};

const NAME: &str = "contrast";
const MOST_LABELLED: usize = 1000;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Contrast;

impl Measure for Contrast {
    fn propose(brief: &Brief<'_>) -> Option<Self> {
        // Without labelled anomalies it would only tell rare good images from common ones.
        (brief.labelled && brief.design.framing == Framing::Whole && brief.options.has(Parts::Contrast)).then_some(Self)
    }

    fn learn(&self, learning: &mut Learning<'_, '_>) -> Result<bool> {
        let labelled = &learning.known.abnormal_training;
        let labelled = &labelled[..labelled.len().min(MOST_LABELLED)];
        let normal = learning.summaries()?;
        let mut mean = vec![0.0; normal.width()];
        learning.each_summaries("labelled anomalies", labelled, |rows| {
            let share = rows.shape[0] as f32 / labelled.len() as f32;
            mean.iter_mut().zip(rows.mean_row()).for_each(|(mean, part)| *mean += share * part);
        })?;
        let direction = Array::matrix(pollution::contrast(normal, &mean), 1);
        learning.learner.weights.insert(format!("{NAME}.weight"), direction);
        Ok(true)
    }

    fn scale(&self, _: &Brief<'_>) -> Scale {
        Scale::Standardised(1.0)
    }

    fn record(&self, network: &mut Network, scene: &Scene<'_>) -> Map {
        let along = network.dense_layer(NAME, scene.maps.summary, 1, Init::ZERO);
        scene.for_every_cell(network, along)
    }
}
