use std::path::{Path, PathBuf};

use clap::{Args, Subcommand, ValueEnum};

use super::{
    context::{Context, Features},
    terminal::{print, print_row},
    values::within,
};
use crate::{
    concepts::{self, Concepts, Embedder, Embedding, Examples, Finder, Options, Study},
    data::list_images,
    error::{Result, ensure},
    files::{self, Kind, Output, path_field},
    gpu::Gpu,
    nn::{Array, rng},
    progress::Progress,
    report::concepts::{Space, study_page},
    stats::ascending,
};

/// Clusters an unlabelled collection, and finds a class from a few examples.
#[derive(Subcommand)]
pub enum Command {
    /// Learns a latent space from unlabelled images.
    #[command(after_help = "Example:\n  gvae concepts fit photos/ --out concepts.safetensors")]
    Fit {
        /// The images
        folder: PathBuf,
        /// The model file to write
        #[arg(long, value_name = "MODEL")]
        out: PathBuf,
        /// Continues from MODEL.checkpoint, and fails if that is damaged or from another run
        #[arg(long)]
        resume: bool,
        #[command(flatten)]
        fitting: Fitting,
    },
    Clusters(Clusters),
    Find(Find),
    /// Makes the paper's three tables, for a folder of class folders.
    #[command(after_help = "Example:\n  gvae concepts study eurosat/ --out study/")]
    Study {
        /// The class folders. Their names are used only to measure
        folder: PathBuf,
        /// The folder for the model, the tables and the pages
        #[arg(long, value_name = "DIR")]
        out: PathBuf,
        /// Studies this model and fits none
        #[arg(long, conflicts_with_all = ["latent", "steps", "features"])]
        model: Option<PathBuf>,
        #[command(flatten)]
        fitting: Fitting,
    },
}

#[derive(Args)]
pub struct Fitting {
    /// The latent dimension; the spectrum that is printed shows what each one holds
    #[arg(long, default_value_t = 3, value_parser = within(1_usize..=64))]
    latent: usize,
    /// Steps of the first stage [default: from the number of images]
    #[arg(long, value_parser = within(10_usize..=1_000_000))]
    steps: Option<usize>,
    #[command(flatten)]
    features: Features,
}

#[derive(Clone, Copy, ValueEnum)]
enum Where {
    /// The latent space
    Latent,
    /// The first stage's code
    Code,
}

#[derive(Args)]
struct Collection {
    /// From `gvae concepts fit` or `gvae train`
    model: PathBuf,
    /// The images
    folder: PathBuf,
    /// Where to cluster
    #[arg(long, default_value = "latent")]
    space: Where,
    /// MeanShift's radius [default: from the data]
    #[arg(long, value_parser = within(0.000_001_f32..=1_000_000.0))]
    bandwidth: Option<f32>,
}

/// Prints each image's density cluster and latent point, as CSV.
#[derive(Args)]
#[command(after_help = "Examples:
  gvae concepts clusters concepts.safetensors photos/ --page space.html
  gvae concepts clusters detector.safetensors parts/ --only-abnormal --page defects.html")]
pub struct Clusters {
    #[command(flatten)]
    collection: Collection,
    /// With a detector, leaves out the images that it calls normal
    #[arg(long)]
    only_abnormal: bool,
    /// Also writes a self-contained HTML page: the space in 3-d, and each cluster's images
    #[arg(long, value_name = "FILE")]
    page: Option<PathBuf>,
}

/// Finds the images that are like a few examples, and prints all as CSV, the likest first.
#[derive(Args)]
#[command(
    after_help = "Example:\n  gvae concepts find concepts.safetensors photos/ --like a.jpg b.jpg c.jpg --unlike d.jpg"
)]
pub struct Find {
    #[command(flatten)]
    collection: Collection,
    /// Examples of the concept
    #[arg(long, required = true, num_args = 1.., value_name = "IMAGE")]
    like: Vec<PathBuf>,
    /// Counter-examples, such as the last round's wrong matches
    #[arg(long, num_args = 1.., value_name = "IMAGE")]
    unlike: Vec<PathBuf>,
    /// The share of the collection to call a match
    #[arg(long, default_value_t = Finder::SHARE, value_parser = within(0.0_f64..=1.0))]
    share: f64,
    /// Uses the paper's landscape learning, on the clusters of --space
    #[arg(long, conflicts_with = "share")]
    landscape: bool,
}

impl Fitting {
    fn fit(
        &self,
        context: &Context,
        gpu: &Gpu,
        paths: &[PathBuf],
        out: &Path,
        resume: bool,
    ) -> Result<(Concepts, Embedding)> {
        Output::Model(Kind::Concepts).check(out)?;
        let options = Options {
            latent: self.latent,
            steps: self.steps,
            pretrained: self.features.load(context)?,
            seed: context.seed,
        };
        let fitted = context.checkpointed(gpu, out, resume, |session| {
            Concepts::fit(session, paths, &options).and_then(|fitted| fitted.0.save(out).map(|()| fitted))
        })?;
        context.terminal.note(&super::info::spectrum(&fitted.0));
        Ok(fitted)
    }
}

impl Collection {
    fn points<'a>(&self, embedding: &'a Embedding) -> &'a Array {
        match self.space {
            Where::Latent => &embedding.latent,
            Where::Code => &embedding.code,
        }
    }
}

