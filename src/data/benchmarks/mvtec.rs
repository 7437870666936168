//! MVTec AD as the paper uses it: objects whole, and textures as patches that their masks label.

use std::path::{Path, PathBuf};

use super::{Collector, Dataset, Part, subfolders};
use crate::{
    data::{Image, Mask, each_in_order, find_images, find_mask},
    error::{Result, ensure, error},
    nn::Depth,
    progress::Progress,
    reference::indices,
};

const TEXTURES: [&str; 5] = ["carpet", "grid", "leather", "tile", "wood"];
const PATCH: usize = 64;
const GOOD: &str = "good";

/// A sparse grid of a good image's patches, or those of a bad one that its mask covers half of.
fn patches(path: &Path, good: bool) -> Result<Vec<Image>> {
    let image = Image::open(path)?;
    ensure!(image.height.min(image.width) >= PATCH, Data, "{} is smaller than a patch", path.display());
    let stride = if good { 3 * PATCH } else { PATCH / 2 };
    let mut corners: Vec<_> =
        indices(image.size().map(|side| (side - PATCH) / stride + 1)).map(|at| at.map(|at| at * stride)).collect();
    if !good {
        let mask = find_mask(path, None).ok_or_else(|| error!(Data, "{} has no mask", path.display()))?;
        let marked = Mask::open(&mask, image.size())?.coverage(image.size());
        let in_patch = |[top, left]: [usize; 2]| {
            indices([PATCH; 2]).filter(|[y, x]| marked[(top + y) * image.width + left + x] >= 0.5).count()
        };
        corners.retain(|&corner| 2 * in_patch(corner) >= PATCH * PATCH);
    }
    Ok(corners.into_iter().map(|corner| image.crop(corner, PATCH)).collect())
}

pub(super) fn load(folder: &Path, side: usize, progress: &dyn Progress) -> Result<Dataset> {
    let mut categories = subfolders(folder)?;
    categories.extend(
        std::path::absolute(folder)?
            .file_name()
            .map(|name| (name.to_string_lossy().into_owned(), folder.to_owned()))
            .filter(|_| folder.join("train").is_dir()),
    );
    categories.retain(|_, category| category.join("train").join(GOOD).is_dir());
    ensure!(!categories.is_empty(), Data, "no folder there has train/good");
    let (mut collector, mut problems) = (Collector::new(side, 3, Depth::U8), Vec::new());
    for (name, category) in categories {
        let mut files: Vec<(PathBuf, String, Part)> = find_images(&category.join("train"))?
            .into_iter()
            .map(|path| (path, GOOD.to_owned(), Part::Train))
            .collect();
        for (kind, folder) in subfolders(&category.join("test"))? {
            // Defects are published only for testing, so those that are labelled for training come from there too.
            files.extend(
                find_images(&folder)?
                    .into_iter()
                    .map(|path| (path, kind.clone(), if kind == GOOD { Part::Test } else { Part::Any })),
            );
        }
        let read = |(path, kind, _): &(PathBuf, String, Part)| {
            if TEXTURES.contains(&name.as_str()) { patches(path, kind == GOOD) } else { Ok(vec![Image::open(path)?]) }
        };
        progress.begin(&format!("reading {name}"), files.len());
        each_in_order(&files, read, |index, images| {
            images?
                .into_iter()
                .try_for_each(|image| collector.add(&files[index].1, files[index].2, Some(index), image))?;
            progress.advance(index + 1)
        })?;
        problems.push(collector.take_problem(&name, GOOD, |types| types.div_ceil(2))?);
    }
    Ok(Dataset { store: collector.store, problems })
}
