use std::path::PathBuf;

use clap::Args;

use crate::{detector::Detector, error::Result, files::Output};

/// Writes the whole detector as ONNX, from resizing to the threshold.
#[derive(Args)]
#[command(after_help = "Example:\n  gvae export model.safetensors --onnx model.onnx")]
pub struct Export {
    /// From `gvae train`
    model: PathBuf,
    /// The file to write
    #[arg(long, value_name = "FILE")]
    onnx: PathBuf,
}

impl Export {
    pub fn run(self) -> Result<()> {
        let detector = Detector::load(&self.model)?;
        Output::Onnx.write(&self.onnx, detector.to_onnx()?)?;
        super::terminal::tell(format_args!("saved {}", self.onnx.display()));
        Ok(())
    }
}
