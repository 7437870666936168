//! The ways to measure how unusual each cell of an image is. A new one is a file here, and a name in the list.

mod average;
mod blocks;
mod contrast;
mod defect;
mod features;
mod latent;
mod layout;
mod leaning;
mod likelihood;
mod place;
mod position;
mod presence;
mod rotation;

pub use features::Features;

use super::{
    Design, Known, Options,
    bank::Recipe,
    graph::Scene,
    learn::{Learning, Lesson},
    parts::parts,
};
use crate::{
    data::Image,
    error::Result,
    methods::{Budget, Encoding},
    nn::{Array, Network, Weights},
    onnx::{Builder, Value},
    tape::Tensor,
};

parts! {
    /// A signal, with the settings that a model file keeps for it. They learn in this order.
    Signal: Measure, tag "signal", [
        latent::Latent,
        likelihood::Likelihood,
        features::Features,
        layout::Layout,
        defect::Defect,
        rotation::Rotation,
        position::Position,
        contrast::Contrast,
        place::Place,
        average::Average,
        leaning::Leaning,
        presence::Presence,
    ]
}

/// What is known of a new detector before it learns.
#[derive(Clone, Copy)]
pub struct Brief<'a> {
    pub design: &'a Design,
    pub options: &'a Options,
    /// Whether there are anomalies to learn from.
    pub labelled: bool,
}

impl<'a> Brief<'a> {
    pub fn new(design: &'a Design, options: &'a Options, known: &Known) -> Self {
        Self { design, options, labelled: !known.abnormal_training.is_empty() }
    }

    /// The signals that such a detector starts with.
    pub fn signals(&self) -> Vec<Signal> {
        each!(Part::propose(self).map(Signal::from)).into_iter().flatten().collect()
    }
}

/// What a signal does, in the order in which it is asked. Only [`Self::record`] has a say in a saved model's scores.
pub trait Measure {
    /// The signal with today's settings, if it may be of use to such a detector.
    fn propose(brief: &Brief<'_>) -> Option<Self>
    where
        Self: Sized;

    /// Its part of the loss while the encoder learns from patches with synthetic defects, whose cells have these labels.
    fn joint_loss(
        &self,
        _network: &mut Network,
        _design: &Design,
        _encoding: Encoding,
        _cell_labels: Tensor,
    ) -> Option<Tensor> {
        None
    }

    /// The training of a network of its own.
    fn lesson<'a>(&self, _design: &'a Design, _budget: &Budget) -> Option<Lesson<'a>> {
        None
    }

    /// Fits its arrays, once the extractor has learned. Returns whether it has proved worth keeping.
    fn learn(&self, learning: &mut Learning<'_, '_>) -> Result<bool> {
        if let Some(lesson) = self.lesson(learning.design(), &learning.budget()) {
            learning.take(&lesson)?;
        }
        Ok(true)
    }

    /// The bank of normal features that it searches.
    fn bank(&self, _brief: &Brief<'_>) -> Option<Recipe> {
        None
    }

    /// How it counts in the score, before validation has a say. The weights come from development data.
    fn scale(&self, brief: &Brief<'_>) -> Scale;

    /// Records its map.
    fn record(&self, network: &mut Network, scene: &Scene<'_>) -> Map;
}

/// How a signal is brought to the scale of the others.
#[derive(Clone, Copy)]
pub enum Scale {
    /// By its mean and deviation on normal images, and then this weight.
    Standardised(f32),
    /// The same for one that says nothing short of a defect, so that its usual range counts as zero.
    OneSided(f32),
    /// By this gain alone.
    Fixed(f32),
}

/// One value for each cell, or several.
pub enum Map {
    /// For the middle of each window.
    OfWindows(Tensor),
    /// No function of a window, so the host computes it: from all of an image's whitened cells if they are given, or else from its pixels.
    OfImage(Option<Tensor>, Box<dyn OfImage>),
}

/// A signal that needs all of an image at once.
pub trait OfImage: Send + Sync {
    /// Fails unless its arrays are there and fit the design.
    fn check(&self, design: &Design, weights: &Weights) -> Result<()>;

    /// Its map, `[rows, columns]` at a resolution of its own.
    fn map(&self, weights: &Weights, image: &Image) -> Array;

    /// The same in ONNX, as `[rows, columns, 1]`.
    fn export(&self, g: &Builder, weights: &Weights, image: &Value) -> Value;
}
