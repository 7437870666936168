//! Measuring a detector on labelled images.

use std::{
    collections::{BTreeMap, HashSet},
    path::PathBuf,
};

use serde::Serialize;

use super::{Assessment, Detector, Folders, Roles, Scorer, graph::Output, mapper::Mapper};
use crate::{
    data::{Image, ImageId, Mask},
    error::{Result, bail, ensure},
    gpu::block,
    methods::Session,
    nn::Array,
    reference::gg::Gg,
    stats::roc::{Roc, auc},
};

/// The figures of an evaluation. Shares run from 0 to 1.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Metrics {
    /// The area under the ROC curve.
    pub auc: f64,
    /// The area under the precision-recall curve.
    pub average_precision: f64,
    /// The share of normal images over the threshold.
    pub false_alarm_rate: f64,
    /// The share of abnormal images over the threshold.
    pub recall: f64,
    /// The AUC of the heat maps against the masks, if every abnormal image has one.
    pub pixel_auc: Option<f64>,
    /// The detector's.
    pub threshold: f32,
    /// The number of normal images.
    pub normal: usize,
    /// The number of abnormal images.
    pub abnormal: usize,
    /// The number of images that the model was made from, which count for nothing.
    pub left_out: usize,
    /// The AUC of each signal alone.
    pub signals: BTreeMap<&'static str, f64>,
}

/// An image and what the detector made of it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Judged {
    /// Its file.
    pub path: PathBuf,
    /// The detector's view.
    pub assessment: Assessment,
}

/// A detector's results on labelled images.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Evaluation {
    /// The figures.
    pub metrics: Metrics,
    /// The normal images, then the abnormal ones.
    pub images: [Vec<Judged>; 2],
}

/// The decoder's distribution for each sample of a working image.
#[derive(Clone, Debug)]
pub struct Reconstruction {
    pub input: Image,
    /// In the order of its samples.
    pub samples: Vec<Gg>,
}

/// The pixels of each class, counted by their heat, so that memory does not grow with the collection.
struct PixelCounts(Vec<[f64; 2]>);

impl PixelCounts {
    const LEVELS: usize = 1 << 16;

    fn add(&mut self, heat: &[f32], covered: Option<&[f32]>) {
        for (pixel, value) in heat.iter().enumerate() {
            // asinh keeps the order, and spreads the values around the threshold over most of the levels.
            let level = ((value.asinh() / 24.0 + 0.5) * Self::LEVELS as f32) as usize;
            self.0[level.min(Self::LEVELS - 1)][usize::from(covered.is_some_and(|covered| covered[pixel] >= 0.5))] +=
                1.0;
        }
    }

    fn auc(&self) -> Option<f64> {
        let (mut normal, mut abnormal, mut wins) = (0.0, 0.0, 0.0);
        for [plain, marked] in &self.0 {
            wins += marked * (normal + plain / 2.0);
            (normal, abnormal) = (normal + plain, abnormal + marked);
        }
        (normal * abnormal > 0.0).then(|| wins / (normal * abnormal))
    }
}

impl Detector {
    /// A map at another size, on the detector's one scale: 0 where it starts to show, 1 where it is at its fullest.
    pub fn heat(&self, map: &Array, size: [usize; 2]) -> Result<Vec<f32>> {
        ensure!(matches!(map.shape(), [(1..), (1..)]), Usage, "{:?} is no map", map.shape());
        ensure!(size.iter().all(|side| (1..1 << 16).contains(side)), Usage, "no image is {size:?}");
        let [calm, full] = self.description.heat_range;
        Ok(map.resampled(size).values.into_iter().map(|value| (value - calm) / (full - calm)).collect())
    }

    /// What the decoder makes of working images. With a backbone it decodes features, so there is nothing to show.
    pub(crate) fn reconstruct(&self, session: &Session<'_>, images: Vec<Image>) -> Result<Vec<Reconstruction>> {
        let design = &self.description.design;
        if !design.sees_pixels() {
            return Ok(Vec::new());
        }
        let decoded =
            block(Mapper::of(session, design, &self.arrays, &[Output::Decoded])?.run(None, &self.arrays, &images))?;
        let pair = |(input, outputs): (Image, Vec<Array>)| {
            let heads: Vec<f64> = outputs[0].values.iter().copied().map(f64::from).collect();
            Reconstruction { samples: Gg::all(&heads, input.channels), input }
        };
        Ok(images.into_iter().zip(decoded).map(pair).collect())
    }

