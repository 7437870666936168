//! What whole images' features say about the anomalies in the training data, labelled or not.

use anyhow::Result;

use super::Fitting;
use crate::{
    detector::{
        Layout, Parts, Signal,
        graph::{CONTRAST, Output},
        pollution::{self, Crowd},
        scorer::Mapper,
    },
    nn::Array,
};

const MOST_LABELLED: usize = 1000;

impl Fitting<'_, '_> {
    fn each_summary(&self, label: &str, images: &[usize], mut take: impl FnMut(Vec<f32>)) -> Result<()> {
        self.session.progress.begin(label, images.len());
        let mut mapper = Mapper::new(self.session, &self.design, &self.learner.weights, &[Output::Summary])?;
        mapper.each(self.session, self.store, images, |_, mut outputs| {
            take(outputs.remove(0).values);
            Ok(())
        })
    }

    /// The training images' entries in the bank of whole images.
    fn summaries(&self) -> Array {
        self.banks[1].entries_of(&self.split.training)
    }

    /// The training images that are least likely to be pollution.
    pub(super) fn core(&self) -> Result<Vec<usize>> {
        let (crowd, training, mut sparseness) = (Crowd::new(&self.summaries()), &self.split.training, Vec::new());
        self.each_summary("ranking images", training, |summary| {
            sparseness.extend(crowd.sparseness(&Array { shape: vec![1, summary.len()], values: summary }));
        })?;
        Ok(pollution::core(&sparseness).into_iter().map(|index| training[index]).collect())
    }

    /// Adds [`Signal::Contrast`] if there are labelled anomalies. Without them it would only tell rare good images from common ones.
    pub(super) fn contrast(&mut self) -> Result<()> {
        let labelled = &self.split.abnormal_training[..self.split.abnormal_training.len().min(MOST_LABELLED)];
        if labelled.is_empty() || self.design.layout != Layout::Whole || !self.options.has(Parts::Contrast) {
            return Ok(());
        }
        let summaries = self.summaries();
        let mut mean = vec![0.0; summaries.width()];
        self.each_summary("labelled anomalies", labelled, |summary| {
            mean.iter_mut().zip(summary).for_each(|(mean, value)| *mean += value / labelled.len() as f32);
        })?;
        self.learner
            .weights
            .insert(format!("{CONTRAST}.weight"), Array::matrix(pollution::contrast(&summaries, &mean), 1));
        self.design.signals.push(Signal::Contrast);
        Ok(())
    }
}
