//! The last step, and the only one that sees the calibration images: from scores to a detector with a threshold.

use std::collections::HashSet;

use super::{
    CALIBRATION, Collection, Description, Detector, Known, LOSSES, Options, description::Provenance, learn::Learned,
    prepare::Prepared, roles::DEFAULT_RATE,
};
use crate::{
    data::ImageId,
    error::Result,
    methods::{Session, diverged},
    nn::Array,
    stats::{conformal::Calibration, fence, quantile},
};

/// At most this many of the known good images are searched for mistakes.
const MOST_SEARCHED: usize = 400;
/// If more than this share of the good images look like mistakes, they are a kind of their own.
const MOST_MISTAKES: f64 = 0.1;

impl Prepared {
    fn scores(&mut self, session: &Session<'_>, label: &str, from: &Collection, images: &[usize]) -> Result<Vec<f32>> {
        let mut scores = Vec::new();
        self.indexed.each(session, label, from, images, |maps| scores.push(self.combination.score(&maps)))?;
        Ok(scores)
    }

    /// The good images that score far beyond the `held_out` ones, the highest first.
    fn mistakes(
        &mut self,
        session: &Session<'_>,
        known: &Known,
        held_out: &Collection,
        scores: &[f32],
    ) -> Result<Vec<ImageId>> {
        let normal = Vec::from_iter(known.validation.iter().chain(&known.training).copied().take(MOST_SEARCHED));
        let of_known = self.scores(session, "looking for mistakes", &known.images, &normal)?;
        let all = [scores, &of_known].concat();
        // Images that the networks learned from score lower, and must not make the others look odd.
        let limit = fence(scores).max(fence(&all));
        let ids = [&held_out.ids[..], &known.images.ids_of(&normal)].concat();
        let mut odd = Vec::from_iter(ids.into_iter().zip(&all).filter(|&(_, &score)| score > limit));
        odd.sort_by(|a, b| b.1.total_cmp(a.1));
        Ok(if odd.len() as f64 > (MOST_MISTAKES * all.len() as f64).ceil() {
            Vec::new()
        } else {
            odd.into_iter().map(|(id, _)| id).collect()
        })
    }
}

pub fn calibrate(
    session: &Session<'_>,
    mut prepared: Prepared,
    options: &Options,
    known: &Known,
    held_out: &Collection,
) -> Result<Detector> {
    prepared.indexed.admit(session, held_out)?;
    let images = Vec::from_iter(0..held_out.ids.len());
    let mut scores = prepared.scores(session, "calibrating", held_out, &images)?;
    let mistakes = prepared.mistakes(session, known, held_out, &scores)?;
    if !mistakes.is_empty() {
        prepared.indexed.forget(&mistakes);
        scores = prepared.scores(session, "calibrating", held_out, &images)?;
    }
    let Prepared { indexed, combination, validation } = prepared;
    let sound = scores.iter().zip(&held_out.ids).filter(|(_, id)| !mistakes.contains(id));
    let highest_sound = sound.map(|(&score, _)| score).fold(f32::MIN, f32::max);
    let calibration = Calibration::new(scores)?;
    let scores = [calibration.scores(), &validation].concat();
    if quantile(&scores, 1.0) - quantile(&scores, 0.0) <= 1e-6 {
        return Err(diverged("every image gets the same score"));
    }

    // A mistake counts in the p-values and in the stated rate, since it may be good after all, but it sets no threshold.
    let threshold_at = |rate: f64| calibration.threshold(rate).min(highest_sound);
    let threshold = threshold_at(options.false_alarm_rate.unwrap_or(DEFAULT_RATE));
    let families: HashSet<ImageId> = held_out.families.iter().copied().collect();
    // Kin count as one: a new part is as likely to score highest as any one family is.
    let false_alarm_rate = calibration.rate_at(threshold).max(1.0 / (families.len() + 1) as f64);
    let calm = quantile(calibration.scores(), 0.5);
    let heat_range = [calm, (calm + 3.0 * (threshold_at(DEFAULT_RATE) - calm).max(1e-3)).max(calm.next_up())];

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
        mistakes,
    };
    Detector::new(Description { design, combination, threshold, false_alarm_rate, heat_range, training }, arrays)
}
