//! What a user trains and ships: preprocessing, networks, a combined score and its threshold, in one file.
//!
//! A detector is an extractor, which gives feature maps, and signals, which read them. It is made in three steps:
//! `learn` fits networks, `index` fills banks, and `calibrate`, which alone sees the held-out images, sets the threshold.

mod bank;
mod calibrate;
mod combine;
mod defaults;
mod description;
mod design;
mod evaluate;
mod export;
pub(crate) mod extractors;
mod folders;
mod graph;
mod index;
mod kinship;
mod learn;
mod mapper;
mod migrate;
mod options;
mod parts;
mod pollution;
mod prepare;
mod programs;
mod roles;
mod scorer;
mod setting;
mod signals;
mod train;

use std::{path::Path, sync::Arc};

pub(crate) use description::Description;
pub(crate) use design::Design;
pub(crate) use evaluate::Reconstruction;
pub use evaluate::{Evaluation, Judged, Metrics};
pub use extractors::Pretrained;
pub use folders::Folders;
pub use options::{Framing, Options, Parts};
pub(crate) use prepare::prepare;
pub(crate) use roles::{Collection, Known, Roles};
pub use scorer::{Assessment, Scorer};

use crate::{
    error::Result,
    files::{self, Kind},
    nn::Weights,
    stats::conformal::Calibration,
};

const CALIBRATION: &str = "calibration";
const LOSSES: &str = "losses.";

/// A trained anomaly detector. A clone shares its weights.
#[derive(Clone, Debug, PartialEq)]
pub struct Detector {
    pub(crate) description: Description,
    /// Its weights, banks, calibration scores and training curves.
    pub(crate) arrays: Arc<Weights>,
    /// The scores of the normal images that it was not fitted to.
    calibration: Calibration,
}

impl Detector {
    /// Fails unless the two fit each other.
    pub(crate) fn new(description: Description, arrays: Weights) -> Result<Self> {
        description.check(&arrays).map_err(files::inconsistent)?;
        let scores = arrays.get(CALIBRATION).map(|scores| scores.values.clone());
        let calibration = Calibration::new(scores.unwrap_or_default()).map_err(files::inconsistent)?;
        Ok(Self { description, arrays: Arc::new(arrays), calibration })
    }

    /// Writes it as one safetensors file, atomically.
    pub fn save(&self, path: &Path) -> Result<()> {
        files::save(path, Kind::Detector, &self.description, &self.arrays)
    }

    /// Reads a file that this or an earlier version saved.
    pub fn load(path: &Path) -> Result<Self> {
        files::load(path, Self::from_bytes)
    }

    /// From the contents of such a file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut contents = files::parse(bytes, Kind::Detector)?;
        migrate::to_current(&mut contents.description, contents.format_version);
        let (description, arrays) = contents.described()?;
        Self::new(description, arrays)
    }

    /// A score over this is abnormal.
    pub fn threshold(&self) -> f32 {
        self.description.threshold
    }

    /// The most that the share of normal images over the threshold is expected to be.
    pub fn false_alarm_rate(&self) -> f64 {
        self.description.false_alarm_rate
    }

    /// The names of its signals.
    pub fn signals(&self) -> impl Iterator<Item = &'static str> {
        self.description.combination.terms.iter().map(|term| term.signal.name())
    }

    /// Each phase of its training, with the loss at each step.
    pub fn losses(&self) -> impl Iterator<Item = (&str, &[f32])> {
        self.arrays
            .iter()
            .filter_map(|(name, array)| Some((name.strip_prefix(LOSSES)?.split_once(' ')?.1, &array.values[..])))
    }
}
