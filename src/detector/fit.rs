//! Training a detector on stored images.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use rand::seq::index::sample;

use super::{
    CALIBRATION, Combination, Description, Design, Detector, LOSSES, Layout, Options, Parts, Provenance, Signal, Split,
    bank::{Bank, Builder},
    graph::{self, Output, TURNS},
    scorer::Mapper,
    split::DEFAULT_RATE,
    spots,
    template::Template,
};
use crate::{
    data::{Image, ImageStore},
    methods::{self, Budget, Diverged, Learner, Method, Phase, Session, Spot, Trial},
    nn::{Array, Depth, Feed, Network, rng},
    stats::{conformal::Calibration, quantile, roc::Roc},
    tape::Tensor,
};

/// With at most this many normal images, the held-out ones join the banks, and each is scored without its own entries.
const FEW_IMAGES: usize = 400;
/// The cross-entropy of a cell, against a loss that is counted in nats for a whole patch.
const DEFECT_WEIGHT: f64 = 1000.0;
/// The rotation signal is kept if the median held-out image's turns are told apart at half the cost of guessing.
const LEARNABLE_COST: f32 = std::f32::consts::LN_2;
const ABNORMAL_FOR_THRESHOLD: usize = 10;
const CELLS_FOR_DENSE_NETWORK: usize = 60_000;

struct Fitting<'a, 'b> {
    session: &'a mut Session<'b>,
    store: &'a ImageStore,
    split: &'a Split,
    masks: &'a BTreeMap<usize, Vec<f32>>,
    options: &'a Options,
    design: Design,
    learner: Learner,
    banks: Vec<Bank>,
    eta: Option<f32>,
}

impl Fitting<'_, '_> {
    fn budget(&self) -> Budget {
        let windows = self
            .split
            .training
            .iter()
            .map(|&image| self.design.tiling.grid(self.store.size(image)).iter().product::<usize>());
        self.options.budget(&self.design, windows.sum())
    }

    /// The paper's three stages, on windows of `store`.
    fn three_stages(&mut self, store: &ImageStore, budget: &Budget, validation: [Vec<Spot>; 2]) -> Result<()> {
        let trial = Trial { learner: self.learner.clone(), validation };
        let fitted = methods::fit(self.session, store, Method::SsGvae, self.design.model, budget, &[trial])?.remove(0);
        (self.learner, self.eta) = (fitted.learner.sound()?.clone(), fitted.eta);
        Ok(())
    }

    fn train(&mut self, phase: &Phase<'_>) -> Result<()> {
        self.session.train(self.store, phase, std::slice::from_mut(&mut self.learner))?;
        self.learner.sound().map(drop)
    }

    fn whole_images(&mut self) -> Result<()> {
        let (split, middles) = (self.split, |images: &Vec<usize>| Spot::middles(self.store, images));
        (self.learner.inliers, self.learner.outliers) = (middles(&split.training), middles(&split.abnormal_training));
        self.three_stages(self.store, &self.budget(), [&split.validation, &split.abnormal_validation].map(middles))?;
        if self.options.has(Parts::Rotation) {
            self.rotation()?;
        }
        if self.design.signals.contains(&Signal::Defect) {
            self.blemishes()?;
        }
        Ok(())
    }

    /// Teaches another encoder to find the cells of synthetic defects in whole images.
    fn blemishes(&mut self) -> Result<()> {
        let (model, budget, cell) = (self.design.model, self.budget(), self.design.tiling.cell);
        let loss = |network: &mut Network, feed: Feed, _: Tensor| {
            let (feed, cell_labels) = feed.with_blemishes(network, cell);
            let logits = graph::own_defect_logits(network, &model, feed.windows);
            let costs = network.cross_entropy(logits, cell_labels);
            network.mean(costs)
        };
        let batch = budget.batch.div_ceil(4);
        self.train(&Phase { batch, rows: [batch / 2, 0], ..budget.phase("synthetic defects", &model, &loss) })
    }

