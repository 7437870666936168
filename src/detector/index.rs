//! The second step: filling the signals' banks with normal images' features.

use std::collections::HashSet;

use super::{Collection, Known, Options, bank::Bank, graph::Output, learn::Learned, mapper::Mapper, signals::Brief};
use crate::{
    data::ImageId,
    error::Result,
    gpu::block,
    methods::{Session, diverged},
    nn::{Array, Weights},
};

/// With at most this many normal images, the held-out ones join the banks, and each is scored without its family's entries.
pub const FEW_IMAGES: usize = 400;

/// Networks with their banks.
pub struct Indexed {
    pub learned: Learned,
    pub banks: Vec<Bank>,
    /// The images that the networks learned from.
    fitted: HashSet<ImageId>,
    takes_held_out: bool,
}

/// Fills the banks. If images are few, it leaves room for `to_come` calibration images, which it never sees.
pub fn index(
    session: &Session<'_>,
    learned: Learned,
    options: &Options,
    known: &Known,
    to_come: usize,
) -> Result<Indexed> {
    let normal = [&known.training[..], &known.validation].concat();
    if normal.len() + to_come <= FEW_IMAGES {
        Ok(Indexed { takes_held_out: true, ..Indexed::of(session, learned, options, known, &normal, to_come)? })
    } else {
        Indexed::of(session, learned, options, known, &known.training, 0)
    }
}

impl Indexed {
    /// With banks of these images.
    pub fn of(
        session: &Session<'_>,
        learned: Learned,
        options: &Options,
        known: &Known,
        images: &[usize],
        to_come: usize,
    ) -> Result<Self> {
        let brief = Brief::new(&learned.design, options, known);
        let recipes = learned.signals.iter().filter_map(|signal| signal.bank(&brief));
        let banks = recipes
            .map(|recipe| Bank::new(recipe, &learned.design, &known.images.store, images, to_come, options.seed))
            .collect();
        let fitted = known.images.ids_of(&known.training).into_iter().collect();
        let mut indexed = Self { learned, banks, fitted, takes_held_out: false };
        indexed.add(session, &known.images, images)?;
        Ok(indexed)
    }

    fn add(&mut self, session: &Session<'_>, from: &Collection, images: &[usize]) -> Result<()> {
        let Learned { design, weights, .. } = &mut self.learned;
        for bank in &mut self.banks {
            bank.add(session, design, weights, from, images)?;
            bank.discount(&self.fitted);
            bank.install(design, weights);
        }
        Ok(())
    }

    /// Adds calibration images to the banks, if room was left for them.
    pub fn admit(&mut self, session: &Session<'_>, held_out: &Collection) -> Result<()> {
        if self.takes_held_out { self.add(session, held_out, &Vec::from_iter(0..held_out.ids.len())) } else { Ok(()) }
    }

    /// Takes the entries of these images out of the banks.
    pub fn forget(&mut self, images: &[ImageId]) {
        for bank in &mut self.banks {
            bank.remove(images);
            bank.install(&mut self.learned.design, &mut self.learned.weights);
        }
    }

    /// Gives `take` each signal's map of each of these images. An image is scored without the entries of its family.
    pub fn each(
        &mut self,
        session: &Session<'_>,
        label: &str,
        from: &Collection,
        images: &[usize],
        mut take: impl FnMut(Vec<Array>),
    ) -> Result<()> {
        if images.is_empty() {
            return Ok(());
        }
        let Learned { design, signals, weights, .. } = &mut self.learned;
        let outputs = Vec::from_iter(signals.iter().map(Output::Signal));
        let one_by_one = self.banks.iter().any(|bank| images.iter().any(|&image| bank.holds(from.families[image])));
        let mut mapper =
            block(Mapper::new(session.gpu, &session.scoring_target()?, design, weights, &outputs, one_by_one))?;
        let mut take_finite = |maps: Vec<Array>| {
            let finite = maps.iter().flat_map(|map| &map.values).all(|value| value.is_finite());
            finite.then(|| take(maps)).ok_or_else(|| diverged("some scores are not finite"))
        };
        session.progress.begin(label, images.len());
        if !one_by_one {
            return mapper.each(session, weights, from, images, |_, maps| take_finite(maps));
        }
        for (done, &image) in (1..).zip(images) {
            let biases: Weights = self.banks.iter().map(|bank| bank.bias(Some(from.families[image]))).collect();
            mapper.predictor.load(&biases)?;
            weights.extend(biases);
            take_finite(mapper.run_stored(weights, from, &[image])?.remove(0))?;
            session.progress.advance(done)?;
        }
        weights.extend(self.banks.iter().map(|bank| bank.bias(None)));
        Ok(())
    }

    /// All that [`Self::each`] gives.
    pub fn maps(
        &mut self,
        session: &Session<'_>,
        label: &str,
        from: &Collection,
        images: &[usize],
    ) -> Result<Vec<Vec<Array>>> {
        let mut all = Vec::new();
        self.each(session, label, from, images, |maps| all.push(maps))?;
        Ok(all)
    }
}
