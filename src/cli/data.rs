use clap::{Subcommand, ValueEnum};

use super::{context::Context, terminal::print};
use crate::{
    data::benchmarks::{Manifest, Name},
    error::{Result, error},
};

/// Lists and downloads the benchmark data sets.
#[derive(Subcommand)]
pub enum Command {
    /// Lists them, with their credit and licence.
    List,
    /// Downloads one into the cache and verifies it. A file that is already there is only verified.
    #[command(after_help = "Example:\n  gvae data fetch fashion-mnist")]
    Fetch {
        /// The data set
        name: Name,
        /// Takes the files from this URL and not from their publisher
        #[arg(long, value_name = "URL")]
        mirror: Option<String>,
    },
}

fn describe(name: Name) -> Result<String> {
    let Some(Manifest { title, credit, licence, files, .. }) = Manifest::of(name) else {
        return Ok(format!(
            "{name}: {}",
            name.to_possible_value().and_then(|value| value.get_help().cloned()).unwrap_or_default()
        ));
    };
    let folder = Manifest::folder(name)?;
    let state = if files.iter().all(|archive| folder.join(&archive.file).exists()) { "in" } else { "not yet in" };
    Ok(format!("{name}: {title}\n    {credit}. Licence: {licence}\n    {state} {}", folder.display()))
}

impl Command {
    pub fn run(self, context: &Context) -> Result<()> {
        let Self::Fetch { name, mirror } = self else {
            return Name::value_variants().iter().try_for_each(|&name| print(describe(name)?));
        };
        let mut manifest = Manifest::of(name).ok_or_else(|| error!(Data, "{name} has nothing to download"))?;
        for (archive, mirror) in manifest.files.iter_mut().zip(mirror.iter().cycle()) {
            archive.download.url = format!("{}/{}", mirror.trim_end_matches('/'), archive.file);
        }
        context.terminal.stop_gently()?;
        manifest.fetch(&Manifest::folder(name)?, &context.terminal)?;
        context.terminal.clear();
        print(describe(name)?)
    }
}
