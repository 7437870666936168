//! Heat maps as files.

use std::path::{Component, Path, PathBuf, absolute};

use rayon::prelude::*;

use super::picture::{png, with_heat};
use crate::{data::Image, detector::Detector, error::Result, files, nn::Array};

/// A folder that mirrors the scored images' folders, so that images of one name do not collide.
pub struct HeatMaps {
    folder: PathBuf,
    /// How many components all the images' folders start with.
    shared: usize,
}

impl HeatMaps {
    /// For these images, of which there is at least one.
    pub fn new(folder: PathBuf, images: &[PathBuf]) -> Result<Self> {
        files::check_writable(&folder.join("heat.png"))?;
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
        Ok(Self { folder, shared })
    }

    /// Writes several at once, on all cores.
    pub fn write_all(&self, detector: &Detector, images: Vec<(PathBuf, Array)>) -> Result<()> {
        images.into_par_iter().try_for_each(|(image, map)| self.write(detector, &image, &map))
    }

    /// Writes an image at its own size with its map laid over it.
    pub fn write(&self, detector: &Detector, image: &Path, map: &Array) -> Result<()> {
        let whole = absolute(image)?;
        // `..` must not lead out of the folder.
        let names = whole
            .components()
            .skip(self.shared)
            .map(|part| if let Component::Normal(name) = part { name } else { "_".as_ref() });
        let pixels = detector.description.design.preprocessing.with_white(Image::open(image)?)?;
        let heated = with_heat(&pixels.to_display(), &detector.heat(map, pixels.size())?);
        files::replace(&files::with_suffix(&self.folder.join(names.collect::<PathBuf>()), ".heat.png"), png(&heated)?)
    }
}
