use std::path::PathBuf;

use clap::Args;

use super::{context::Context, terminal::print_row};
use crate::{
    detector::{Detector, Scorer},
    error::Result,
    files::path_field,
    progress::Progress,
    report::HeatMaps,
};

const MAPS_AT_ONCE: usize = 64;

/// Scores images, as CSV. A broken one is reported, and the rest are scored.
#[derive(Args)]
#[command(after_help = "Example:\n  gvae score model.safetensors new/ --heatmaps maps/ > scores.csv")]
pub struct Score {
    /// From `gvae train`
    model: PathBuf,
    /// Files and folders
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// Also writes each image with its heat map, as NAME.EXT.heat.png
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
        let (gpu, mut done, mut maps) = (context.gpu()?, 0, Vec::new());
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
                    maps.push((path.to_owned(), assessment.map));
                }
                Err(error) => terminal.broken(&error),
            }
            done += 1;
            if maps.len() == MAPS_AT_ONCE || done == paths.len() {
                let maps = std::mem::take(&mut maps);
                let errors = heat_maps.as_ref().map(|heat_maps| heat_maps.write_all(&detector, maps));
                errors.iter().flatten().for_each(|error| terminal.broken(error));
            }
            terminal.advance(done)
        })?;
        terminal.verdict()
    }
}
