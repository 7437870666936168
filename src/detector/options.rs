//! What a user can choose about a detector.

use serde::{Deserialize, Serialize};

use super::Pretrained;
use crate::{
    error::{Result, ensure},
    methods::Method,
};

/// How an image is looked at.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "lowercase")]
pub enum Framing {
    /// All at once, shrunk to a small square.
    Whole,
    /// As overlapping patches.
    Patches,
}

/// The parts of the default method for whole images that can be left out, to measure what each gives.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum Parts {
    /// Discounting likely pollution in the banks.
    Discount,
    /// The network that predicts how an image was turned.
    Rotation,
    /// Keeping likely pollution from that network.
    SettingAside,
    /// The direction from good images towards labelled and suspected anomalies.
    Contrast,
    /// Random shifts of the training images.
    Augmentation,
}

/// What a user can choose. Whatever is left out follows from the data.
#[derive(Clone, Debug)]
pub struct Options {
    /// [`Method::Default`] or [`Method::SsGvae`].
    pub method: Method,
    /// Whole images or patches.
    pub framing: Option<Framing>,
    /// The working side: of the square, or of a square with a typical image's area.
    pub size: Option<usize>,
    /// The channels of the network's first block.
    pub width: Option<usize>,
    /// The latent dimension.
    pub latent: Option<usize>,
    /// Steps of training.
    pub steps: Option<usize>,
    /// Windows in a step.
    pub batch: Option<usize>,
    /// The peak learning rate.
    pub rate: Option<f32>,
    /// η, in place of choosing it on validation data.
    pub eta: Option<f32>,
    /// Latent draws for each image.
    pub draws: usize,
    /// The share of normal images that may be called abnormal.
    pub false_alarm_rate: Option<f64>,
    /// A pretrained network whose features take the place of pixels.
    pub pretrained: Option<Pretrained>,
    /// Whether, without [`Self::pretrained`], the network that suits the images is downloaded and used. `gvae train` sets it unless it is given `--features`.
    pub choose_pretrained: bool,
    /// Parts to leave out.
    pub without: Vec<Parts>,
    /// Of every random choice.
    pub seed: u64,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            method: Method::Default,
            framing: None,
            size: None,
            width: None,
            latent: None,
            steps: None,
            batch: None,
            rate: None,
            eta: None,
            draws: 1,
            false_alarm_rate: None,
            pretrained: None,
            choose_pretrained: false,
            without: Vec::new(),
            seed: 0,
        }
    }
}

impl Options {
    /// Fails if an option is out of range.
    pub fn validate(&self) -> Result<()> {
        ensure!(
            matches!(self.method, Method::Default | Method::SsGvae),
            Usage,
            "a detector's method is default or ss-gvae, not {}",
            self.method
        );
        ensure!(
            self.pretrained.is_none() || self.method == Method::Default,
            Usage,
            "pretrained features need the default method"
        );
        let sizes = [
            ("size", self.size, 16..=4096),
            ("width", self.width, 1..=256),
            ("latent", self.latent, 1..=1024),
            ("batch", self.batch, 8..=1024),
        ];
        for (name, value, range) in
            sizes.into_iter().chain([("steps", self.steps, 10..=10_000_000), ("draws", Some(self.draws), 1..=16)])
        {
            ensure!(
                value.is_none_or(|value| range.contains(&value)),
                Usage,
                "the {name} must be from {} to {}",
                range.start(),
                range.end()
            );
        }
        for (name, value) in [
            ("learning rate", self.rate.map(f64::from)),
            ("η", self.eta.map(f64::from)),
            ("false-alarm rate", self.false_alarm_rate),
        ] {
            ensure!(value.is_none_or(|value| value > 0.0 && value < 1.0), Usage, "the {name} must be between 0 and 1");
        }
        Ok(())
    }

    pub(super) fn has(&self, part: Parts) -> bool {
        self.method == Method::Default && !self.without.contains(&part)
    }
}
