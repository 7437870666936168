//! What the known images' features say, with the weights that have been learned so far.

use super::{Learned, Learning, spots};
use crate::{
    detector::{
        bank::{Bank, Recipe},
        extractors::{PROJECTION, Share},
        graph::Output,
        index::Indexed,
        mapper::Mapper,
        pollution::{self, Crowd},
        signals::Features,
    },
    error::Result,
    methods::Spot,
    nn::{Array, rng},
    stats::projection::Principal,
};

const CELLS_FOR_PROJECTION: usize = 20_000;
const VALUES_AT_ONCE: usize = 1 << 20;
/// A defect without a mask is found by comparing its image with at most this many normal ones.
const IMAGES_FOR_LOCATING: usize = 64;

/// The matrix and the bias that whiten each share of these rows by itself.
fn whitening(features: &Array, ridge: f32, shares: &[Share]) -> (Array, Array) {
    let dimensions = shares.iter().map(|share| share.dimensions).sum();
    let (mut matrix, mut biases, mut first_spread) = (Vec::new(), Vec::new(), None);
    for share in shares {
        let start = matrix.len() / dimensions;
        let own = features.rows().flat_map(|row| &row[start..start + share.channels]).copied().collect();
        let principal = Principal::of(&Array::matrix(own, share.channels));
        let (block, bias) = principal.whitening(share.dimensions, ridge);
        let variances = block.rows().flat_map(|row| row.iter().zip(&principal.variances));
        let spread = variances.map(|(weight, variance)| weight * weight * variance).sum::<f32>().sqrt().max(1e-6);
        let gain = share.weight * *first_spread.get_or_insert(spread) / spread;
        for row in block.rows() {
            let scaled = row.iter().map(|weight| gain * weight);
            matrix.extend(
                std::iter::repeat_n(0.0, biases.len()).chain(scaled).chain(std::iter::repeat(0.0)).take(dimensions),
            );
        }
        biases.extend(bias.values.iter().map(|bias| gain * bias));
    }
    (Array::matrix(matrix, dimensions), Array::vector(biases))
}

impl Learning<'_, '_> {
    /// Gives `take` an output of each of these known images.
    pub fn each(
        &self,
        label: &str,
        output: Output<'_>,
        images: &[usize],
        mut take: impl FnMut(usize, Array) -> Result<()>,
    ) -> Result<()> {
        if images.is_empty() {
            return Ok(());
        }
        let weights = &self.learner.weights;
        let mut mapper = Mapper::of(self.session, self.design(), weights, &[output])?;
        self.session.progress.begin(label, images.len());
        mapper.each(self.session, weights, &self.known.images, images, |image, mut outputs| {
            take(image, outputs.remove(0))
        })
    }

    /// Gives `take` the summaries of whole images, many rows at a time.
    pub fn each_summaries(&self, label: &str, images: &[usize], mut take: impl FnMut(Array)) -> Result<()> {
        let mut rows = Vec::new();
        self.each(label, Output::Summary, images, |image, summary| {
            rows.extend(&summary.values);
            if rows.len() >= VALUES_AT_ONCE || images.last() == Some(&image) {
                take(Array::matrix(std::mem::take(&mut rows), summary.values.len()));
            }
            Ok(())
        })
    }

    /// Rows from the training images.
    fn sample(&self, recipe: Recipe) -> Result<Array> {
        let (images, training) = (&self.known.images, &self.known.training);
        let mut bank = Bank::new(recipe, self.design(), &images.store, training, 0, self.learner.seed);
        bank.add(self.session, self.design(), &self.learner.weights, images, training)?;
        Ok(bank.entries)
    }

    /// A sample of the training images' summaries. Only signals ask for it, when the extractor has stopped learning.
    pub fn summaries(&self) -> Result<&Array> {
        if let Some(summaries) = self.summaries.get() {
            return Ok(summaries);
        }
        let summaries = self.sample(Recipe::summaries("summaries", self.design()))?;
        Ok(self.summaries.get_or_init(|| summaries))
    }

    /// Those of these whole images that are least likely to be pollution.
    pub fn core(&self, images: &[usize]) -> Result<Vec<usize>> {
        let crowd = Crowd::new(self.summaries()?);
        let mut sparseness = Vec::new();
        self.each_summaries("ranking images", images, |summaries| sparseness.extend(crowd.sparseness(&summaries)))?;
        Ok(pollution::core(&sparseness).into_iter().map(|index| images[index]).collect())
    }

    /// Fits the whitening of cells' features.
    pub fn fit_projection(&mut self, ridge: f32, shares: &[Share]) -> Result<()> {
        let features = self.sample(Recipe::even(PROJECTION, Output::Features, CELLS_FOR_PROJECTION))?;
        let (matrix, bias) = whitening(&features, ridge, shares);
        self.learner.weights.extend([(format!("{PROJECTION}.weight"), matrix), (format!("{PROJECTION}.bias"), bias)]);
        Ok(())
    }

    /// Spots on the labelled defects: on their masks, or else where they are least like the normal images.
    pub fn defects(&self) -> Result<Vec<Spot>> {
        let (known, cell) = (self.known, self.design().tiling.cell);
        let mut rng = rng(self.learner.seed, "defects");
        let mut found = Vec::new();
        for &image in &known.abnormal_training {
            if let Some(mask) = known.mask(image) {
                found.extend(spots::on_mask(image, mask, known.images.store.size(image)[1] / cell, cell, &mut rng));
            }
        }
        let unmasked = known.unmasked();
        if unmasked.is_empty() {
            return Ok(found);
        }
        let weights = self.learner.weights.clone();
        let so_far = Learned {
            design: self.design().clone(),
            signals: vec![Features.into()],
            weights,
            losses: Vec::new(),
            eta: None,
        };
        let normal = &known.training[..known.training.len().min(IMAGES_FOR_LOCATING)];
        let mut indexed = Indexed::of(self.session, so_far, self.brief.options, known, normal, 0)?;
        for (&image, maps) in
            unmasked.iter().zip(indexed.maps(self.session, "locating defects", &known.images, &unmasked)?)
        {
            found.extend(spots::at_peak(image, &maps[0].values, maps[0].shape[1], cell, &mut rng));
        }
        Ok(found)
    }
}
