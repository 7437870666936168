//! From trained networks to a detector with a threshold.

use anyhow::{Result, ensure};

use super::Fitting;
use crate::{
    detector::{CALIBRATION, Combination, Description, Detector, LOSSES, Provenance, split::DEFAULT_RATE},
    methods::Diverged,
    nn::Array,
    stats::{conformal::Calibration, quantile, roc::Roc},
};

const ABNORMAL_FOR_THRESHOLD: usize = 10;

impl Fitting<'_, '_> {
    /// Combines the signals, and sets the threshold.
    pub(super) fn finish(self) -> Result<Detector> {
        let (split, signals) = (self.split, &self.design.signals);
        let validation = if split.validation.is_empty() {
            &split.training[..split.training.len().min(24)]
        } else {
            &split.validation
        };
        let normal = self.maps("validating", validation, signals)?;
        let abnormal = self.maps("validating", &split.abnormal_validation, signals)?;
        let combination = Combination::fit(&self.design, !split.abnormal_training.is_empty(), &normal, &abnormal);
        let calibration =
            Calibration::new(combination.scores(&self.maps("calibrating", &split.calibration, signals)?));
        let (normal, abnormal) = (combination.scores(&normal), combination.scores(&abnormal));
        let scores = [calibration.scores(), &normal, &abnormal].concat();
        ensure!(
            quantile(&scores, 1.0) - quantile(&scores, 0.0) > 1e-6,
            Diverged("every image gets the same score".into())
        );

        // Anomalies of other kinds may lie nearer than the labelled ones, so those can only lower the threshold.
        let threshold = match self.options.false_alarm_rate {
            None if abnormal.len() >= ABNORMAL_FOR_THRESHOLD => {
                Roc::new(&normal, &abnormal).balanced_threshold().min(calibration.threshold(DEFAULT_RATE))
            }
            rate => calibration.threshold(rate.unwrap_or(DEFAULT_RATE)),
        };
        let calm = quantile(calibration.scores(), 0.5);
        let training = Provenance {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            adapter: self.session.gpu.adapter().to_string(),
            precision: self.session.target.precision,
            seed: self.options.seed,
            normal: [&split.training, &split.validation, &split.calibration].map(Vec::len),
            abnormal: [&split.abnormal_training, &split.abnormal_validation].map(Vec::len),
            eta: self.eta,
        };
        let mut arrays = self.learner.weights;
        arrays.insert(CALIBRATION.to_owned(), Array::vector(calibration.scores().to_vec()));
        for (index, (label, losses)) in self.learner.losses.into_iter().enumerate() {
            arrays.insert(format!("{LOSSES}{index} {label}"), Array::vector(losses));
        }
        let heat_range = [calm, calm + 3.0 * (calibration.threshold(DEFAULT_RATE) - calm).max(1e-3)];
        let false_alarm_rate = calibration.rate_at(threshold);
        Ok(Detector {
            description: Description {
                design: self.design,
                combination,
                threshold,
                false_alarm_rate,
                heat_range,
                training,
            },
            arrays,
        })
    }
}
