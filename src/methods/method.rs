//! The methods, each as a setting of ss-gVAE's model.

use serde::{Deserialize, Serialize};

use super::{ImageTerm, LatentTerm, Model};

/// A way to detect anomalies.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum Method {
    /// What `gvae train` does without options: ss-gVAE's network, scored in several ways at once.
    Default,
    /// The paper's method, scored by the norm of the latent mean.
    SsGvae,
    /// ss-gVAE with a squared norm in place of the variational latent term.
    A1,
    /// A1 with a squared error in place of the image's generalized Gaussian.
    A2,
    /// A2 without the latent term.
    A3,
    /// A2 without the decoder.
    A4,
    /// Deep SAD.
    DeepSad,
    /// Deep SVDD, which uses no labels.
    DeepSvdd,
    /// SSAD on an autoencoder's code.
    SsadHybrid,
    /// A one-class SVM on an autoencoder's code, which uses no labels.
    OcsvmHybrid,
    /// An autoencoder that is also trained to reconstruct outliers badly.
    SsDcae,
    /// A binary classifier, which needs labels.
    Binclass,
}

impl std::fmt::Display for Method {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Method {
    /// Whether it trains on labelled outliers.
    pub(crate) fn uses_labels(self) -> bool {
        !matches!(self, Self::DeepSvdd | Self::OcsvmHybrid)
    }

    /// Its network and final loss, as settings of ss-gVAE's.
    pub(crate) fn model(self, full: Model) -> Model {
        use ImageTerm::*;
        use LatentTerm::*;
        let (latent_term, image_term, biases) = match self {
            Self::Default | Self::SsGvae => (Variational, Gg, true),
            Self::A1 => (SquaredNorm, Gg, true),
            Self::A2 => (SquaredNorm, Squared, true),
            Self::A3 => (Free, Squared, true),
            // With biases, a constant encoding would be a perfect one.
            Self::A4 => (SquaredNorm, Absent, false),
            Self::DeepSad | Self::DeepSvdd => (Centre, Absent, false),
            Self::SsadHybrid | Self::OcsvmHybrid | Self::SsDcae => (Free, Squared, false),
            Self::Binclass => (Classes, Absent, true),
        };
        Model {
            latent_term,
            image_term,
            biases,
            image_weight: if image_term == Gg { full.image_weight } else { 1.0 },
            ..full
        }
    }
}
