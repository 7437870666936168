//! The networks for whole images, from scratch.

use anyhow::Result;

use super::Fitting;
use crate::{
    detector::{Parts, Signal, graph::TURNS, losses},
    methods::{Phase, Spot},
    nn::{Feed, Network},
    stats::quantile,
    tape::Tensor,
};

/// The rotation signal is kept if the median held-out image's turns are told apart at half the cost of guessing.
const LEARNABLE_COST: f32 = std::f32::consts::LN_2;

impl Fitting<'_, '_> {
    pub(super) fn whole_images(&mut self) -> Result<()> {
        let (split, store) = (self.split, self.store);
        let middles = |images: &Vec<usize>| Spot::middles(store, images);
        (self.learner.inliers, self.learner.outliers) = (middles(&split.training), middles(&split.abnormal_training));
        self.three_stages(self.store, &self.budget(), [&split.validation, &split.abnormal_validation].map(middles))?;
        self.build_banks()?;
        if self.design.signals.contains(&Signal::Defect) {
            self.blemishes()?;
        }
        if self.options.has(Parts::Rotation) {
            // It would learn the turns of polluting images too, and then pass their kind as good.
            if self.options.has(Parts::SettingAside) {
                self.learner.inliers = middles(&self.core()?);
            }
            self.rotation()?;
        }
        Ok(())
    }

    /// Teaches another encoder to find the cells of synthetic defects in whole images.
    fn blemishes(&mut self) -> Result<()> {
        let (model, budget, cell) = (self.design.model, self.budget(), self.design.tiling.cell);
        let loss = |network: &mut Network, feed: Feed, _: Tensor| losses::blemishes(network, &model, cell, feed);
        let batch = budget.batch.div_ceil(losses::BLEMISH_BATCH_DIVISOR);
        self.train(&Phase { batch, rows: [batch / 2, 0], ..budget.phase("synthetic defects", &model, &loss) })
    }

    /// Teaches a second encoder which way an image was turned, and keeps it if images that it has not seen show that this can be told.
    fn rotation(&mut self) -> Result<()> {
        let (model, budget) = (self.design.model, self.budget());
        let loss = |network: &mut Network, feed: Feed, _: Tensor| losses::rotation(network, &model, feed);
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
}
