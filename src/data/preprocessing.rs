//! From a decoded image to the one that a network sees.

use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Image, ImageStore, Survey, each_in_order};
use crate::{
    error::{Context, Result, ensure},
    nn::Depth,
    progress::Progress,
};

/// How images are brought to their working size.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Resize {
    /// Every image becomes a square of this side.
    Square(usize),
    /// Images keep their shape.
    Scaled {
        /// The short and the long side of a typical training image.
        typical: [usize; 2],
        /// Working pixels for each of its pixels.
        scale: f64,
        /// Working sides are multiples of this.
        grain: usize,
        /// Aspect ratios within this factor count as the same.
        same_shape: f64,
        /// Whether an image of the same shape is stretched to exactly the typical one.
        #[serde(default)]
        stretches: bool,
    },
}

impl Resize {
    /// An image of the typical shape is taken for the same view at another resolution, and gets the
    /// typical working size. Any other is taken for another view, and keeps the typical scale.
    pub fn working_size(self, [height, width]: [usize; 2]) -> [usize; 2] {
        match self {
            Self::Square(side) => [side; 2],
            Self::Scaled { typical: [short, long], scale, grain, same_shape, stretches } => {
                let shape = (height.max(width) * short) as f64 / (height.min(width) * long) as f64;
                let (size, zoom) = match shape.max(1.0 / shape) <= same_shape {
                    true if stretches => (if height > width { [long, short] } else { [short, long] }, 1.0),
                    true => ([height, width], short as f64 / height.min(width) as f64),
                    false => ([height, width], 1.0),
                };
                size.map(|side| {
                    ((side as f64 * (zoom * scale) / grain as f64 + 0.5) as usize).max(1).saturating_mul(grain)
                })
            }
        }
    }
}

/// The brightness that images are brought to, so that a lamp's drift changes no score.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Exposure {
    /// Of a working image's values.
    pub mean: f32,
    /// The most that they are multiplied or divided by.
    pub most_correction: f32,
}

impl Exposure {
    fn corrected(self, image: &Image, white: u16) -> Image {
        let gain = (self.mean / image.mean()).clamp(1.0 / self.most_correction, self.most_correction);
        image.relevelled(white, |level| gain * level)
    }
}

/// The one shape of frame in which a model has seen its part, always in the same place.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct View {
    /// The height and width of a typical one.
    pub size: [usize; 2],
    /// Aspect ratios within this factor count as the same.
    pub same_shape: f64,
}

impl View {
    /// Whether a frame of this height and width can show the same.
    pub fn takes(self, [height, width]: [usize; 2]) -> bool {
        let shape = (height as f64 * self.size[1] as f64) / (width as f64 * self.size[0] as f64);
        shape.max(1.0 / shape) <= self.same_shape
    }
}

/// Everything that is done to an image before the network.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Preprocessing {
    /// 1 or 3.
    pub channels: usize,
    /// For a model of 16-bit images, the level that stands for white.
    pub white: Option<u16>,
    /// What is added to 16-bit levels first, if the model's own went under zero.
    #[serde(default)]
    pub offset: u16,
    /// Whether a float of 1 is white. If not, it is level 65,535, as it was for formats 1 and 2.
    #[serde(default)]
    pub unit_floats: bool,
    /// For a grey model, the most that a channel of a working pixel may be from their mean. An image with more colour is refused.
    pub most_colour: Option<f32>,
    /// If it is set, a frame of another shape is refused.
    pub view: Option<View>,
    pub exposure: Option<Exposure>,
    /// The working size.
    pub resize: Resize,
}

impl Preprocessing {
    /// For 8-bit images.
    pub fn plain(channels: usize, resize: Resize) -> Self {
        Self {
            channels,
            white: None,
            offset: 0,
            unit_floats: true,
            most_colour: None,
            view: None,
            exposure: None,
            resize,
        }
    }

    /// For a collection. A 16-bit file often holds 10, 12 or 14 bits, so white is the least of those ranges that fits.
    pub fn new(survey: &Survey, resize: Resize) -> Self {
        let plain = Self::plain(survey.channels(), resize);
        let Some([lowest, highest]) = survey.range_of_16_bits() else { return plain };
        let offset = if lowest < 0.0 { (-lowest as u16).next_power_of_two() } else { 0 };
        let white =
            [0xff, 0x3ff, 0xfff, 0x3fff].into_iter().find(|&white| highest + f32::from(offset) <= f32::from(white));
        Self { white: white.or(Some(u16::MAX)), offset, ..plain }
    }

