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
const VALUES_AT_ONCE: usize = 1 << 20;

impl Fitting<'_, '_> {
    /// Gives `take` the summaries of images, many rows at a time.
    fn each_summaries(&self, label: &str, images: &[usize], mut take: impl FnMut(Array)) -> Result<()> {
        let mut mapper = Mapper::new(self.session, &self.design, &self.learner.weights, &[Output::Summary])?;
        let (mut rows, mut done) = (Vec::new(), 0);
        self.session.progress.begin(label, images.len());
        mapper.each(self.session, self.store, images, |_, outputs| {
            rows.extend(&outputs[0].values);
            done += 1;
            if rows.len() >= VALUES_AT_ONCE || done == images.len() {
                take(Array::matrix(std::mem::take(&mut rows), outputs[0].values.len()));
            }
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
        self.each_summaries("ranking images", training, |summaries| sparseness.extend(crowd.sparseness(&summaries)))?;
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
        self.each_summaries("labelled anomalies", labelled, |rows| {
            let share = rows.shape[0] as f32 / labelled.len() as f32;
            mean.iter_mut().zip(rows.mean_row()).for_each(|(mean, part)| *mean += share * part);
        })?;
        let direction = Array::matrix(pollution::contrast(&summaries, &mean), 1);
        self.learner.weights.insert(format!("{CONTRAST}.weight"), direction);
        self.design.signals.push(Signal::Contrast);
        Ok(())
    }
}
