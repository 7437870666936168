//! Which images train a detector, which tune it, and which calibrate it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{
    data::{ImageId, ImageStore},
    error::{Result, ensure},
    stats::conformal::Calibration,
};

/// The false-alarm rate when nothing else decides it.
pub const DEFAULT_RATE: f64 = 0.05;
const FEWEST_NORMAL: usize = 5;
/// With fewer normal images than this, none is spared for validation.
const NORMAL_FOR_VALIDATION: usize = 100;
const ABNORMAL_FOR_VALIDATION: usize = 16;

/// Images by their index or by their id, each list in random order.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Roles<T> {
    /// Normal images that the networks learn from.
    pub training: Vec<T>,
    /// Normal images that scale the signals and choose settings. If there are none, training images do.
    pub validation: Vec<T>,
    /// Normal images whose scores give the p-values and the threshold.
    pub calibration: Vec<T>,
    /// Abnormal images that the networks learn from.
    pub abnormal_training: Vec<T>,
    /// Abnormal images that choose settings.
    pub abnormal_validation: Vec<T>,
}

impl Roles<usize> {
    /// Holds out enough normal images to promise `rate`, if that leaves a third of them.
    ///
    /// Images queue for the roles by a hash of the seed and their contents. So their files' names and order have
    /// no say, and one more image moves at most one other across each boundary.
    pub fn deal(
        ids: &[ImageId],
        mut normal: Vec<usize>,
        mut abnormal: Vec<usize>,
        rate: Option<f64>,
        seed: u64,
    ) -> Result<Self> {
        let count = normal.len();
        ensure!(
            count >= FEWEST_NORMAL,
            Data,
            "training needs at least {FEWEST_NORMAL} different normal images, and there are {count}; 30 or more are best"
        );
        let ticket =
            |&image: &usize| *blake3::hash([seed, ids[image].0].map(u64::to_le_bytes).as_flattened()).as_bytes();
        normal.sort_by_cached_key(ticket);
        abnormal.sort_by_cached_key(ticket);
        let take = |queue: &mut Vec<usize>, count: usize| queue.split_off(queue.len() - count);

        // One less than a multiple of 1/rate meets the rate exactly.
        let unit = Calibration::needed_for(rate.unwrap_or(DEFAULT_RATE)).saturating_add(1);
        let held_out = ((count / 5 + 1).min(1000) / unit * unit).max(unit) - 1;
        let calibration = take(&mut normal, held_out.clamp(1, 2 * count / 3));
        let validation = take(&mut normal, if count < NORMAL_FOR_VALIDATION { 0 } else { (count / 10).clamp(16, 500) });
        let labelled = abnormal.len();
        let abnormal_validation =
            take(&mut abnormal, if labelled < ABNORMAL_FOR_VALIDATION { 0 } else { (labelled / 4).min(500) });
        Ok(Self { training: normal, validation, calibration, abnormal_training: abnormal, abnormal_validation })
    }

    /// Every image but the calibration ones.
    pub fn known(&self) -> Vec<usize> {
        [&self.training[..], &self.validation, &self.abnormal_training, &self.abnormal_validation].concat()
    }
}

impl<T> Roles<T> {
    /// Every image, whatever its role.
    pub fn all(&self) -> impl Iterator<Item = &T> {
        [&self.training, &self.validation, &self.calibration, &self.abnormal_training, &self.abnormal_validation]
            .into_iter()
            .flatten()
    }
}

impl<T> std::fmt::Display for Roles<T> {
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

/// Working images, or a backbone's features of them, with their ids.
pub struct Collection {
    pub store: ImageStore,
    pub ids: Vec<ImageId>,
}

impl Collection {
    /// Only these images, in this order.
    pub fn select(&self, images: &[usize]) -> Self {
        Self { store: self.store.select(images), ids: self.ids_of(images) }
    }

    pub fn ids_of(&self, images: &[usize]) -> Vec<ImageId> {
        images.iter().map(|&image| self.ids[image]).collect()
    }
}

/// All that a detector may be fitted to. The calibration images are not in it.
pub struct Known {
    pub images: Collection,
    pub training: Vec<usize>,
    pub validation: Vec<usize>,
    pub abnormal_training: Vec<usize>,
    pub abnormal_validation: Vec<usize>,
    /// For some abnormal images, how much of each cell is a defect.
    pub masks: BTreeMap<ImageId, Vec<f32>>,
}

impl Known {
    pub fn new(all: &Collection, roles: &Roles<usize>, masks: BTreeMap<ImageId, Vec<f32>>) -> Self {
        let mut places = 0..;
        let mut renumbered = |images: &[usize]| places.by_ref().take(images.len()).collect();
        Self {
            images: all.select(&roles.known()),
            training: renumbered(&roles.training),
            validation: renumbered(&roles.validation),
            abnormal_training: renumbered(&roles.abnormal_training),
            abnormal_validation: renumbered(&roles.abnormal_validation),
            masks,
        }
    }

    pub fn mask(&self, image: usize) -> Option<&[f32]> {
        self.masks.get(&self.images.ids[image]).map(Vec::as_slice)
    }

    /// The abnormal training images that have no mask.
    pub fn unmasked(&self) -> Vec<usize> {
        self.abnormal_training.iter().copied().filter(|&image| self.mask(image).is_none()).collect()
    }

    /// The ids of its images by their role, with those of the calibration images.
    pub fn roles(&self, calibration: &Collection) -> Roles<ImageId> {
        Roles {
            training: self.images.ids_of(&self.training),
            validation: self.images.ids_of(&self.validation),
            calibration: calibration.ids.clone(),
            abnormal_training: self.images.ids_of(&self.abnormal_training),
            abnormal_validation: self.images.ids_of(&self.abnormal_validation),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn roles_follow_contents_and_one_more_image_moves_few() {
        let roles = |ids: Vec<u64>, seed: u64| {
            let ids: Vec<_> = ids.into_iter().map(ImageId).collect();
            let roles = Roles::deal(&ids, Vec::from_iter(0..ids.len()), Vec::new(), None, seed).unwrap();
            [roles.validation, roles.calibration]
                .map(|images| Vec::from_iter(images.into_iter().map(|image| ids[image])))
        };
        let before = roles((0..150).collect(), 0);
        assert_eq!(before, roles((0..150).rev().collect(), 0));
        assert_ne!(before, roles((0..150).collect(), 1));
        for newcomer in 150..200 {
            for (before, after) in before.iter().zip(roles([newcomer].into_iter().chain(0..150).collect(), 0)) {
                assert!(before.iter().filter(|id| !after.contains(id)).count() <= 1);
            }
        }
    }
}
