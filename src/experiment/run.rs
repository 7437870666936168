//! Making the runs of a grid that a folder of results does not have yet.

use std::{collections::BTreeMap, path::Path, time::Instant};

use anyhow::{Context, Result, ensure};
use rand::RngExt;

use super::{Draw, Grid, Outcome, Results, Settings, results::key};
use crate::{
    data::{
        Image, ImageStore, Preprocessing,
        benchmarks::{Dataset, Problem, SIDE},
    },
    detector::{Design, Detector, Layout, Options, Scorer, Split},
    methods::{self, Backbone, Budget, Diverged, Learner, Method, Pretrained, Session, Spot, Trial},
    nn::{Array, rng},
    stats::{projection::tsne, roc::auc},
};

/// The steps of every method but the default one, whose steps follow from the data.
const STEPS: usize = 1200;
const TSNE_POINTS: usize = 250;

/// One training. A method that uses no labels trains once for all values of γ.
struct Run<'a> {
    method: Method,
    problem: &'a Problem,
    gammas: Vec<f64>,
    repeat: usize,
    /// Whether its encodings are plotted.
    plotted: bool,
}

impl Run<'_> {
    fn gamma(&self) -> f64 {
        if self.method.uses_labels() { self.gammas[0] } else { 0.0 }
    }
}

impl Grid {
    fn runs<'a>(&self, problems: &'a [Problem]) -> Result<Vec<Run<'a>>> {
        let find = |class: &String| {
            let found = problems
                .iter()
                .find(|problem| problem.name == *class)
                .or_else(|| problems.get(class.parse::<usize>().ok()?));
            found.with_context(|| {
                format!(
                    "there is no class {class:?}, only {:?}",
                    problems.iter().map(|problem| &problem.name).collect::<Vec<_>>()
                )
            })
        };
        let chosen = if self.classes.is_empty() {
            problems.iter().collect()
        } else {
            self.classes.iter().map(find).collect::<Result<Vec<_>>>()?
        };
        let mut runs = Vec::new();
        for &method in &self.methods {
            let gammas: Vec<f64> =
                self.gammas.iter().copied().filter(|&gamma| gamma > 0.0 || method != Method::Binclass).collect();
            for gammas in gammas.chunks(if method.uses_labels() { 1 } else { usize::MAX }) {
                for [repeat, class] in crate::reference::indices([self.repeats, chosen.len()]) {
                    runs.push(Run {
                        method,
                        problem: chosen[class],
                        gammas: gammas.into(),
                        repeat,
                        plotted: (repeat, class) == (0, 0),
                    });
                }
            }
        }
        ensure!(!runs.is_empty(), "the grid has no runs; binclass needs a γ over 0");
        Ok(runs.into_iter().skip(self.shard.0).step_by(self.shard.1).collect())
    }
}

/// The images as the methods take them, and the networks to fit to them.
struct Bench<'a> {
    settings: &'a Settings,
    options: Options,
    design: Design,
    /// For the default method: images, or maps of their pretrained features.
    maps: ImageStore,
    /// For the others, if there are pretrained features: one vector for each image.
    vectors: Option<ImageStore>,
}

/// A run's scores and encodings on the test set, unless it diverged.
type Tested = Option<(Vec<f32>, Array)>;

fn unless_diverged<T>(result: Result<T>) -> Result<Option<T>> {
    result.map(Some).or_else(|error| if error.is::<Diverged>() { Ok(None) } else { Err(error) })
}

impl<'a> Bench<'a> {
    fn new(session: &Session<'_>, settings: &'a Settings, options: Options, images: ImageStore) -> Result<Self> {
        let design =
            options.design(Preprocessing { channels: images.channels, white: None, resize: options.resize([SIDE; 2]) });
        let Some((pretrained, tiling)) = options.pretrained.as_ref().zip(design.backbone) else {
            return Ok(Self { settings, options, design, maps: images, vectors: None });
        };
        let enlarge = |image: Image| image.converted([tiling.window; 2], image.channels, u16::MAX);
        let maps = Backbone::new(session, tiling, images.channels, &pretrained.weights(true))?.store(
            &images,
            enlarge,
            session.progress,
        )?;
        Ok(Self {
            settings,
            options,
            design,
            vectors: Some(ImageStore::of_vectors(&Pretrained::summaries(session, &maps)?)?),
            maps,
        })
    }

    fn draw(&self, run: &Run<'_>) -> Result<(Draw, u64)> {
        let seed = rng(self.settings.seed, &format!("{} {}", run.repeat, run.problem.name)).random();
        Ok((Draw::new(run.problem, run.gamma(), self.settings.pollution, self.settings.development, seed)?, seed))
    }

    fn default_method(&self, session: &mut Session<'_>, (draw, seed): &(Draw, u64)) -> Result<(Vec<f32>, Array)> {
        let [validation, abnormal_validation] = draw.validation.clone();
        let abnormal_validation = if draw.labelled.is_empty() { Vec::new() } else { abnormal_validation };
        let (validation, calibration) = (validation.clone(), validation[..validation.len().min(19)].to_vec());
        let split = Split {
            training: draw.unlabelled.clone(),
            validation,
            calibration,
            abnormal_training: draw.labelled.clone(),
            abnormal_validation,
        };
        let detector = Detector::fit(
            session,
            &self.maps,
            &split,
            &BTreeMap::new(),
            self.design.clone(),
            &Options { seed: *seed, ..self.options.clone() },
        )?;
        let (mut scorer, mut scores, mut codes) = (Scorer::new(session, &detector)?, Vec::new(), Vec::new());
        for images in draw.test.concat().chunks(1024) {
            for assessment in
                scorer.assess_inputs(&images.iter().map(|&image| self.maps.get(image)).collect::<Result<Vec<_>>>()?)?
            {
                scores.push(assessment.score);
                codes.extend(assessment.embedding);
            }
        }
        Ok((scores, Array::matrix(codes, self.design.model.architecture.latent)))
    }

