//! What turns windows into the feature maps that signals read. A new one is a file here, and a name in the list.

mod backbone;
mod dinov2;
mod encoder;
mod pair;
mod pretrained;
mod resnet18;

pub use backbone::{Backbone, BackboneRunner, summarise};
pub use dinov2::Dinov2;
pub use encoder::Encoder;
pub use pretrained::Pretrained;
use pretrained::{Release, Source};
pub use resnet18::Resnet18;

use super::{
    Design, Framing, Options,
    learn::{Learning, Lesson},
    parts::parts,
    signals::Signal,
};
use crate::{
    data::Tiling,
    error::Result,
    methods::{Budget, Encoding, Model},
    nn::{Init, Network},
    tape::Tensor,
};

parts! {
    /// An extractor, with the settings that a model file keeps for it.
    Extractor: Extract, tag "name", [encoder::Encoder, resnet18::Resnet18, dinov2::Dinov2, pair::Pair]
}

/// The pretrained networks that are on the list.
fn sources() -> impl Iterator<Item = &'static Source> {
    each!(<Part as Extract>::source()).into_iter().flatten()
}

/// The name of the matrix and bias that whiten cells' features.
pub const PROJECTION: &str = "projection";
/// In a new detector, cells' features are projected onto at most this many principal axes.
const MOST_DIMENSIONS: usize = 128;

/// What an extractor gives for a batch of windows.
#[derive(Clone, Copy)]
pub struct FeatureMaps {
    /// What the ss-gVAE takes.
    pub input: Tensor,
    /// What its encoder makes of that.
    pub encoding: Encoding,
    /// The features of each cell in a window's middle.
    pub features: Tensor,
    /// The same, whitened, with a row for each cell.
    pub cells: Tensor,
    /// One row for each window.
    pub summary: Tensor,
}

/// A run of a cell's features that is whitened by itself.
#[derive(Clone, Copy)]
pub struct Share {
    pub channels: usize,
    /// The principal axes that it keeps.
    pub dimensions: usize,
    /// Its spread after whitening, over that of the first.
    pub weight: f32,
}

impl Share {
    /// All of so many features.
    pub fn all(channels: usize) -> Self {
        Self { channels, dimensions: MOST_DIMENSIONS.min(channels), weight: 1.0 }
    }
}

/// An extractor's part of a new design.
pub struct Outline {
    pub tiling: Tiling,
    pub model: Model,
    pub dimensions: usize,
}

/// What an extractor does. A pretrained network needs only to be a [`Backbone`].
pub trait Extract {
    /// Where its weights come from, if it has any before it learns.
    fn source() -> Option<&'static Source>
    where
        Self: Sized,
    {
        None
    }

    /// The frozen network that runs first. Its features then stand in for the working image.
    fn backbone(&self) -> Option<&dyn Backbone> {
        None
    }

    /// For working images with this long side and these channels.
    fn outline(&self, options: &Options, framing: Framing, side: usize, channels: usize) -> Outline;

    /// The longest part of its training.
    fn lesson<'a>(&self, design: &'a Design, signals: &'a [Signal], budget: &Budget) -> Lesson<'a>;

    /// Trains the ss-gVAE, and fits the projection.
    fn learn(&self, learning: &mut Learning<'_, '_>) -> Result<()>;

    /// Fails if its settings, which may come from a damaged file, do not fit the design.
    fn check(&self, design: &Design) -> Result<()>;

    fn record(&self, network: &mut Network, design: &Design, windows: Tensor) -> FeatureMaps;
}

fn whiten(network: &mut Network, design: &Design, features: Tensor) -> Tensor {
    let cells = network.dense_layer(PROJECTION, features.as_rows(), design.dimensions, Init::ZERO);
    network.bias_layer(PROJECTION, cells)
}
