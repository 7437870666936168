use std::path::{Path, PathBuf};

use clap::Args;

use super::{
    context::{Context, Features},
    terminal::print,
    values::{shard, within},
};
use crate::{
    data::benchmarks::Name,
    detector::Parts,
    error::{Result, error},
    experiment::{Grid, Preset, Results, Settings},
    files::Output,
    methods::Method,
    progress::Progress,
    report::experiment::{Table, page},
};

/// Runs the ss-gVAE paper's protocol. Each run is saved as it ends, and the same command resumes.
#[derive(Args)]
#[command(after_help = "Examples:
  gvae experiment --preset quick --out quick/
  gvae experiment --dataset folder --data classes/ --methods ss-gvae,deep-sad --gamma 0,0.05 --out mine/
  gvae experiment --preset table1 --shard 0/4 --out part0/
  gvae experiment --merge part0/ part1/ part2/ part3/ --out table1/")]
pub struct Experiment {
    /// The grid of a table or figure of the paper; other options override it
    #[arg(long)]
    preset: Option<Preset>,
    /// The data set
    #[arg(long, required_unless_present_any = ["preset", "merge"])]
    dataset: Option<Name>,
    /// Its folder [default: the cache of `gvae data fetch`]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// The methods [default: ss-gvae]
    #[arg(long, value_delimiter = ',')]
    methods: Vec<Method>,
    /// The shares of labelled outliers [default: 0,0.05]
    #[arg(long, value_delimiter = ',', value_parser = within(0.0_f64..=0.5))]
    gamma: Vec<f64>,
    /// The normal classes, by name or from 0 [default: all]
    #[arg(long, value_delimiter = ',')]
    classes: Vec<String>,
    /// Splits and seeds for each [default: 1]
    #[arg(long, value_parser = within(1_usize..=1000))]
    repeats: Option<usize>,
    /// The share of unlabelled images that are outliers [default: the paper's 0.2, or 0.1 for malaria]
    #[arg(long, value_parser = within(0.0_f64..=0.5))]
    pollution: Option<f64>,
    /// The folder for results.csv and report.html
    #[arg(long, value_name = "DIR")]
    out: PathBuf,
    /// Makes only part I of N, with I from 0
    #[arg(long, value_name = "I/N", default_value = "0/1", value_parser = shard)]
    shard: (usize, usize),
    /// Runs nothing, and joins these folders of results
    #[arg(long, num_args = 1.., value_name = "DIR", conflicts_with_all = ["preset", "dataset"])]
    merge: Vec<PathBuf>,
    #[command(flatten)]
    features: Features,
    /// Steps of training for each value of η [default: 1000; for the default method, from the data]
    #[arg(long, value_parser = within(10_usize..=10_000_000))]
    steps: Option<usize>,
    /// The channels of the network's first block
    #[arg(long, value_parser = within(1_usize..=256))]
    width: Option<usize>,
    /// The latent dimension [default: the paper's]
    #[arg(long, value_parser = within(1_usize..=1024))]
    latent: Option<usize>,
    /// Uses at most this many training images of each class, and a quarter as many test images
    #[arg(long, value_parser = within(20_usize..=usize::MAX))]
    limit: Option<usize>,
    /// Tests on held-out training images, so that settings can be tried without touching the test set
    #[arg(long)]
    development: bool,
    /// Leaves parts of the default method out
    #[arg(long, value_delimiter = ',')]
    without: Vec<Parts>,
    /// Runs that share dispatches; it changes no result [default: 16 on a GPU, else 1]
    #[arg(long, value_parser = within(1_usize..=256))]
    together: Option<usize>,
}

fn conclude(context: &Context, results: &Results, folder: &Path) -> Result<()> {
    results.write_csv()?;
    Output::Html.write(&folder.join("report.html"), page(results)?)?;
    context.terminal.clear();
    context.terminal.note(&format!("saved results.csv and report.html in {}", folder.display()));
    print(Table::new(results, None))
}

fn given_or<T: Clone + PartialEq>(given: &[T], otherwise: Vec<T>) -> Vec<T> {
    let distinct =
        given.iter().enumerate().filter(|(index, item)| !given[..*index].contains(item)).map(|(_, item)| item.clone());
    if given.is_empty() { otherwise } else { distinct.collect() }
}

impl Experiment {
    pub fn run(self, context: &Context) -> Result<()> {
        if !self.merge.is_empty() {
            return conclude(context, &Results::merge(&self.merge, &self.out)?, &self.out);
        }
        let plain = Grid {
            methods: vec![Method::SsGvae],
            gammas: vec![0.0, 0.05],
            classes: Vec::new(),
            repeats: 1,
            shard: (0, 1),
            together: 1,
        };
        let (datasets, grid) = self.preset.map_or((Vec::new(), plain), Preset::plan);
        let datasets = given_or(self.dataset.as_slice(), datasets);
        if datasets.len() > 1 && self.data.is_some() {
            return Err(error!(Usage, "this preset has several data sets; say which one --data is with --dataset"));
        }
        let (gpu, pretrained) = (context.gpu()?, self.features.load(context)?);
        let grid = Grid {
            methods: given_or(&self.methods, grid.methods),
            gammas: given_or(&self.gamma, grid.gammas),
            classes: given_or(&self.classes, grid.classes),
            repeats: self.repeats.unwrap_or(grid.repeats),
            shard: self.shard,
            together: self.together.unwrap_or(if gpu.adapter().capabilities.software { 1 } else { 16 }),
        };
        context.terminal.stop_gently()?;
        let mut session = context.session(&gpu)?;
        for &dataset in &datasets {
            let Self { width, latent, limit, development, .. } = self;
            let steps = self.steps.or(self.preset.and_then(Preset::steps));
            let (pollution, precision, without) =
                (self.pollution.unwrap_or(dataset.pollution()), session.target()?.precision, self.without.clone());
            let settings = Settings {
                dataset,
                pollution,
                steps,
                width,
                latent,
                limit,
                development,
                pretrained: pretrained.is_some(),
                without,
                precision,
                seed: context.seed,
            };
            let folder = if datasets.len() > 1 { self.out.join(dataset.to_string()) } else { self.out.clone() };
            conclude(
                context,
                &Results::complete(&mut session, &settings, &grid, pretrained.clone(), self.data.as_deref(), &folder)?,
                &folder,
            )?;
        }
        Ok(())
    }
}
