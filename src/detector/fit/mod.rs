//! Training a detector on stored images.

mod calibrate;
mod outliers;
mod patches;
mod vectors;
mod whole;

use std::collections::BTreeMap;

use anyhow::{Result, ensure};

use super::{
    Design, Detector, Layout, Options, Parts, Signal, Split,
    bank::{Bank, Builder},
    graph::Output,
    scorer::Mapper,
};
use crate::{
    data::ImageStore,
    methods::{Budget, Diverged, Learner, Method, Phase, Session, Spot, Stages, Trial},
    nn::{Array, rng},
};

/// With at most this many normal images, the held-out ones join the banks, and each is scored without its own entries.
const FEW_IMAGES: usize = 400;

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
        let mut stages =
            Stages { session: self.session, store, method: Method::SsGvae, full: self.design.model, budget };
        stages.without_labels(std::slice::from_mut(&mut self.learner))?;
        let fitted = stages.finish(&[Trial { learner: self.learner.clone(), validation }])?.remove(0);
        (self.learner, self.eta) = (fitted.learner.sound()?.clone(), fitted.eta);
        Ok(())
    }

    fn train(&mut self, phase: &Phase<'_>) -> Result<()> {
        self.session.train(self.store, phase, std::slice::from_mut(&mut self.learner))?;
        self.learner.sound().map(drop)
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
                mapper.predictor.load(&self.banks.iter().map(|bank| bank.bias(Some(image))).collect())?;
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
            (None, Layout::Whole) => fitting.whole_images()?,
            (None, Layout::Patches) => {
                fitting.patches().and_then(|()| fitting.build_banks()).and_then(|()| fitting.template())?
            }
        }
        fitting.contrast()?;
        fitting.finish()
    }
}
