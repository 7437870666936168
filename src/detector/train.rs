//! Training a detector on folders.

use std::{collections::BTreeMap, path::PathBuf};

use super::{
    Collection, Design, Detector, Folders, Framing, Known, Options, Roles,
    calibrate::calibrate,
    combine::{Combination, Reading},
    defaults::GRAIN,
    extractors::BackboneRunner,
    index::{Indexed, index},
    learn::{Learned, learn},
    mapper::Mapper,
    roles::DEFAULT_RATE,
    signals::Brief,
};
use crate::{
    data::{ImageId, ImageStore, Mask, Survey},
    error::{ErrorKind, Result, WithKind, bail, ensure},
    methods::Session,
    progress::Progress,
    stats::conformal::Calibration,
};

/// Without validation images, the signals are standardised on at most this many training images.
const STAND_INS: usize = 24;

/// A detector that scores, and has no threshold yet.
pub struct Prepared {
    pub(super) indexed: Indexed,
    pub(super) combination: Combination,
    /// The scores of the validation images.
    pub(super) validation: Vec<f32>,
}

/// Learns, indexes, and weighs the signals: all that can be done before the `to_come` calibration images are seen.
pub fn prepare(
    session: &mut Session<'_>,
    design: Design,
    options: &Options,
    known: &Known,
    to_come: usize,
) -> Result<Prepared> {
    ensure!(!known.training.is_empty(), Data, "there are no normal images to train on");
    let learned = learn(session, design, options, known)?;
    let indexed = index(session, learned, options, known, to_come)?;

    let validation = if known.validation.is_empty() {
        &known.training[..known.training.len().min(STAND_INS)]
    } else {
        &known.validation
    };
    let maps = indexed.maps(session, "validating", &known.images, validation)?;
    let abnormal_maps = indexed.maps(session, "validating", &known.images, &known.abnormal_validation)?;
    let Learned { design, signals, .. } = &indexed.learned;
    let combination = Combination::fit(&Brief::new(design, options, known), signals, &maps, &abnormal_maps);
    let validation = [combination.scores(&maps), combination.scores(&abnormal_maps)].concat();
    Ok(Prepared { indexed, combination, validation })
}

impl Prepared {
    /// Gives `take` the score and the embedding of each of these images of a store.
    pub fn score(
        &self,
        session: &Session<'_>,
        store: &ImageStore,
        images: &[usize],
        mut take: impl FnMut(f32, Vec<f32>),
    ) -> Result<()> {
        let Learned { design, weights, .. } = &self.indexed.learned;
        session.progress.begin("scoring", images.len());
        Mapper::of(session, design, weights, &self.combination.outputs())?.each(
            session,
            weights,
            store,
            images,
            |_, outputs| {
                let Reading { score, embedding, .. } = self.combination.read(design, outputs)?;
                take(score, embedding);
                Ok(())
            },
        )
    }
}

/// The indices of the different normal and abnormal images. A copy would leak from training into calibration.
fn distinct(survey: &Survey, paths: &[PathBuf], normal: usize) -> Result<[Vec<usize>; 2]> {
    let originals = survey.originals();
    let both: String = (normal..paths.len())
        .filter(|&image| originals[image] < normal)
        .map(|image| format!("\n  {} and {}", paths[originals[image]].display(), paths[image].display()))
        .collect();
    if !both.is_empty() {
        bail!(Data, "the same image is among both the normal and the abnormal ones:{both}");
    }
    Ok([0..normal, normal..paths.len()].map(|images| images.filter(|&image| originals[image] == image).collect()))
}

/// How much of each cell of each abnormal training image is a defect, where it has a mask.
fn masks(
    folders: &Folders,
    design: &Design,
    survey: &Survey,
    paths: &[PathBuf],
    images: &[usize],
    progress: &dyn Progress,
) -> Result<BTreeMap<ImageId, Vec<f32>>> {
    let mut masks = BTreeMap::new();
    if design.framing == Framing::Whole || images.is_empty() {
        return Ok(masks);
    }
    for &image in images {
        let Some(path) = folders.mask(&paths[image]) else { continue };
        let cells = design.preprocessing.resize.working_size(survey.images[image].size).map(|side| side / GRAIN);
        let covered = Mask::open(&path, survey.images[image].size)?.coverage(cells);
        ensure!(covered.iter().any(|&share| share > 0.0), Data, "the mask {} marks nothing", path.display());
        masks.insert(survey.images[image].id, covered);
    }
    progress.note(&format!("{} of the {} abnormal training images have masks", masks.len(), images.len()));
    Ok(masks)
}

impl Detector {
    /// Checks every image, gives each its role, and trains.
    pub fn train(session: &mut Session<'_>, folders: &Folders, options: &Options) -> Result<Self> {
        options.validate()?;
        let progress = session.progress;
        let [normal, abnormal] = folders.find("train", progress)?;
        let paths = [&normal[..], &abnormal].concat();
        let survey = Survey::of(&paths, progress)?;
        let [normal, abnormal] = distinct(&survey, &paths, normal.len())?;
        if let copies @ 1.. = paths.len() - normal.len() - abnormal.len() {
            progress.note(&format!("{copies} images are copies of others, and are left out"));
        }
        let ids = Vec::from_iter(survey.images.iter().map(|image| image.id));
        let roles = Roles::deal(&ids, normal, abnormal, options.false_alarm_rate, options.seed)?;
        progress.note(&roles.to_string());

        let normal = [&roles.training[..], &roles.validation].concat();
        let design = options.design(options.preprocessing(&survey, &normal));
        design.check().with_kind(ErrorKind::Usage)?;
        let [height, width] = design.preprocessing.resize.working_size(survey.select(&normal).typical_size());
        let framing = if design.framing == Framing::Whole { "whole" } else { "in patches" };
        progress.note(&format!("working size: {width} x {height}, {framing}"));
        let masks = masks(folders, &design, &survey, &paths, &roles.abnormal_training, progress)?;

        let mut store = design.preprocessing.read_all(&paths, progress)?;
        if let Some((pretrained, backbone)) = options.pretrained.as_ref().zip(design.extractor.backbone()) {
            store = BackboneRunner::store(session, backbone, &pretrained.weights_of(backbone), &store, |image| image)?;
        }
        let all = Collection { store, ids };
        let known = Known::new(&all, &roles, masks);
        let held_out = roles.calibration.len();
        let prepared = prepare(session, design, options, &known, held_out)?;
        let detector = calibrate(session, prepared, options, &known, &all.select(&roles.calibration))?;

        let wanted = options.false_alarm_rate.unwrap_or(DEFAULT_RATE);
        if held_out < Calibration::needed_for(wanted) {
            progress.note(&format!(
                "with {held_out} images for calibration, the lowest false-alarm rate that can be promised is {:.1}%; {}% needs {} normal images",
                100.0 / (held_out + 1) as f64,
                100.0 * wanted as f32,
                Calibration::needed_for(wanted).saturating_mul(3).div_ceil(2)
            ));
        }
        Ok(detector)
    }
}
