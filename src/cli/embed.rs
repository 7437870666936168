use std::path::PathBuf;

use clap::Args;

use super::{context::Context, terminal::print_row};
use crate::{concepts::Embedder, error::Result, files::path_field, nn::Array};

/// Prints each image's latent mean, as CSV. In patch mode it is that of the most unusual patch.
#[derive(Args)]
#[command(after_help = "Example:\n  gvae embed model.safetensors images/ > latent.csv")]
pub struct Embed {
    /// From `gvae train` or `gvae concepts fit`
    model: PathBuf,
    /// Files and folders
    #[arg(required = true)]
    paths: Vec<PathBuf>,
}

/// Prints `path,z1,...`, with a `cluster` after the path if there are clusters.
pub fn print_points(paths: &[PathBuf], clusters: Option<&[usize]>, points: &Array) -> Result<()> {
    let names = ["path"]
        .into_iter()
        .chain(clusters.map(|_| "cluster"))
        .map(String::from)
        .chain((1..=points.width()).map(|axis| format!("z{axis}")));
    print_row(names.map(Vec::from))?;
    paths.iter().zip(points.rows()).enumerate().try_for_each(|(index, (path, point))| {
        let figures =
            clusters.map(|clusters| clusters[index].to_string()).into_iter().chain(point.iter().map(f32::to_string));
        print_row([path_field(path)].into_iter().chain(figures.map(Vec::from)))
    })
}

impl Embed {
    pub fn run(self, context: &Context) -> Result<()> {
        let (embedder, gpu, terminal) = (Embedder::load(&self.model)?, context.gpu()?, &context.terminal);
        let (paths, embedding) =
            embedder.embed(&context.session(&gpu)?, &context.images(&self.paths), false, &mut |error| {
                terminal.broken(&error)
            })?;
        terminal.clear();
        print_points(&paths, None, &embedding.latent)?;
        terminal.verdict()
    }
}
