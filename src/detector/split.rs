//! Which images train a detector, which tune it, and which calibrate it.

use anyhow::{Result, ensure};
use rand::seq::SliceRandom;

use crate::{nn::rng, stats::conformal::Calibration};

/// The false-alarm rate when nothing else decides it.
pub(super) const DEFAULT_RATE: f64 = 0.05;
const FEWEST_NORMAL: usize = 5;
/// With fewer normal images than this, none is spared for validation.
const NORMAL_FOR_VALIDATION: usize = 100;
const ABNORMAL_FOR_VALIDATION: usize = 16;

/// Indices of images, each list in random order.
#[derive(Clone, Debug, Default)]
pub struct Split {
    /// Normal images that the networks learn from.
    pub training: Vec<usize>,
    /// Normal images that scale the signals and choose settings. If there are none, training images do.
    pub validation: Vec<usize>,
    /// Normal images whose scores give the p-values and the threshold.
    pub calibration: Vec<usize>,
    /// Abnormal images that the networks learn from.
    pub abnormal_training: Vec<usize>,
    /// Abnormal images that choose settings.
    pub abnormal_validation: Vec<usize>,
}

impl Split {
    /// Holds out enough normal images to promise `rate`, if that leaves a third of them.
    pub fn new(mut normal: Vec<usize>, mut abnormal: Vec<usize>, rate: Option<f64>, seed: u64) -> Result<Self> {
        let count = normal.len();
        ensure!(
            count >= FEWEST_NORMAL,
            "training needs at least {FEWEST_NORMAL} different normal images, and there are {count}; 30 or more are best"
        );
        normal.shuffle(&mut rng(seed, "normal split"));
        abnormal.shuffle(&mut rng(seed, "abnormal split"));
        // One less than a multiple of 1/rate meets the rate exactly.
        let unit = Calibration::needed_for(rate.unwrap_or(DEFAULT_RATE)).saturating_add(1);
        let held_out = ((count / 5 + 1).min(1000) / unit * unit).max(unit) - 1;
        let calibration = normal.split_off(count - held_out.clamp(1, 2 * count / 3));
        let validation = normal
            .split_off(normal.len() - if count < NORMAL_FOR_VALIDATION { 0 } else { (count / 10).clamp(16, 500) });
        let abnormal_validation = abnormal.split_off(
            abnormal.len() - if abnormal.len() < ABNORMAL_FOR_VALIDATION { 0 } else { (abnormal.len() / 4).min(500) },
        );
        Ok(Self { training: normal, validation, calibration, abnormal_training: abnormal, abnormal_validation })
    }
}

impl std::fmt::Display for Split {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [training, validation, calibration] = [&self.training, &self.validation, &self.calibration].map(Vec::len);
        write!(
            f,
            "normal images: {training} for training, {validation} for validation, {calibration} for calibration"
        )?;
        match [&self.abnormal_training, &self.abnormal_validation].map(Vec::len) {
            [0, _] => Ok(()),
            [training, validation] => {
                write!(f, "\nabnormal images: {training} for training, {validation} for validation")
            }
        }
    }
}
