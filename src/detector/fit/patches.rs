//! The networks for patches, from scratch.

use anyhow::{Result, ensure};

use super::Fitting;
use crate::{
    detector::{Signal, losses, spots, template::Template},
    methods::{Method, Phase, Spot},
    nn::{Feed, Network, rng},
    tape::Tensor,
};

impl Fitting<'_, '_> {
    /// ss-gVAE on patches. The default adds synthetic defects as outliers, and a head that finds their cells.
    pub(super) fn patches(&mut self) -> Result<()> {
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
        let loss =
            |network: &mut Network, feed: Feed, weights: Tensor| losses::patches(network, &model, cell, feed, weights);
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
    pub(super) fn defects(&mut self) -> Result<Vec<Spot>> {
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

    pub(super) fn template(&mut self) -> Result<()> {
        if let Some(template) = Template::fit(self.store, &self.split.training, self.design.tiling.cell)?
            .filter(|_| self.design.method == Method::Default)
        {
            self.learner.weights.extend(template.into_weights());
            self.design.signals.push(Signal::Position);
        }
        Ok(())
    }
}