    /// Fails unless a file could have come from [`Self::new`].
    pub fn validate(&self) -> Result<()> {
        let sized = match self.resize {
            Resize::Square(side) => (1..=1024).contains(&side),
            Resize::Scaled { typical, scale, grain, same_shape, .. } => {
                (1..=1024).contains(&grain)
                    && same_shape >= 1.0
                    && typical.iter().all(|side| (1..1 << 16).contains(side))
                    && scale > 0.0
                    && scale <= 8.0
            }
        };
        ensure!(
            sized,
            Usage,
            "a whole image can be up to 1,024 pixels a side, and one in patches can be enlarged up to 8 times"
        );
        ensure!(
            matches!(self.channels, 1 | 3)
                && self.white != Some(0)
                && self.exposure.is_none_or(|to| to.mean > 0.0
                    && to.mean.is_finite()
                    && (1.0..=16.0).contains(&to.most_correction)),
            Usage,
            "the channels or the white level are out of range"
        );
        Ok(())
    }

    /// Working images have 16 bits, so that resizing loses nothing, and room for levels up to four times white.
    pub fn depth(&self) -> Depth {
        Depth::U16(self.working_white())
    }

    fn working_white(&self) -> u16 {
        if self.white.is_some_and(|white| white < u16::MAX) { 0x3fff } else { u16::MAX }
    }

    /// A decoded image with this model's white level.
    pub fn with_white(&self, mut image: Image) -> Result<Image> {
        if image.depth == Depth::F32 && !self.unit_floats {
            image = image.relevelled(u16::MAX, |value| 65_535.0 * value);
        }
        if matches!(image.depth, Depth::U16(u16::MAX) | Depth::I16) {
            ensure!(
                self.white.is_some() || image.levels().any(|level| level > 4095.0),
                Image,
                "it is a 16-bit image with no level over 4,095, and the model was trained on 8-bit images, so its white level is unknown; convert it as those were"
            );
            if self.offset > 0 || image.depth == Depth::I16 {
                image = image.relevelled(u16::MAX, |level| level + f32::from(self.offset));
            }
            image.depth = Depth::U16(self.white.unwrap_or(u16::MAX));
        }
        Ok(image)
    }

    /// The working image.
    pub fn apply(&self, image: Image) -> Result<Image> {
        ensure!(matches!(image.channels, 1 | 3), Image, "it has {} channels, not 1 or 3", image.channels);
        if let Some(view @ View { size: [height, width], .. }) = self.view {
            let [own_height, own_width] = image.size();
            ensure!(
                view.takes(image.size()),
                Image,
                "it is {own_width} x {own_height}, and the model knows its part only in frames of the shape of {width} x {height}; crop or turn it to that"
            );
        }
        let (size, image) = (self.resize.working_size(image.size()), self.with_white(image)?);
        ensure!(
            size[0].max(size[1]) < 1 << 16 && size[0] * size[1] <= 1 << 27,
            Image,
            "its working size, {} x {}, is too large",
            size[1],
            size[0]
        );
        if let Some(most) = self.most_colour.filter(|_| image.channels > self.channels) {
            let colours = Vec::from_iter(image.converted(size, 3, self.working_white()).values());
            let is_grey =
                |pixel: &[f32]| pixel.iter().all(|value| (value - pixel.iter().sum::<f32>() / 3.0).abs() <= most);
            ensure!(
                colours.chunks(3).all(is_grey),
                Image,
                "it has colour, which a model of grey images cannot judge; make it grey, or train on colour images"
            );
        }
        let working = image.converted(size, self.channels, self.working_white());
        Ok(self.exposure.map(|exposure| exposure.corrected(&working, self.working_white())).unwrap_or(working))
    }

    /// A file's working image.
    pub fn read(&self, path: &Path) -> Result<Image> {
        self.apply(Image::open(path)?).with_context(|| path.display().to_string())
    }

    /// The working images of files, in order.
    pub fn read_all(&self, paths: &[PathBuf], progress: &dyn Progress) -> Result<ImageStore> {
        let mut store = ImageStore::new(self.channels, self.depth());
        progress.begin("reading images", paths.len());
        each_in_order(
            paths,
            |path| self.read(path),
            |index, read| {
                store.push(&read?)?;
                progress.advance(index + 1)
            },
        )?;
        Ok(store)
    }
}
