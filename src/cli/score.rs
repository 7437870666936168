use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use gvae::{
    detector::{Detector, Scorer},
    files::path_field,
    progress::Progress,
    report::HeatMaps,
};

use crate::{context::Context, terminal::print_row};

/// Scores images, as CSV. A broken one is reported, and the rest are scored.
#[derive(Args)]
#[command(after_help = "Example:\n  gvae score model.safetensors new/ --heatmaps maps/ > scores.csv")]
pub struct Score {
    /// From `gvae train`
    model: PathBuf,
    /// Files and folders
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// Also writes each image with its heat map, as NAME.heat.png
    #[arg(long, value_name = "DIR")]
    heatmaps: Option<PathBuf>,
}

impl Score {
    pub fn run(self, context: &Context) -> Result<()> {
        let (detector, paths, terminal) =
            (Detector::load(&self.model)?, context.images(&self.paths), &context.terminal);
        if paths.is_empty() {
            return terminal.verdict();
        }
        let (gpu, mut done) = (context.gpu()?, 0);
        let heat_maps = self.heatmaps.map(|folder| HeatMaps::new(folder, &paths)).transpose()?;
        let mut scorer = Scorer::new(&context.session(&gpu)?, &detector)?;
        print_row(["path", "score", "p_value", "abnormal"].map(Vec::from))?;
        terminal.begin_unless_printing("scoring", paths.len());
        scorer.assess_files(&paths, |path, result| {
            match result {
                Ok((assessment, _)) => {
                    let figures =
                        [assessment.score.to_string(), assessment.p_value.to_string(), assessment.abnormal.to_string()];
                    print_row([path_field(path)].into_iter().chain(figures.map(Vec::from)))?;
                    heat_maps.iter().try_for_each(|heat_maps| heat_maps.write(&detector, path, &assessment.map))?;
                }
                Err(error) => terminal.broken(&error),
            }
            done += 1;
            terminal.advance(done)
        })?;
        terminal.verdict()
    }
}
