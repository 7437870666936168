//! What a user trains and ships: preprocessing, networks, a combined score and its threshold, in one file.

mod bank;
mod combine;
mod design;
mod evaluate;
mod fit;
mod graph;
mod losses;
mod onnx;
mod options;
mod pollution;
mod programs;
mod scorer;
mod split;
mod spots;
mod template;
mod train;

use std::path::Path;

use anyhow::{Context, Result, ensure};
pub use combine::{Combination, Signal, Term};
pub use design::Design;
pub use evaluate::{Evaluation, Judged, Metrics};
pub use options::{Layout, Options, Parts};
pub use scorer::{Assessment, Reconstruction, Scorer};
use serde::{Deserialize, Serialize};
pub use split::Split;
pub use train::Folders;

use crate::{
    files::{self, Kind},
    kernels::Precision,
    nn::Weights,
    stats::conformal::Calibration,
};

const CALIBRATION: &str = "calibration";
const LOSSES: &str = "losses.";

/// How a detector came about.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Provenance {
    /// The version of gvae.
    pub version: String,
    /// The adapter that it was trained on.
    pub adapter: String,
    /// Of training.
    pub precision: Precision,
    /// Of every random choice.
    pub seed: u64,
    /// Normal images for training, validation and calibration.
    pub normal: [usize; 3],
    /// Abnormal images for training and validation.
    pub abnormal: [usize; 2],
    /// The η that validation chose, if it chose one.
    pub eta: Option<f32>,
}

/// Everything about a detector but its arrays.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Description {
    /// Its preprocessing and networks.
    pub design: Design,
    /// How its signals make one score.
    pub combination: Combination,
    /// A score over this is abnormal.
    pub threshold: f32,
    /// The most that the share of normal images over the threshold is expected to be.
    pub false_alarm_rate: f64,
    /// The values at which a heat map starts to show, and is at its fullest.
    pub heat_range: [f32; 2],
    /// How it came about.
    pub training: Provenance,
}

/// A trained anomaly detector.
#[derive(Clone, Debug, PartialEq)]
pub struct Detector {
    /// Its settings.
    pub description: Description,
    /// Its weights, banks, calibration scores and training curves.
    pub arrays: Weights,
}

impl Detector {
    /// Writes it as one safetensors file, atomically.
    pub fn save(&self, path: &Path) -> Result<()> {
        files::save(path, Kind::Detector, &self.description, &self.arrays)
    }

    /// Reads what [`Self::save`] wrote.
    pub fn load(path: &Path) -> Result<Self> {
        let (description, arrays) = files::load(path, Kind::Detector, |description: &Description, arrays| {
            description.design.validate()?;
            let terms = &description.combination.terms;
            ensure!(
                !terms.is_empty() && terms.iter().all(|term| description.design.signals.contains(&term.signal)),
                "its score has the wrong terms"
            );
            let distinct = terms.iter().map(|term| term.signal).collect::<std::collections::BTreeSet<_>>();
            ensure!(
                distinct.len() == terms.len() && terms[0].signal != Signal::Position,
                "its score has the wrong terms"
            );
            ensure!(
                !arrays.get(CALIBRATION).context("it has no calibration")?.values.is_empty(),
                "its calibration is empty"
            );
            Ok(())
        })?;
        Ok(Self { description, arrays })
    }

    /// The scores of the normal images that it was not fitted to.
    pub fn calibration(&self) -> Calibration {
        Calibration::new(self.arrays[CALIBRATION].values.clone())
    }

    /// Each phase of its training, with the loss at each step.
    pub fn losses(&self) -> impl Iterator<Item = (&str, &[f32])> {
        self.arrays
            .iter()
            .filter_map(|(name, array)| Some((name.strip_prefix(LOSSES)?.split_once(' ')?.1, &array.values[..])))
    }
}
