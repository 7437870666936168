//! Looking through a collection before training.

use std::{collections::HashMap, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{Image, each_in_order};
use crate::{
    error::{Result, bail},
    nn::{Array, Depth},
    progress::Progress,
};

/// Names an image by its pixels, whatever its file is called and however it is encoded.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(into = "String", try_from = "String")]
pub struct ImageId(pub u64);

impl ImageId {
    /// `docs/model-format.md` specifies it.
    pub fn of(image: &Image) -> Self {
        let mut hasher = blake3::Hasher::new();
        for size in [image.height, image.width, image.channels] {
            hasher.update(&(size as u64).to_le_bytes());
        }
        let hash = hasher.update(&image.bytes).finalize();
        Self(u64::from_be_bytes(std::array::from_fn(|byte| hash.as_bytes()[byte])))
    }
}

impl From<ImageId> for String {
    fn from(id: ImageId) -> Self {
        format!("{:016x}", id.0)
    }
}

impl TryFrom<String> for ImageId {
    type Error = std::num::ParseIntError;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        u64::from_str_radix(&text, 16).map(Self)
    }
}

const THUMBNAIL: usize = 16;

/// An image in grey and very small, over its brightness.
fn thumbnail(image: &Image) -> Vec<f32> {
    let small = image.converted([THUMBNAIL; 2], 1, u16::MAX);
    let brightness = small.mean().max(1e-4);
    small.values().map(|value| value / brightness).collect()
}

/// What an image is like.
#[derive(Clone, Debug)]
pub struct Surveyed {
    pub id: ImageId,
    /// Height and width.
    pub size: [usize; 2],
    channels: usize,
    /// Its lowest and highest level, if it has 16 bits.
    range: Option<[f32; 2]>,
    is_float: bool,
    thumbnail: Vec<f32>,
}

/// What a collection is like.
#[derive(Clone, Debug)]
pub struct Survey {
    pub images: Vec<Surveyed>,
}

impl Survey {
    /// Decodes every file. If some are broken, the error lists them all.
    pub fn of(paths: &[PathBuf], progress: &dyn Progress) -> Result<Self> {
        let describe = |path: &PathBuf| {
            Image::open(path).map(|image| Surveyed {
                id: ImageId::of(&image),
                size: image.size(),
                channels: image.channels,
                range: (image.depth.bytes() == 2).then(|| image.sound_range()),
                is_float: image.depth == Depth::F32,
                thumbnail: thumbnail(&image),
            })
        };
        let mut images = Vec::new();
        let mut broken = Vec::new();
        progress.begin("checking images", paths.len());
        each_in_order(paths, describe, |index, described| {
            match described {
                Ok(image) => images.push(image),
                Err(error) => broken.push(format!("\n  {error}")),
            }
            progress.advance(index + 1)
        })?;
        if !broken.is_empty() {
            bail!(Image, "{} of {} images cannot be read:{}", broken.len(), paths.len(), broken.concat());
        }
        Ok(Self { images })
    }

    /// The survey of only these images.
    pub fn select(&self, images: &[usize]) -> Self {
        Self { images: images.iter().map(|&image| self.images[image].clone()).collect() }
    }

    /// For each image, the index of the first that has the same pixels.
    pub fn originals(&self) -> Vec<usize> {
        let mut first = HashMap::new();
        self.images.iter().enumerate().map(|(index, image)| *first.entry(image.id).or_insert(index)).collect()
    }

    /// A row for each image, by which near-copies can be told.
    pub fn thumbnails(&self) -> Array {
        Array::matrix(self.images.iter().flat_map(|image| &image.thumbnail).copied().collect(), THUMBNAIL * THUMBNAIL)
    }

    /// 3 if any image has colour, else 1.
    pub fn channels(&self) -> usize {
        self.images.iter().map(|image| image.channels).max().unwrap_or(1)
    }

    /// The lowest and the highest level in any 16-bit image. Floats alone count as such images at their full range.
    pub fn range_of_16_bits(&self) -> Option<[f32; 2]> {
        let both = |[low, high]: [f32; 2], [lowest, highest]: [f32; 2]| [lowest.min(low), highest.max(high)];
        let of_floats = self.images.iter().any(|image| image.is_float).then_some([0.0, 65_535.0]);
        self.images.iter().filter_map(|image| image.range).reduce(both).or(of_floats)
    }

    /// The size of the image with the median area.
    pub fn typical_size(&self) -> [usize; 2] {
        let mut sizes: Vec<_> = self.images.iter().map(|image| image.size).collect();
        *sizes.select_nth_unstable_by_key(self.images.len() / 2, |&[height, width]| (height * width, height)).1
    }
}