    /// Scores labelled images. An MVTec category stands for its test set. Images that the model was made from are left out.
    /// If any image is broken, the error lists them all.
    pub fn evaluate(&self, session: &Session<'_>, folders: &Folders) -> Result<Evaluation> {
        let [normal, abnormal] = folders.find("test", session.progress)?;
        ensure!(
            !normal.is_empty() && !abnormal.is_empty(),
            Data,
            "an evaluation needs both normal and abnormal images"
        );
        let masks: Vec<Option<PathBuf>> = abnormal.iter().map(|image| folders.mask(image)).collect();
        let masked = masks.iter().flatten().count();
        if masked < masks.len() && (masked > 0 || folders.masks.is_some()) {
            session.progress.note(&format!(
                "only {masked} of {} abnormal images have masks, so there is no pixel AUC",
                masks.len()
            ));
        }
        let mut pixels = (masked == masks.len()).then(|| PixelCounts(vec![[0.0; 2]; PixelCounts::LEVELS]));
        let (mut images, mut broken, mut done) = ([Vec::new(), Vec::new()], String::new(), 0_usize);
        session.progress.begin("scoring", normal.len() + abnormal.len());
        let seen: HashSet<&ImageId> = self.description.training.images.iter().flat_map(Roles::all).collect();
        let mut left_out = 0;
        let note = |image: &Image| (seen.contains(&ImageId::of(image)), image.size());
        Scorer::new(session, self)?.assess_noting(&[&normal[..], &abnormal].concat(), note, |path, result| {
            let nth_abnormal = done.checked_sub(normal.len());
            done += 1;
            match result {
                Ok((.., (true, _))) => left_out += 1,
                Ok((assessment, image, (false, size))) => {
                    if let Some(pixels) = &mut pixels {
                        let mask = nth_abnormal
                            .and_then(|nth| masks[nth].as_deref())
                            .map(|mask| Mask::open(mask, size))
                            .transpose()?;
                        pixels.add(
                            &self.heat(&assessment.map, image.size())?,
                            mask.map(|mask| mask.coverage(image.size())).as_deref(),
                        );
                    }
                    images[usize::from(nth_abnormal.is_some())].push(Judged { path: path.to_owned(), assessment });
                }
                Err(error) => broken += &format!("\n  {error}"),
            }
            session.progress.advance(done)
        })?;
        if !broken.is_empty() {
            bail!(Image, "some images cannot be read:{broken}");
        }

        if left_out > 0 {
            session
                .progress
                .note(&format!("{left_out} images are left out, since the model was trained or calibrated on them"));
        }
        for (class, name) in images.iter().zip(["normal", "abnormal"]) {
            ensure!(
                !class.is_empty(),
                Data,
                "the model was trained or calibrated on every one of these {name} images; evaluate it on others"
            );
        }

        let column = |value: &dyn Fn(&Assessment) -> f32| {
            images.each_ref().map(|class| class.iter().map(|judged| value(&judged.assessment)).collect::<Vec<_>>())
        };
        let [normal, abnormal] = column(&|assessment| assessment.score);
        let (roc, threshold) = (Roc::new(&normal, &abnormal), self.description.threshold);
        let alarms =
            |scores: &[f32]| scores.iter().filter(|&&score| score > threshold).count() as f64 / scores.len() as f64;
        let signals = self.description.combination.terms.iter().enumerate().map(|(index, term)| {
            let [normal, abnormal] = column(&|assessment| assessment.signals[index]);
            (term.signal.name(), auc(&normal, &abnormal))
        });
        let metrics = Metrics {
            auc: roc.auc(),
            average_precision: roc.average_precision(),
            false_alarm_rate: alarms(&normal),
            recall: alarms(&abnormal),
            pixel_auc: pixels.and_then(|pixels| pixels.auc()),
            threshold,
            normal: normal.len(),
            abnormal: abnormal.len(),
            left_out,
            signals: signals.collect(),
        };
        Ok(Evaluation { metrics, images })
    }
}