    fn test(&self, session: &mut Session<'_>, method: Method, draws: &[(Draw, u64)]) -> Result<Vec<Tested>> {
        if method == Method::Default {
            return draws.iter().map(|draw| unless_diverged(self.default_method(session, draw))).collect();
        }
        let store = self.vectors.as_ref().unwrap_or(&self.maps);
        let spots = |images: &Vec<usize>| Spot::middles(store, images);
        let trial = |(draw, seed): &(Draw, u64)| Trial {
            learner: Learner {
                seed: *seed,
                inliers: spots(&draw.unlabelled),
                outliers: spots(&draw.labelled),
                ..Learner::default()
            },
            validation: draw.validation.each_ref().map(spots),
        };
        let budget = Budget::new(self.settings.steps.unwrap_or(STEPS));
        let fitted = methods::fit(
            session,
            store,
            method,
            self.design.model,
            &budget,
            &draws.iter().map(trial).collect::<Vec<_>>(),
        )?;
        fitted
            .iter()
            .zip(draws)
            .map(|(fitted, (draw, _))| unless_diverged(fitted.assess(session, store, &spots(&draw.test.concat()))))
            .collect()
    }
}

impl Results {
    /// Makes the missing runs of `grid`, saving each group as it ends. `data` is the data set's folder, if it is not in the cache.
    pub fn complete(
        session: &mut Session<'_>,
        settings: &Settings,
        grid: &Grid,
        pretrained: Option<Pretrained>,
        data: Option<&Path>,
        folder: &Path,
    ) -> Result<Self> {
        let Settings { steps, width, .. } = *settings;
        let (latent, without) = (settings.latent.or(settings.dataset.latent()), settings.without.clone());
        let options =
            Options { layout: Some(Layout::Whole), steps, width, latent, pretrained, without, ..Options::default() };
        options.validate()?;
        let mut dataset = Dataset::load(
            settings.dataset,
            data,
            if settings.pretrained { Pretrained::WHOLE_SIDE } else { SIDE },
            session.progress,
        )?;
        ensure!(
            !settings.pretrained || dataset.store.depth != crate::nn::Depth::F32,
            "pretrained features need images whose values are from 0 to 1"
        );
        if let Some(most) = settings.limit {
            dataset = dataset.limited(most)?;
        }
        let mut runs = grid.runs(&dataset.problems)?;
        let (mut results, total) = (Self::open(folder, settings, dataset.store.fingerprint())?, runs.len());
        runs.retain(|run| {
            !run.gammas.iter().all(|&gamma| results.has(&key(run.method, &run.problem.name, gamma, run.repeat)))
        });
        session.progress.note(&format!("{}: {} of {total} runs to make", settings.dataset, runs.len()));
        if runs.is_empty() {
            return Ok(results);
        }

        let bench = Bench::new(session, settings, options, dataset.store)?;
        // Streaming would make a run's batches depend on its company.
        let fits = (0..bench.maps.len()).map(|image| bench.maps.bytes(image)).sum::<usize>() <= session.image_budget
            || bench.vectors.is_some();
        let alike = runs.chunk_by(|a, b| a.method == b.method && (a.gamma() > 0.0) == (b.gamma() > 0.0));
        for group in alike
            .flat_map(|runs| runs.chunks(if fits && runs[0].method != Method::Default { grid.together } else { 1 }))
        {
            let (start, draws) = (Instant::now(), group.iter().map(|run| bench.draw(run)).collect::<Result<Vec<_>>>()?);
            let tested = bench.test(session, group[0].method, &draws)?;
            let seconds = start.elapsed().as_secs_f64() / group.len() as f64;
            for ((run, (draw, _)), tested) in group.iter().zip(&draws).zip(tested) {
                let normal = draw.test[0].len();
                let auc = tested.as_ref().map(|(scores, _)| auc(&scores[..normal], &scores[normal..]));
                let tsne = tested.filter(|_| run.plotted).map(|(_, codes)| {
                    let each = normal.min(TSNE_POINTS);
                    let mut points = tsne(&codes.select((0..each).chain(normal..normal + each)));
                    [points.drain(..each).collect(), points]
                });
                let (class, adapter) = (run.problem.name.clone(), session.gpu.adapter().to_string());
                let verdict = auc.map_or(String::from("diverged"), |auc| format!("AUC {:.1}", 100.0 * auc));
                session.progress.note(&format!(
                    "{}, class {class}, γ {}, repeat {}: {verdict} ({seconds:.0} s)",
                    run.method,
                    run.gamma(),
                    run.repeat
                ));
                let outcome =
                    Outcome { method: run.method, class, gamma: 0.0, repeat: run.repeat, auc, seconds, adapter, tsne };
                run.gammas.iter().try_for_each(|&gamma| results.add(Outcome { gamma, ..outcome.clone() }))?;
            }
            results.write_csv()?;
        }
        // Other shards may have written to the same folder meanwhile.
        Self::load(folder)
    }
}
