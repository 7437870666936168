//! Everything about a detector but its arrays: all that decides its scores, and how it came about.

use serde::{Deserialize, Serialize};

use super::{Design, combine::Combination, graph::Graph, roles::Roles};
use crate::{
    data::ImageId,
    error::{Result, ensure},
    kernels::Precision,
    nn::Weights,
};

/// How a detector came about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    /// Of gvae.
    pub version: String,
    pub adapter: String,
    /// Of training.
    pub precision: Precision,
    pub seed: u64,
    /// Normal images for training, validation and calibration.
    pub normal: [usize; 3],
    /// Abnormal images for training and validation.
    pub abnormal: [usize; 2],
    /// The η that validation chose, if it chose one.
    pub eta: Option<f32>,
    /// Which images those were. Formats 1 and 2 did not keep them.
    pub images: Option<Roles<ImageId>>,
    /// The good images that look like mistakes, the oddest first. They have no entries in the banks.
    #[serde(default)]
    pub mistakes: Vec<ImageId>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Description {
    pub design: Design,
    /// Its signals, and how they make one score.
    pub combination: Combination,
    /// A score over this is abnormal.
    pub threshold: f32,
    /// The most that the share of normal images over the threshold is expected to be.
    pub false_alarm_rate: f64,
    /// The values at which a heat map starts to show, and is at its fullest.
    pub heat_range: [f32; 2],
    pub training: Provenance,
}

impl Description {
    /// Fails unless its networks can be recorded, and find their arrays. Today's defaults have no say.
    pub fn check(&self, arrays: &Weights) -> Result<()> {
        let Self { design, combination, .. } = self;
        design.check()?;
        combination.check()?;
        let [calm, full] = self.heat_range;
        let in_range = self.threshold.is_finite()
            && (full - calm).is_finite()
            && calm <= full
            && (0.0..=1.0).contains(&self.false_alarm_rate);
        ensure!(in_range, Model, "its threshold or its scale of heat is out of range");
        if let Some(backbone) = design.extractor.backbone() {
            let recording = backbone.recording(design.preprocessing.channels, true);
            recording.check(arrays)?;
            let [rows, columns] = backbone.cover().cells();
            ensure!(
                recording.outputs[0].image() == [1, rows, columns, backbone.channels()],
                Model,
                "its backbone does not fit its windows"
            );
        }
        let Graph { recording, of_image, .. } = design.record(&combination.outputs(), true);
        recording.check(arrays)?;
        // The last output is μ.
        let mut maps = recording.outputs[..recording.outputs.len() - 1].iter();
        for place in 0..combination.terms.len() {
            let values = match of_image.iter().find(|later| later.place == place) {
                Some(later) if !later.takes_cells => continue,
                Some(_) => design.dimensions,
                None => 1,
            };
            let fits = maps.next().is_some_and(|map| map.len() == values * design.tiling.cells().pow(2));
            ensure!(fits, Model, "its signals do not fit its cells");
        }
        of_image.iter().try_for_each(|later| later.signal.check(design, arrays))
    }
}