    /// Teaches a second encoder which way an image was turned, and keeps it if images that it has not seen show that this can be told.
    fn rotation(&mut self) -> Result<()> {
        let (model, budget) = (self.design.model, self.budget());
        let loss = |network: &mut Network, feed: Feed, _: Tensor| {
            let logits = graph::rotation_logits(network, &model, feed.windows);
            let (turns, outliers) =
                (network.turn_labels(feed.labels.len()), network.spread(feed.labels, [logits.batch()]));
            // An outlier's class is the extra one, however it is turned.
            let to_extra = network.affine(turns, -1.0, TURNS as f64);
            let shift = network.multiply(outliers, to_extra);
            let classes = network.add(turns, shift);
            let costs = network.cross_entropy(logits, classes);
            network.mean(costs)
        };
        let batch = budget.batch.div_ceil(TURNS);
        self.train(&Phase { batch, rows: [0, batch / 8], ..budget.phase("rotation", &model, &loss) })?;
        let held_out = if self.split.validation.is_empty() { &self.split.calibration } else { &self.split.validation };
        let costs = self.maps("checking rotation", held_out, &[Signal::Rotation])?;
        if quantile(&costs.iter().map(|maps| maps[0].values[0].powi(4) / TURNS as f32).collect::<Vec<_>>(), 0.5)
            < LEARNABLE_COST
        {
            self.design.signals.push(Signal::Rotation);
        } else {
            self.learner.weights.retain(|name, _| !name.starts_with("rotation."));
        }
        Ok(())
    }

    /// ss-gVAE on patches. The default adds synthetic defects as outliers, and a head that finds their cells.
    fn patches(&mut self) -> Result<()> {
        let (model, budget, cell) = (self.design.model, self.budget(), self.design.tiling.cell);
        self.learner.inliers =
            spots::in_normal(self.store, &self.split.training, &mut rng(self.options.seed, "spots"))?;
        if self.design.method == Method::SsGvae {
            ensure!(
                self.split.abnormal_training.iter().all(|image| self.masks.contains_key(image)),
                "ss-gvae on patches needs a mask for each abnormal image"
            );
            self.learner.outliers = self.defects()?;
            return self.three_stages(self.store, &budget, Default::default());
        }
        let loss = |network: &mut Network, feed: Feed, weights: Tensor| {
            let (feed, cell_labels) = feed.with_blemishes(network, cell);
            let loss = model.loss(network, feed.windows, feed.labels, weights);
            let logits = graph::defect_logits(network, loss.encoding.features);
            let costs = network.cross_entropy(logits, cell_labels);
            let cost = network.mean(costs);
            let weighted = network.affine(cost, DEFECT_WEIGHT, 0.0);
            network.add(loss.total, weighted)
        };
        let (eta, half) = (budget.etas[0], budget.batch.div_ceil(2));
        let phase = Phase {
            rows: [half, 0],
            loss_weights: [eta, 1.0 - eta],
            ..budget.phase("synthetic defects", &model, &loss)
        };
        if self.split.abnormal_training.is_empty() {
            return self.train(&phase);
        }
        self.train(&Phase { steps: budget.steps.div_ceil(2), ..phase })?;
        if !self.split.abnormal_training.iter().all(|image| self.masks.contains_key(image)) {
            self.build_banks()?;
        }
        self.learner.outliers = self.defects()?;
        self.train(&Phase {
            label: "labelled defects",
            steps: budget.steps / 2,
            rows: [half - half / 4, half / 4],
            ..phase
        })
    }

    /// Spots on the labelled defects: on their masks, or else where they are least like the normal images.
    fn defects(&mut self) -> Result<Vec<Spot>> {
        let (cell, mut rng, mut found) = (self.design.tiling.cell, rng(self.options.seed, "defects"), Vec::new());
        let (masked, unmasked): (Vec<usize>, Vec<usize>) =
            self.split.abnormal_training.iter().partition(|image| self.masks.contains_key(image));
        for image in masked {
            found.extend(spots::on_mask(image, &self.masks[&image], self.store.size(image)[1] / cell, cell, &mut rng));
        }
        for (&image, maps) in unmasked.iter().zip(self.maps("locating defects", &unmasked, &[Signal::Features])?) {
            found.extend(spots::at_peak(image, &maps[0].values, maps[0].shape[1], cell, &mut rng));
        }
        Ok(found)
    }

