//! Heat maps as files.

use std::{
    collections::HashSet,
    path::{Component, Path, PathBuf, absolute},
};

use rayon::prelude::*;

use super::picture::{png, with_heat};
use crate::{
    data::{HEAT_MAP_SUFFIX, Image},
    detector::Detector,
    error::{Error, Result, ensure},
    files::{self, Output},
    nn::Array,
};

/// A folder that mirrors the scored images' folders, so that images of one name do not collide.
pub struct HeatMaps {
    folder: PathBuf,
    /// How many components all the images' folders start with.
    shared: usize,
    /// The images that are named as heat maps are, by their real paths.
    namesakes: HashSet<PathBuf>,
}

impl HeatMaps {
    /// For these images, of which there is at least one.
    pub fn new(folder: PathBuf, images: &[PathBuf]) -> Result<Self> {
        Output::Png.check(&folder.join(HEAT_MAP_SUFFIX))?;
        let first = absolute(&images[0])?;
        let mut shared = first.components().count();
        for image in images {
            shared = shared.min(
                absolute(image)?
                    .parent()
                    .into_iter()
                    .flat_map(Path::components)
                    .zip(first.components())
                    .take_while(|(a, b)| a == b)
                    .count(),
            );
        }
        let real = images.iter().filter_map(|image| image.canonicalize().ok());
        Ok(Self { folder, shared, namesakes: real.filter(|image| crate::data::is_heat_map(image)).collect() })
    }

    /// Writes several at once, on all cores, and returns the errors of those that could not be written.
    pub fn write_all(&self, detector: &Detector, images: Vec<(PathBuf, Array)>) -> Vec<Error> {
        images.into_par_iter().filter_map(|(image, map)| self.write(detector, &image, &map).err()).collect()
    }

    /// Writes an image at its own size with its map laid over it.
    fn write(&self, detector: &Detector, image: &Path, map: &Array) -> Result<()> {
        let whole = absolute(image)?;
        // `..` must not lead out of the folder.
        let names = whole
            .components()
            .skip(self.shared)
            .map(|part| if let Component::Normal(name) = part { name } else { "_".as_ref() });
        let pixels = detector.description.design.preprocessing.with_white(Image::open(image)?)?;
        let heated = with_heat(&pixels.to_display(), &detector.heat(map, pixels.size())?);
        let path = files::with_suffix(&self.folder.join(names.collect::<PathBuf>()), HEAT_MAP_SUFFIX);
        let is_input = path.canonicalize().is_ok_and(|path| self.namesakes.contains(&path));
        ensure!(!is_input, Data, "{} is among the images, and a heat map would replace it", path.display());
        Output::Png.write(&path, png(&heated)?)
    }
}
