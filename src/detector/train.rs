//! Training a detector on folders.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
};

use anyhow::{Result, bail, ensure};

use super::{Detector, Layout, Options, Split, split::DEFAULT_RATE, spots::coverage};
use crate::{
    data::{Preprocessing, Resize, Survey, benchmarks::sample, decode, find_images, find_mask},
    methods::{Backbone, Session},
    stats::conformal::Calibration,
};

/// Where the normal and the abnormal images are.
#[derive(Clone, Debug, Default)]
pub struct Folders {
    /// Folders or files. An MVTec category stands for its good images.
    pub normal: Vec<PathBuf>,
    /// Folders or files.
    pub abnormal: Vec<PathBuf>,
    /// The abnormal images' masks, laid out as those are. MVTec's `ground_truth` is found without it.
    pub masks: Option<PathBuf>,
}

impl Folders {
    /// Writes the embedded sample's images under `folder`, and returns its training and its test set.
    pub fn of_sample(folder: &Path) -> Result<[Self; 2]> {
        Ok(sample::unpack(folder)?.map(|[normal, abnormal]| Self {
            normal: vec![normal],
            abnormal: vec![abnormal],
            masks: None,
        }))
    }

    /// The normal and the abnormal images. An MVTec category stands for `part` of it, `train` or `test`.
    pub(super) fn find(&self, part: &str) -> Result<[Vec<PathBuf>; 2]> {
        let is_category = |folder: &PathBuf| folder.join("train/good").is_dir() && folder.join("test").is_dir();
        let (mut normal, mut abnormal) = (Vec::new(), Vec::new());
        for folder in &self.normal {
            normal.extend(find_images(&if is_category(folder) {
                folder.join(part).join("good")
            } else {
                folder.clone()
            })?);
        }
        for folder in &self.abnormal {
            let folder = if is_category(folder) { folder.join("test") } else { folder.clone() };
            let good = (folder.file_name().is_some_and(|name| name == "test") && folder.join("good").is_dir())
                .then(|| folder.join("good"));
            let images: Vec<_> = find_images(&folder)?
                .into_iter()
                .filter(|image| good.as_ref().is_none_or(|good| !image.starts_with(good)))
                .collect();
            ensure!(!images.is_empty(), "{} has only good images", folder.display());
            abnormal.extend(images);
        }
        let masks: HashSet<PathBuf> = abnormal.iter().filter_map(|image| self.mask(image)).collect();
        abnormal.retain(|image| !masks.contains(image));
        Ok([normal, abnormal])
    }

    /// The mask of an abnormal image.
    pub(super) fn mask(&self, image: &Path) -> Option<PathBuf> {
        let root = self.abnormal.iter().find(|folder| image.starts_with(folder));
        find_mask(image, root.map(PathBuf::as_path).zip(self.masks.as_deref()))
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
        bail!("the same image is among both the normal and the abnormal ones:{both}");
    }
    Ok([0..normal, normal..paths.len()].map(|images| images.filter(|&image| originals[image] == image).collect()))
}

impl Detector {
    /// Checks every image, splits them, and trains.
    pub fn train(session: &mut Session<'_>, folders: &Folders, options: &Options) -> Result<Self> {
        options.validate()?;
        let (progress, [normal, abnormal]) = (session.progress, folders.find("train")?);
        let paths = [&normal[..], &abnormal].concat();
        let survey = Survey::of(&paths, progress)?;
        let [normal, abnormal] = distinct(&survey, &paths, normal.len())?;
        if let copies @ 1.. = paths.len() - normal.len() - abnormal.len() {
            progress.note(&format!("{copies} images are copies of others, and are left out"));
        }
        let split = Split::new(normal, abnormal, options.false_alarm_rate, options.seed)?;
        progress.note(&split.to_string());

        let design = options.design(Preprocessing::new(&survey, options.resize(survey.typical_size())));
        design.validate()?;
        let [height, width] = design.preprocessing.resize.working_size(survey.typical_size());
        progress.note(&format!(
            "working size: {width} x {height}, {}",
            if design.layout == Layout::Whole { "whole" } else { "in patches" }
        ));
        let mut masks = BTreeMap::new();
        for &image in split.abnormal_training.iter().filter(|_| design.layout == Layout::Patches) {
            let Some(path) = folders.mask(&paths[image]) else { continue };
            let covered = coverage(
                &decode(&path)?,
                design.preprocessing.resize.working_size(survey.sizes[image]).map(|side| side / Resize::GRAIN),
            );
            ensure!(covered.iter().any(|&share| share > 0.0), "the mask {} marks nothing", path.display());
            masks.insert(image, covered);
        }
        if design.layout == Layout::Patches && !split.abnormal_training.is_empty() {
            progress.note(&format!(
                "{} of the {} abnormal training images have masks",
                masks.len(),
                split.abnormal_training.len()
            ));
        }

        let mut store = design.preprocessing.read_all(&paths, progress)?;
        if let Some((pretrained, tiling)) = options.pretrained.as_ref().zip(design.backbone) {
            let weights = pretrained.weights(design.layout == Layout::Whole);
            store = Backbone::new(session, tiling, store.channels, &weights)?.store(&store, |image| image, progress)?;
        }
        let detector = Self::fit(session, &store, &split, &masks, design, options)?;
        let wanted = options.false_alarm_rate.unwrap_or(DEFAULT_RATE);
        if split.calibration.len() < Calibration::needed_for(wanted) {
            progress.note(&format!(
                "with {} images for calibration, the lowest false-alarm rate that can be promised is {:.1}%; {}% needs {} normal images",
                split.calibration.len(),
                100.0 / (split.calibration.len() + 1) as f64,
                100.0 * wanted as f32,
                Calibration::needed_for(wanted).saturating_mul(3).div_ceil(2)
            ));
        }
        Ok(detector)
    }
}