    /// ss-gVAE with dense layers, on one vector of pretrained features for each image or cell.
    fn feature_vectors(&mut self) -> Result<()> {
        let (whole, split, mut rng) =
            (self.design.layout == Layout::Whole, self.split, rng(self.options.seed, "vectors"));
        let defects = if whole { Spot::middles(self.store, &split.abnormal_training) } else { self.defects()? };
        let mut vectors = ImageStore::new(self.design.model.architecture.channels, Depth::F32);
        let mut mapper = Mapper::new(self.session, &self.design, &self.learner.weights, &[Output::Summary])?;
        for (images, abnormal) in [(&split.training, false), (&split.abnormal_training, true)] {
            let first = vectors.len();
            self.session.progress.begin("collecting features", images.len());
            mapper.each(self.session, self.store, images, |image, outputs| {
                let [rows, columns, width] = outputs[0].shape[..] else { unreachable!("a map has three dimensions") };
                let cells = match abnormal && !whole {
                    true => defects
                        .iter()
                        .filter(|spot| spot.image == image)
                        .map(|spot| spot.centre[0] * columns + spot.centre[1])
                        .collect(),
                    false => sample(
                        &mut rng,
                        rows * columns,
                        CELLS_FOR_DENSE_NETWORK.div_ceil(images.len()).min(rows * columns),
                    )
                    .into_vec(),
                };
                cells.into_iter().try_for_each(|cell| {
                    vectors
                        .push(&Image::new([1, 1, width], Depth::F32, &outputs[0].values[cell * width..][..width]))
                        .map(drop)
                })
            })?;
            *if abnormal { &mut self.learner.outliers } else { &mut self.learner.inliers } =
                Spot::middles(&vectors, &Vec::from_iter(first..vectors.len()));
        }
        let budget = self.options.budget(&self.design, self.learner.inliers.len().min(12_000));
        self.three_stages(&vectors, &budget, Default::default())
    }

    fn template(&mut self) -> Result<()> {
        if let Some(template) = Template::fit(self.store, &self.split.training, self.design.tiling.cell)?
            .filter(|_| self.design.method == Method::Default)
        {
            self.learner.weights.extend(template.into_weights());
            self.design.signals.push(Signal::Position);
        }
        Ok(())
    }

    fn build_banks(&mut self) -> Result<()> {
        let Split { training, validation, calibration, .. } = self.split;
        let all = [&training[..], validation, calibration].concat();
        let (session, rng) = (&*self.session, rng(self.options.seed, "banks"));
        let mut builder =
            Builder { session, store: self.store, design: &mut self.design, weights: &mut self.learner.weights, rng };
        self.banks = builder.build(
            if all.len() <= FEW_IMAGES { &all } else { training },
            training.len(),
            self.options.has(Parts::Discount),
        )?;
        Ok(())
    }

    /// The maps of images. One that has entries in a bank is scored without them.
    fn maps(&self, label: &str, images: &[usize], signals: &[Signal]) -> Result<Vec<Vec<Array>>> {
        if images.is_empty() {
            return Ok(Vec::new());
        }
        let outputs: Vec<_> = signals.iter().copied().map(Output::Signal).collect();
        let (mut mapper, mut maps) =
            (Mapper::new(self.session, &self.design, &self.learner.weights, &outputs)?, Vec::new());
        self.session.progress.begin(label, images.len());
        if self.banks.iter().any(|bank| images.iter().any(|&image| bank.holds(image))) {
            for &image in images {
                mapper
                    .predictor
                    .load(&self.banks.iter().flat_map(|bank| bank.weights(bank.capacity(), Some(image))).collect())?;
                maps.append(&mut mapper.run(&[self.store.get(image)?])?);
                self.session.progress.advance(maps.len())?;
            }
        } else {
            mapper.each(self.session, self.store, images, |_, outputs| {
                maps.push(outputs);
                Ok(())
            })?;
        }
        ensure!(
            maps.iter().flatten().flat_map(|map| &map.values).all(|value| value.is_finite()),
            Diverged("some scores are not finite".into())
        );
        Ok(maps)
    }

