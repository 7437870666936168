//! Which images train a detector, which tune it, and which calibrate it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Options, index::FEW_IMAGES};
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

/// Families of images, waiting for their roles.
struct Queue(Vec<Vec<usize>>);

impl Queue {
    /// Whole families, until `enough` says so of their number and that of their images. Two are always left, so that each can be compared with the other.
    fn take_until(&mut self, enough: impl Fn(usize, usize) -> bool) -> Vec<usize> {
        let (mut taken, all) = (Vec::new(), self.0.len());
        while !enough(all - self.0.len(), taken.len()) && self.0.len() > 2 {
            taken.extend(self.0.pop().into_iter().flatten());
        }
        taken
    }

    fn take(&mut self, count: usize) -> Vec<usize> {
        self.take_until(|_, images| images >= count)
    }
}

/// How many of so many normal images are held out: enough to promise the rate, if that leaves a third of them.
fn held_out(count: usize, options: &Options) -> usize {
    // Few images all join the banks, whatever their role, and pretrained features need little else.
    let more = match count {
        _ if count > FEW_IMAGES => 0,
        _ if options.pretrained.is_some() => 3 * count / 5,
        _ => (2 * count / 5).min(60),
    };
    // One less than a multiple of 1/rate meets the rate exactly.
    let unit = Calibration::needed_for(options.false_alarm_rate.unwrap_or(DEFAULT_RATE)).saturating_add(1);
    let wanted = ((count / 5 + 1).min(1000).max(more) / unit * unit).max(unit) - 1;
    wanted.clamp(1, 2 * count / 3)
}

impl Roles<usize> {
    /// Fails if there are too few normal images to deal.
    pub fn check_count(count: usize) -> Result<()> {
        ensure!(
            count >= FEWEST_NORMAL,
            Data,
            "training needs at least {FEWEST_NORMAL} different normal images, and there are {count}; 30 or more are best"
        );
        Ok(())
    }

    /// Deals images, of which each has an id and a family. A family has one role.
    ///
    /// Families queue by a hash of the seed and their contents, so one more image moves few others.
    pub fn deal(ids: &[ImageId], families: &[ImageId], [normal, abnormal]: [&[usize]; 2], options: &Options) -> Self {
        let count = normal.len();
        let ticket = |purpose: u64, image: usize| {
            *blake3::hash([options.seed, purpose, ids[image].0].map(u64::to_le_bytes).as_flattened()).as_bytes()
        };
        let queue = |images: &[usize]| {
            let mut members = BTreeMap::<ImageId, Vec<usize>>::new();
            images.iter().for_each(|&image| members.entry(families[image]).or_default().push(image));
            let mut queue = Vec::from_iter(members.into_values());
            // By the image of the least id, so that a large family has the same chance as a small one.
            queue.sort_by_cached_key(|family| {
                family.iter().min_by_key(|&&image| ids[image]).map(|&image| ticket(0, image))
            });
            Queue(queue)
        };
        let shuffled = |mut images: Vec<usize>| {
            images.sort_by_cached_key(|&image| ticket(1, image));
            images
        };
        // Kin say no more of new parts than one of them does.
        let needed = Calibration::needed_for(options.false_alarm_rate.unwrap_or(DEFAULT_RATE));
        let labelled = abnormal.len();
        let (mut normal, mut abnormal) = (queue(normal), queue(abnormal));
        Self {
            calibration: shuffled(normal.take_until(|families, images| {
                images >= 2 * count / 3 || (images >= held_out(count, options) && families >= needed)
            })),
            validation: shuffled(normal.take(if count < NORMAL_FOR_VALIDATION {
                0
            } else {
                (count / 10).clamp(16, 500)
            })),
            training: shuffled(normal.0.concat()),
            abnormal_validation: shuffled(abnormal.take(if labelled < ABNORMAL_FOR_VALIDATION {
                0
            } else {
                (labelled / 4).min(500)
            })),
            abnormal_training: shuffled(abnormal.0.concat()),
        }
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

/// Images as a detector learns from them.
pub struct Collection {
    /// What its own networks take: the working images, or a backbone's features of them.
    pub store: ImageStore,
    /// The working images.
    pub pixels: ImageStore,
    pub ids: Vec<ImageId>,
    /// For each image, the id of one that stands for all its kin.
    pub families: Vec<ImageId>,
}

impl Collection {
    /// Only these images, in this order.
    pub fn select(&self, images: &[usize]) -> Self {
        let families = images.iter().map(|&image| self.families[image]).collect();
        Self {
            store: self.store.select(images),
            pixels: self.pixels.select(images),
            ids: self.ids_of(images),
            families,
        }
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
            let roles =
                Roles::deal(&ids, &ids, [&Vec::from_iter(0..ids.len()), &[]], &Options { seed, ..Options::default() });
            [roles.validation, roles.calibration]
                .map(|images| Vec::from_iter(images.into_iter().map(|image| ids[image])))
        };
        let before = roles((0..160).collect(), 0);
        assert_eq!(before, roles((0..160).rev().collect(), 0));
        assert_ne!(before, roles((0..160).collect(), 1));
        for newcomer in 160..200 {
            for (before, after) in before.iter().zip(roles([newcomer].into_iter().chain(0..160).collect(), 0)) {
                assert!(before.iter().filter(|id| !after.contains(id)).count() <= 1);
            }
        }
    }
}
