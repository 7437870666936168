//! A folder of class folders.

use std::path::Path;

use super::{Collector, Dataset, Part, SIDE, subfolders};
use crate::{
    data::{Preprocessing, Resize, Survey, each_in_order, find_images},
    error::{Result, ensure},
    nn::Depth,
    progress::Progress,
};

pub(super) fn load(folder: &Path, side: usize, progress: &dyn Progress) -> Result<Dataset> {
    let [train, test] = ["train", "test"].map(|part| folder.join(part));
    let parts = if train.is_dir() && test.is_dir() {
        vec![(train, Part::Train), (test, Part::Test)]
    } else {
        vec![(folder.to_owned(), Part::Any)]
    };
    let (mut paths, mut labels) = (Vec::new(), Vec::new());
    for (root, part) in parts {
        let classes = subfolders(&root)?;
        ensure!(classes.len() >= 2, Data, "{} needs a folder for each class, and at least two", root.display());
        for (class, folder) in classes {
            paths.extend(find_images(&folder)?);
            labels.resize(paths.len(), (class, part));
        }
    }
    let survey = Survey::of(&paths, progress)?;
    let side = side.min(survey.typical_size().into_iter().fold(SIDE, usize::max));
    let (preprocessing, originals) = (Preprocessing::new(&survey, Resize::Square(side)), survey.originals());
    let mut collector =
        Collector::new(side, survey.channels(), preprocessing.white.map_or(Depth::U8, |_| preprocessing.depth()));
    progress.begin("reading images", paths.len());
    each_in_order(
        &paths,
        |path| preprocessing.read(path),
        |index, read| {
            collector.add(&labels[index].0, labels[index].1, Some(originals[index]), read?)?;
            progress.advance(index + 1)
        },
    )?;
    Ok(collector.one_against_rest())
}