    /// Combines the signals, and sets the threshold.
    fn finish(self) -> Result<Detector> {
        let (split, signals) = (self.split, &self.design.signals);
        let validation = if split.validation.is_empty() {
            &split.training[..split.training.len().min(24)]
        } else {
            &split.validation
        };
        let normal = self.maps("validating", validation, signals)?;
        let abnormal = self.maps("validating", &split.abnormal_validation, signals)?;
        let combination = Combination::fit(&self.design, !split.abnormal_training.is_empty(), &normal, &abnormal);
        let calibration =
            Calibration::new(combination.scores(&self.maps("calibrating", &split.calibration, signals)?));
        let (normal, abnormal) = (combination.scores(&normal), combination.scores(&abnormal));
        let scores = [calibration.scores(), &normal, &abnormal].concat();
        ensure!(
            quantile(&scores, 1.0) - quantile(&scores, 0.0) > 1e-6,
            Diverged("every image gets the same score".into())
        );

        // Anomalies of other kinds may lie nearer than the labelled ones, so those can only lower the threshold.
        let threshold = match self.options.false_alarm_rate {
            None if abnormal.len() >= ABNORMAL_FOR_THRESHOLD => {
                Roc::new(&normal, &abnormal).balanced_threshold().min(calibration.threshold(DEFAULT_RATE))
            }
            rate => calibration.threshold(rate.unwrap_or(DEFAULT_RATE)),
        };
        let calm = quantile(calibration.scores(), 0.5);
        let training = Provenance {
            version: env!("CARGO_PKG_VERSION").to_owned(),
            adapter: self.session.gpu.adapter().to_string(),
            precision: self.session.target.precision,
            seed: self.options.seed,
            normal: [&split.training, &split.validation, &split.calibration].map(Vec::len),
            abnormal: [&split.abnormal_training, &split.abnormal_validation].map(Vec::len),
            eta: self.eta,
        };
        let mut arrays = self.learner.weights;
        arrays.insert(CALIBRATION.to_owned(), Array::vector(calibration.scores().to_vec()));
        for (index, (label, losses)) in self.learner.losses.into_iter().enumerate() {
            arrays.insert(format!("{LOSSES}{index} {label}"), Array::vector(losses));
        }
        let heat_range = [calm, calm + 3.0 * (calibration.threshold(DEFAULT_RATE) - calm).max(1e-3)];
        let false_alarm_rate = calibration.rate_at(threshold);
        Ok(Detector {
            description: Description {
                design: self.design,
                combination,
                threshold,
                false_alarm_rate,
                heat_range,
                training,
            },
            arrays,
        })
    }
}

impl Detector {
    /// Trains on the images of `store`, which are working images, or their features if the design has a
    /// backbone. `masks` has, for some abnormal images, how much of each cell is a defect.
    pub fn fit(
        session: &mut Session<'_>,
        store: &ImageStore,
        split: &Split,
        masks: &BTreeMap<usize, Vec<f32>>,
        design: Design,
        options: &Options,
    ) -> Result<Self> {
        options.validate()?;
        let weights = options.pretrained.as_ref().map(|pretrained| pretrained.weights(design.layout == Layout::Whole));
        let learner = Learner { seed: options.seed, weights: weights.unwrap_or_default(), ..Learner::default() };
        let mut fitting =
            Fitting { session, store, split, masks, options, design, learner, banks: Vec::new(), eta: None };
        match (fitting.design.backbone, fitting.design.layout) {
            (Some(_), _) => fitting.build_banks().and_then(|()| fitting.feature_vectors())?,
            (None, Layout::Whole) => fitting.whole_images().and_then(|()| fitting.build_banks())?,
            (None, Layout::Patches) => {
                fitting.patches().and_then(|()| fitting.build_banks()).and_then(|()| fitting.template())?
            }
        }
        fitting.finish()
    }
}
