//! The ss-gVAE paper's protocol: methods by γ by normal classes by repeats.

mod grid;
mod preset;
mod protocol;
mod results;
mod run;
mod testbed;

pub use grid::Grid;
pub use preset::Preset;
pub use protocol::Draw;
pub use results::{Outcome, Results};
use serde::{Deserialize, Serialize};

use crate::{data::benchmarks::Name, detector::Parts, kernels::Precision};

/// What the runs in one folder of results have in common.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Settings {
    /// The data set.
    pub dataset: Name,
    /// The share of the unlabelled training images that are really outliers.
    pub pollution: f64,
    /// Steps of training for one value of η, unless they follow from the data.
    pub steps: Option<usize>,
    /// The channels of the first block, unless they follow from the data.
    pub width: Option<usize>,
    /// The latent dimension, unless it is the paper's.
    pub latent: Option<usize>,
    /// The most training images of each class.
    pub limit: Option<usize>,
    /// Whether to test on held-out training images, leaving the test set untouched.
    pub development: bool,
    /// Whether the methods see pretrained features in place of pixels.
    pub pretrained: bool,
    /// The parts of the default method that are left out.
    pub without: Vec<Parts>,
    /// Of training.
    pub precision: Precision,
    /// Of every random choice.
    pub seed: u64,
}

impl Name {
    /// The paper's pollution.
    pub fn pollution(self) -> f64 {
        if self == Self::Malaria { 0.1 } else { 0.2 }
    }

    /// The normal classes that the paper's mean is over.
    pub(crate) fn classes(self) -> usize {
        match self {
            Self::Mnist | Self::FashionMnist | Self::Cifar10 => 10,
            Self::Mvtec => 15,
            Self::Malaria | Self::Synthetic | Self::Folder => 1,
        }
    }

    /// The paper's latent dimension, where it states one.
    fn latent(self) -> Option<usize> {
        match self {
            Self::Mnist => Some(32),
            Self::FashionMnist => Some(64),
            Self::Cifar10 | Self::Mvtec | Self::Malaria => Some(128),
            Self::Synthetic | Self::Folder => None,
        }
    }
}