impl Clusters {
    fn run(self, context: &Context) -> Result<()> {
        let (collection, terminal) = (&self.collection, &context.terminal);
        self.page.iter().try_for_each(|page| Output::Html.check(page))?;
        let (embedder, paths, gpu) =
            (Embedder::load(&collection.model)?, list_images(&collection.folder, &context.terminal)?, context.gpu()?);
        ensure!(
            !self.only_abnormal || matches!(embedder, Embedder::Detector(_)),
            Usage,
            "--only-abnormal needs a detector"
        );
        let session = context.session(&gpu)?;
        let (paths, embedding) =
            embedder.embed(&session, &paths, self.only_abnormal, &mut |error| terminal.broken(&error))?;
        ensure!(!paths.is_empty(), Data, "no image is left to cluster");
        let (clusters, bandwidth) = concepts::cluster(&session, collection.points(&embedding), collection.bandwidth)?;
        terminal.clear();
        terminal.note(&format!("{} clusters at bandwidth {bandwidth}", clusters.centres.shape[0]));
        let classes = &concepts::classes(&collection.folder, &paths);
        let space = Space {
            paths: &paths,
            classes,
            points: &embedding.latent,
            clusters: &clusters,
            preprocessing: embedder.preprocessing(),
        };
        self.page.iter().try_for_each(|page| Output::Html.write(page, space.page()?))?;
        super::embed::print_points(&paths, Some(&clusters.labels), &embedding.latent)?;
        terminal.verdict()
    }
}

impl Find {
    fn run(self, context: &Context) -> Result<()> {
        let (collection, terminal) = (&self.collection, &context.terminal);
        let (embedder, listed) =
            (Embedder::load(&collection.model)?, list_images(&collection.folder, &context.terminal)?);
        let (gpu, paths) = (context.gpu()?, Examples::joined(&listed, &[&self.like[..], &self.unlike].concat())?);
        let session = context.session(&gpu)?;
        let (paths, embedding) = embedder.embed(&session, &paths, false, &mut |error| terminal.broken(&error))?;
        let examples = Examples::among(&paths, &self.like, &self.unlike)?;
        let found = if self.landscape {
            let (points, everything) = (collection.points(&embedding), Vec::from_iter(0..paths.len()));
            concepts::landscape(
                points,
                &concepts::cluster(&session, points, collection.bandwidth)?.0,
                &examples,
                &everything,
                &mut rng(context.seed, "landscape"),
            )
        } else {
            Finder::new(&embedding.descriptors).find(&examples, self.share)
        };
        terminal.clear();
        print_row(["path", "score", "match"].map(Vec::from))?;
        let listed: std::collections::HashSet<_> = listed.iter().collect();
        for index in ascending(&found.iter().map(|found| -found.score).collect::<Vec<_>>())
            .into_iter()
            .filter(|&index| listed.contains(&paths[index]))
        {
            print_row([
                path_field(&paths[index]),
                found[index].score.to_string().into(),
                found[index].matches.to_string().into(),
            ])?;
        }
        terminal.verdict()
    }
}

fn study(context: &Context, folder: &Path, out: &Path, model: Option<PathBuf>, fitting: &Fitting) -> Result<()> {
    let (paths, terminal) = (list_images(folder, &context.terminal)?, &context.terminal);
    Study::group(&concepts::classes(folder, &paths))?;
    for (name, output) in [("study.html", Output::Html), ("space.html", Output::Html), ("study.json", Output::Json)] {
        output.check(&out.join(name))?;
    }
    let gpu = context.gpu()?;
    let mut session = context.session(&gpu)?;
    let (concepts, (paths, embedding)) = match model.as_deref().map(Concepts::load).transpose()? {
        Some(concepts) => (concepts.clone(), concepts.embed(&session, &paths, &mut |error| terminal.broken(&error))?),
        None => fitting
            .fit(context, &gpu, &paths, &out.join("model.safetensors"), false)
            .map(|(concepts, embedding)| (concepts, (paths, embedding)))?,
    };
    let classes = &concepts::classes(folder, &paths);
    let study = Study::new(&mut session, &concepts, &embedding, classes, context.seed)?;
    let clusters = &concepts::cluster(&session, &embedding.latent, None)?.0;
    let space = Space {
        paths: &paths,
        classes,
        points: &embedding.latent,
        clusters,
        preprocessing: concepts.description.preprocessing,
    };
    Output::Html.write(&out.join("space.html"), space.page()?)?;
    Output::Html.write(&out.join("study.html"), study_page(&concepts, &study)?)?;
    files::replace_json(&out.join("study.json"), &study)?;
    terminal.clear();
    terminal.note(&format!("saved study.html, study.json and space.html in {}", out.display()));
    for column in study.learning.iter().filter(|column| column.bandwidth == 1.0) {
        print(format_args!("balanced accuracy {:.3}  {}", column.mean.balanced, column.method))?;
    }
    terminal.verdict()
}

impl Command {
    pub fn run(self, context: &Context) -> Result<()> {
        match self {
            Self::Fit { folder, out, resume, fitting } => {
                fitting.fit(context, &context.gpu()?, &list_images(&folder, &context.terminal)?, &out, resume).map(drop)
            }
            Self::Clusters(command) => command.run(context),
            Self::Find(command) => command.run(context),
            Self::Study { folder, out, model, fitting } => study(context, &folder, &out, model, &fitting),
        }
    }
}
