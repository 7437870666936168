//! The network on pretrained features.

use anyhow::Result;
use rand::seq::index::sample;

use super::Fitting;
use crate::{
    data::{Image, ImageStore},
    detector::{Layout, graph::Output, scorer::Mapper},
    methods::Spot,
    nn::{Depth, rng},
};

const CELLS_FOR_DENSE_NETWORK: usize = 60_000;

impl Fitting<'_, '_> {
    /// ss-gVAE with dense layers, on one vector of pretrained features for each image or cell.
    pub(super) fn feature_vectors(&mut self) -> Result<()> {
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
}
