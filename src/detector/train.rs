//! Training a detector on folders.

use std::{
    collections::{BTreeMap, HashSet},
    path::PathBuf,
};

use super::{
    Collection, Design, Detector, Folders, Framing, Known, Options, Pretrained, Roles, calibrate::calibrate,
    extractors::BackboneRunner, kinship::Families, prepare, roles::DEFAULT_RATE, setting,
};
use crate::{
    data::{ImageId, Mask, Preprocessing, Resize, Survey},
    error::{ErrorKind, Result, WithKind, bail, ensure},
    methods::{Method, Session},
    progress::Progress,
    stats::conformal::Calibration,
};

const MISTAKES_NAMED: usize = 20;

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
    let (Resize::Scaled { grain, .. }, false) = (design.preprocessing.resize, images.is_empty()) else {
        return Ok(masks);
    };
    for &image in images {
        let Some(path) = folders.mask(&paths[image]) else { continue };
        let cells = design.preprocessing.resize.working_size(survey.images[image].size).map(|side| side / grain);
        let covered = Mask::open(&path, survey.images[image].size)?.coverage(cells);
        ensure!(covered.iter().any(|&share| share > 0.0), Data, "the mask {} marks nothing", path.display());
        masks.insert(survey.images[image].id, covered);
    }
    progress.note(&format!("{} of the {} abnormal training images have masks", masks.len(), images.len()));
    Ok(masks)
}

/// For each image, the id of the first of its family. Normal and abnormal images are never kin.
fn families(survey: &Survey, classes: [&[usize]; 2], progress: &dyn Progress) -> Vec<ImageId> {
    let mut heads = Vec::from_iter(survey.images.iter().map(|image| image.id));
    for (images, class) in classes.into_iter().zip(["normal", "abnormal"]) {
        let families = Families::of(&survey.select(images).thumbnails());
        for (place, &image) in images.iter().enumerate() {
            heads[image] = survey.images[images[families.head(place)]].id;
        }
        if families.count() < images.len() {
            progress.note(&format!(
                "some {class} images are near-copies or were taken in a row, so the {} are held out as {} groups",
                images.len(),
                families.count()
            ));
        }
    }
    heads
}

/// The design for a collection, from its `normal` images that are not held out.
fn design(
    options: &Options,
    survey: &Survey,
    paths: &[PathBuf],
    normal: &[usize],
    progress: &dyn Progress,
) -> Result<Design> {
    let typical = survey.select(normal).typical_size();
    let mut design = options.design(options.preprocessing(survey, normal), typical);
    design.check().with_kind(ErrorKind::Usage)?;
    if options.method == Method::Default {
        let paths = Vec::from_iter(normal.iter().map(|&image| paths[image].clone()));
        design.preprocessing = setting::adapted(design.preprocessing, &survey.select(normal), &paths)?;
    }
    let [height, width] = design.preprocessing.resize.working_size(typical);
    let framing = if design.framing == Framing::Whole { "whole" } else { "in patches" };
    progress.note(&format!("working size: {width} x {height}, {framing}"));
    Ok(design)
}

fn name_mistakes(mistakes: &[ImageId], ids: &[ImageId], paths: &[PathBuf], progress: &dyn Progress) {
    let places = mistakes.iter().take(MISTAKES_NAMED).filter_map(|mistake| ids.iter().position(|id| id == mistake));
    let names: String = places.map(|image| format!("\n  {}", paths[image].display())).collect();
    if !names.is_empty() {
        progress.note(&format!("{} of the good images look like mistakes. They set no threshold, and their like will be called abnormal. The oddest:{names}", mistakes.len()));
    }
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
        Roles::check_count(normal.len())?;
        let options = &mut options.clone();
        if options.choose_pretrained && options.pretrained.is_none() {
            let best = options.best_network(&survey.select(&normal));
            options.pretrained = best.map(|name| Pretrained::from_hub(name, progress)).transpose()?;
        }
        let ids = Vec::from_iter(survey.images.iter().map(|image| image.id));
        let families = families(&survey, [&normal, &abnormal], progress);
        let roles = Roles::deal(&ids, &families, [&normal, &abnormal], options);
        progress.note(&roles.to_string());

        let design = design(options, &survey, &paths, &[&roles.training[..], &roles.validation].concat(), progress)?;
        let masks = masks(folders, &design, &survey, &paths, &roles.abnormal_training, progress)?;
        // An anomaly or a held-out image of another shape is no reason to stop.
        let pixels = Preprocessing { view: None, ..design.preprocessing }.read_all(&paths, progress)?;
        let store = match options.pretrained.as_ref().zip(design.extractor.backbone()) {
            Some((pretrained, backbone)) => {
                BackboneRunner::store(session, backbone, &pretrained.weights_of(backbone), &pixels, |image| image)?
            }
            None => pixels.clone(),
        };
        let all = Collection { store, pixels, ids, families };
        let known = Known::new(&all, &roles, masks);
        let held_out = roles.calibration.len();
        let prepared = prepare(session, design, options, &known, held_out)?;
        let detector = calibrate(session, prepared, options, &known, &all.select(&roles.calibration))?;

        name_mistakes(&detector.description.training.mistakes, &all.ids, &paths, progress);
        let wanted = options.false_alarm_rate.unwrap_or(DEFAULT_RATE);
        let groups = HashSet::<ImageId>::from_iter(roles.calibration.iter().map(|&image| all.families[image])).len();
        if groups < held_out.min(Calibration::needed_for(wanted)) {
            progress.note(&format!("the calibration images are of only {groups} groups, too few to promise {}%; add other parts, or images from other times", 100.0 * wanted as f32));
        } else if held_out < Calibration::needed_for(wanted) {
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
