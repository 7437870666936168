use std::path::PathBuf;

use clap::{
    Args,
    builder::{PossibleValuesParser, TypedValueParser},
};

use super::context::{Context, Features};
use crate::{
    detector::{Detector, Folders, Framing, Options},
    error::Result,
    files::{Kind, Output},
    methods::Method,
    progress::Progress,
};

/// Trains a detector. Good images alone are enough. For photographs it downloads a pretrained network once, unless it is given `--features`.
#[derive(Args)]
#[command(after_help = "Examples:
  gvae train --normal good/ --out model.safetensors
  gvae train --normal good/ --abnormal bad/ --masks masks/ --features none --out model.safetensors")]
pub struct Train {
    /// Normal images, or an MVTec category
    #[arg(long, required = true, num_args = 1.., value_name = "DIR")]
    normal: Vec<PathBuf>,
    /// Known anomalies
    #[arg(long, num_args = 1.., value_name = "DIR")]
    abnormal: Vec<PathBuf>,
    /// Their masks, named NAME.png or NAME_mask.png
    #[arg(long, requires = "abnormal", value_name = "DIR")]
    masks: Option<PathBuf>,
    /// The model file to write
    #[arg(long, value_name = "MODEL")]
    out: PathBuf,
    /// The share of normal images that may be called abnormal [default: 0.05]
    #[arg(long, value_name = "RATE")]
    false_alarm_rate: Option<f64>,
    #[command(flatten)]
    features: Features,
    /// Continues from MODEL.checkpoint, and fails if that is damaged or from another run
    #[arg(long)]
    resume: bool,
    /// ss-gvae is the paper's own: three stages, scored by the norm of the latent mean
    #[arg(long, default_value = "default", value_parser = PossibleValuesParser::new(["default", "ss-gvae"])
        .map(|name| if name == "default" { Method::Default } else { Method::SsGvae }))]
    method: Method,
    #[command(flatten)]
    sizes: Sizes,
}

#[derive(Args)]
#[command(next_help_heading = "Settings that otherwise follow from the data")]
struct Sizes {
    /// How images are looked at
    #[arg(long)]
    mode: Option<Framing>,
    /// The side in pixels that images are brought to
    #[arg(long)]
    size: Option<usize>,
    /// The channels of the network's first block
    #[arg(long)]
    width: Option<usize>,
    /// The latent dimension
    #[arg(long)]
    latent: Option<usize>,
    /// Steps of training
    #[arg(long)]
    steps: Option<usize>,
    /// Images or patches in a step
    #[arg(long)]
    batch: Option<usize>,
    /// Adam's peak learning rate
    #[arg(long, value_name = "RATE")]
    learning_rate: Option<f32>,
    /// The weight of normal images against anomalies: over 0 and under 1
    #[arg(long)]
    eta: Option<f32>,
    /// Latent draws for each image
    #[arg(long, default_value_t = 1)]
    draws: usize,
}

impl Train {
    pub fn run(self, context: &Context) -> Result<()> {
        Output::Model(Kind::Detector).check(&self.out)?;
        let Sizes { mode: framing, size, width, latent, steps, batch, learning_rate: rate, eta, draws } = self.sizes;
        let (method, false_alarm_rate, pretrained, seed) =
            (self.method, self.false_alarm_rate, self.features.load(context)?, context.seed);
        let options = Options {
            method,
            framing,
            size,
            width,
            latent,
            steps,
            batch,
            rate,
            eta,
            draws,
            false_alarm_rate,
            pretrained,
            choose_pretrained: !self.features.is_given(),
            without: Vec::new(),
            seed,
        };
        options.validate()?;
        let folders = Folders { normal: self.normal, abnormal: self.abnormal, masks: self.masks };
        let detector = context.checkpointed(&context.gpu()?, &self.out, self.resume, |session| {
            let detector = Detector::train(session, &folders, &options)?;
            detector.save(&self.out).map(|()| detector)
        })?;
        context.terminal.note(&super::info::threshold(&detector));
        Ok(())
    }
}
