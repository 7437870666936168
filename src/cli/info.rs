use std::path::PathBuf;

use clap::Args;

use super::terminal::{print, print_json};
use crate::{
    concepts::{Concepts, Embedder},
    data::{Preprocessing, Resize},
    detector::{Description, Detector},
    error::Result,
    methods::Architecture,
};

/// Shows how a model was trained, on what, and its threshold.
#[derive(Args)]
#[command(after_help = "Example:\n  gvae info model.safetensors")]
pub struct Info {
    /// From `gvae train` or `gvae concepts fit`
    model: PathBuf,
    /// Prints its whole description as JSON
    #[arg(long)]
    json: bool,
}

pub fn threshold(detector: &Detector) -> String {
    let Description { threshold, false_alarm_rate, .. } = detector.description;
    format!(
        "threshold {threshold}: on average over trainings, at most {:.1}% of new good images like these are over it",
        100.0 * false_alarm_rate
    )
}

pub fn spectrum(concepts: &Concepts) -> String {
    let totals = concepts.description.spectrum.iter().take(10).scan(0.0, |total, share| {
        *total += 100.0 * share;
        Some(format!("{total:.0}%"))
    });
    format!("the code's variance along its first 1 to 10 principal axes: {}", totals.collect::<Vec<_>>().join(", "))
}

fn input(Preprocessing { channels, white, resize, .. }: Preprocessing) -> String {
    let depth = white.map_or(String::from("8 bits"), |white| format!("16 bits with white at {white}"));
    let size = match resize {
        Resize::Square(side) => format!("whole at {side} x {side}"),
        Resize::Scaled { typical: [short, long], scale, .. } => format!("in patches at {scale:.3} of {long} x {short}"),
    };
    format!("input     {}, {depth}, {size}", if channels == 1 { "grey" } else { "colour" })
}

fn detector(detector: &Detector) -> String {
    let Description { design, combination, training, .. } = &detector.description;
    let (Architecture { width, latent, .. }, [train, validation, calibration]) =
        (design.model.architecture, training.normal);
    let terms: Vec<_> =
        combination.terms.iter().map(|term| format!("{:.3} {}", term.gain, term.signal.name())).collect();
    let phases: Vec<_> = detector.losses().map(|(label, losses)| format!("{label}: {} steps", losses.len())).collect();
    [
        format!(
            "detector  method {}{}",
            design.method,
            design
                .extractor
                .backbone()
                .map(|backbone| format!(", on {} features", backbone.title()))
                .unwrap_or_default()
        ),
        input(design.preprocessing),
        format!("network   width {width}, latent size {latent}"),
        format!("normal    {train} images for training, {validation} for validation, {calibration} for calibration"),
        format!("abnormal  {} images for training, {} for validation", training.abnormal[0], training.abnormal[1]),
        format!("training  {}", phases.join("; ")),
        format!(
            "run       gvae {}, seed {}, {}, on {}",
            training.version, training.seed, training.precision, training.adapter
        ),
        format!("score     {}", terms.join(" + ")),
        threshold(detector),
    ]
    .join("\n")
}

impl Info {
    pub fn run(self) -> Result<()> {
        match (Embedder::load(&self.model)?, self.json) {
            (Embedder::Detector(model), true) => print_json(&model.description),
            (Embedder::Concepts(model), true) => print_json(&model.description),
            (Embedder::Detector(model), false) => print(detector(&model)),
            (Embedder::Concepts(model), false) => {
                let about = &model.description;
                print(format_args!(
                    "concepts  latent size {}{}",
                    about.latent,
                    if about.pretrained { ", on ResNet-18 features" } else { "" }
                ))?;
                print(input(about.preprocessing))?;
                print(format_args!("run       {} images, seed {}, on {}", about.images, about.seed, about.adapter))?;
                print(spectrum(&model))
            }
        }
    }
}
