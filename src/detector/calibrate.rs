//! The last step, and the only one that sees the calibration images: from scores to a detector with a threshold.

use super::{
    CALIBRATION, Collection, Description, Detector, Known, LOSSES, Options, description::Provenance, learn::Learned,
    roles::DEFAULT_RATE, train::Prepared,
};
use crate::{
    error::Result,
    methods::{Session, diverged},
    nn::Array,
    stats::{conformal::Calibration, quantile},
};

pub fn calibrate(
    session: &Session<'_>,
    prepared: Prepared,
    options: &Options,
    known: &Known,
    held_out: &Collection,
) -> Result<Detector> {
    let Prepared { mut indexed, combination, validation } = prepared;
    indexed.admit(session, held_out)?;
    let maps = indexed.maps(session, "calibrating", held_out, &Vec::from_iter(0..held_out.ids.len()))?;
    let calibration = Calibration::new(combination.scores(&maps))?;
    let scores = [calibration.scores(), &validation].concat();
    if quantile(&scores, 1.0) - quantile(&scores, 0.0) <= 1e-6 {
        return Err(diverged("every image gets the same score"));
    }

    let threshold = calibration.threshold(options.false_alarm_rate.unwrap_or(DEFAULT_RATE));
    let calm = quantile(calibration.scores(), 0.5);
    let heat_range = [calm, (calm + 3.0 * (calibration.threshold(DEFAULT_RATE) - calm).max(1e-3)).max(calm.next_up())];

    let Learned { design, weights: mut arrays, losses, eta, .. } = indexed.learned;
    let roles = known.roles(held_out);
    let normal_images = [&roles.training[..], &roles.validation, &roles.calibration];
    arrays.extend(indexed.banks.iter().map(|bank| bank.owners(&normal_images.concat())));
    arrays.insert(CALIBRATION.to_owned(), Array::vector(calibration.scores().to_vec()));
    for (index, (label, losses)) in losses.into_iter().enumerate() {
        arrays.insert(format!("{LOSSES}{index} {label}"), Array::vector(losses));
    }
    let training = Provenance {
        version: env!("CARGO_PKG_VERSION").to_owned(),
        adapter: session.gpu.adapter().to_string(),
        precision: session.target()?.precision,
        seed: options.seed,
        normal: normal_images.map(<[_]>::len),
        abnormal: [&roles.abnormal_training, &roles.abnormal_validation].map(Vec::len),
        eta,
        images: Some(roles),
    };
    let false_alarm_rate = calibration.rate_at(threshold);
    Detector::new(Description { design, combination, threshold, false_alarm_rate, heat_range, training }, arrays)
}
