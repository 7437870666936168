//! Finding labelled images and their masks.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

use crate::{
    data::{benchmarks::sample, find_mask, list_images},
    error::{Result, ensure},
    progress::Progress,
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
    pub(super) fn find(&self, part: &str, progress: &dyn Progress) -> Result<[Vec<PathBuf>; 2]> {
        let is_category = |folder: &PathBuf| folder.join("train/good").is_dir() && folder.join("test").is_dir();
        let (mut normal, mut abnormal) = (Vec::new(), Vec::new());
        for folder in &self.normal {
            let folder = if is_category(folder) { folder.join(part).join("good") } else { folder.clone() };
            normal.extend(list_images(&folder, progress)?);
        }
        for folder in &self.abnormal {
            let folder = if is_category(folder) { folder.join("test") } else { folder.clone() };
            let good = (folder.file_name().is_some_and(|name| name == "test") && folder.join("good").is_dir())
                .then(|| folder.join("good"));
            let images: Vec<_> = list_images(&folder, progress)?
                .into_iter()
                .filter(|image| good.as_ref().is_none_or(|good| !image.starts_with(good)))
                .collect();
            ensure!(!images.is_empty(), Data, "{} has only good images", folder.display());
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
