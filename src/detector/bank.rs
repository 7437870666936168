//! Banks of normal features for the nearest-neighbour signals.

use std::collections::HashSet;

use anyhow::Result;
use rand::{RngExt, seq::index::sample};

use super::{
    Design, Layout, Signal,
    graph::{BANKS, Output, PROJECTION},
    pollution::Crowd,
    scorer::Mapper,
};
use crate::{
    data::ImageStore,
    methods::Session,
    nn::{Array, Rng, Weights},
    stats::{
        ascending,
        nearest::{self, GrowingSearch},
        projection::Principal,
    },
};

const MOST_CELLS: usize = 16_384;
const MOST_CELLS_OF_WHOLE_IMAGES: usize = 4096;
/// The most entries in the bank of whole images, and the most values.
const MOST_IMAGES: [usize; 2] = [2560, 1 << 22];
const CELLS_FOR_PROJECTION: usize = 20_000;

/// The most entries in the bank of cells and in that of whole images.
pub(super) fn most_entries(layout: Layout) -> [usize; 2] {
    if layout == Layout::Whole { [MOST_CELLS_OF_WHOLE_IMAGES, MOST_IMAGES[0]] } else { [MOST_CELLS, 1] }
}

pub(super) struct Bank {
    name: &'static str,
    entries: Array,
    handicaps: Vec<f32>,
    /// The image that each entry came from.
    owners: Vec<usize>,
}

impl Bank {
    fn new(name: &'static str, width: usize) -> Self {
        Self { name, entries: Array::matrix(Vec::new(), width), handicaps: Vec::new(), owners: Vec::new() }
    }

    fn push(&mut self, entry: &[f32], owner: usize) {
        self.entries.values.extend(entry);
        self.entries.shape[0] += 1;
        self.handicaps.push(0.0);
        self.owners.push(owner);
    }

    /// The entries from some images.
    pub fn entries_of(&self, images: &[usize]) -> Array {
        let images: HashSet<usize> = images.iter().copied().collect();
        self.entries.select((0..self.owners.len()).filter(|&entry| images.contains(&self.owners[entry])))
    }

    /// Handicaps each entry by the sparseness of its surroundings, so that being near a polluting one counts for little.
    /// Only `fitted` images count as surroundings: a held-out image must not shrink the handicaps that it is scored with.
    fn discount_loners(&mut self, fitted: &[usize]) {
        self.handicaps = Crowd::new(&self.entries_of(fitted)).sparseness(&self.entries);
    }

    /// The variable that holds its handicaps, and that hides the entries of an image.
    pub fn bias(&self, without: Option<usize>) -> (String, Array) {
        let (name, mut bias) = nearest::bias(self.name, &self.entries, self.capacity());
        for ((bias, handicap), &owner) in bias.values.iter_mut().zip(&self.handicaps).zip(&self.owners) {
            *bias = if Some(owner) == without { nearest::ABSENT } else { *bias + handicap };
        }
        (name, bias)
    }

    pub fn holds(&self, image: usize) -> bool {
        self.owners.contains(&image)
    }

    fn capacity(&self) -> usize {
        nearest::capacity(self.owners.len())
    }
}

/// Fills the banks of a design from normal images.
pub(super) struct Builder<'a, 'b> {
    pub session: &'a Session<'b>,
    pub store: &'a ImageStore,
    pub design: &'a mut Design,
    pub weights: &'a mut Weights,
    pub rng: Rng,
}

impl Builder<'_, '_> {
    fn cells_in(&self, image: usize) -> usize {
        self.design.tiling.cells_in(self.store.size(image))
    }

    /// Draws about `count` rows of an output evenly from the first images, which are in random order.
    fn gather(&mut self, name: &'static str, output: Output, images: &[usize], count: usize) -> Result<Bank> {
        let each = if output == Output::Summary {
            1
        } else {
            self.cells_in(images[0]).min(count.div_ceil(images.len().min(32)))
        };
        let (images, mut bank) = (&images[..images.len().min(count.div_ceil(each))], None);
        self.session.progress.begin("sampling features", images.len());
        Mapper::new(self.session, self.design, self.weights, &[output])?.each(
            self.session,
            self.store,
            images,
            |image, outputs| {
                let (width, bank) =
                    (outputs[0].shape[2], bank.get_or_insert_with(|| Bank::new(name, outputs[0].shape[2])));
                let rows = outputs[0].values.len() / width;
                sample(&mut self.rng, rows, each.min(rows))
                    .iter()
                    .for_each(|row| bank.push(&outputs[0].values[row * width..][..width], image));
                Ok(())
            },
        )?;
        Ok(bank.expect("there is an image"))
    }

    /// Grows a coreset in one pass and flat memory: each image adds its share of cells, favouring
    /// those that are far from the bank so far.
    fn coreset(&mut self, images: &[usize]) -> Result<Bank> {
        let capacity = MOST_CELLS.min(images.iter().map(|&image| self.cells_in(image)).sum());
        let width = self.weights[&format!("{PROJECTION}.bias")].values.len();
        let (mut bank, mut search, mut seen) =
            (Bank::new(BANKS[0], width), GrowingSearch::new(self.session.gpu, self.session.inference(), width), 0);
        self.session.progress.begin("choosing normal features", images.len());
        Mapper::new(self.session, self.design, self.weights, &[Output::Cells])?.each(
            self.session,
            self.store,
            images,
            |image, outputs| {
                seen += 1;
                let (cells, share) = (&outputs[0].values, capacity * seen / images.len() - bank.owners.len());
                // A weighted sample without replacement (Efraimidis and Spirakis), with weights of distance⁸.
                let key = |&square: &f32| (-(1.0 - self.rng.random::<f32>()).ln()).ln() - 4.0 * square.max(1e-12).ln();
                let keys: Vec<f32> = search.least_squares(cells, &bank.entries)?.iter().map(key).collect();
                for cell in ascending(&keys).into_iter().take(share) {
                    bank.push(&cells[cell * width..][..width], image);
                }
                Ok(())
            },
        )?;
        Ok(bank)
    }

    /// Fits the projection to the first `fitted` images, then fills the banks from all of them.
    pub fn build(&mut self, images: &[usize], fitted: usize, discount_loners: bool) -> Result<Vec<Bank>> {
        if !self.design.signals.contains(&Signal::Features) {
            return Ok(Vec::new());
        }
        let features = self.gather(PROJECTION, Output::Features, &images[..fitted], CELLS_FOR_PROJECTION)?.entries;
        let (matrix, bias) = Principal::of(&features).whitening(
            features.width().min(Design::MOST_DIMENSIONS),
            if self.design.backbone.is_some() { 10.0 } else { 0.01 },
        );
        self.weights.extend([(format!("{PROJECTION}.weight"), matrix), (format!("{PROJECTION}.bias"), bias)]);

        let mut banks = Vec::new();
        if self.design.layout == Layout::Patches {
            banks.push(self.coreset(&images[..images.len().min(MOST_CELLS / 8)])?);
        } else {
            // Whole images may be polluted, and a coreset would seek the pollution out.
            banks.push(self.gather(BANKS[0], Output::Cells, images, MOST_CELLS_OF_WHOLE_IMAGES)?);
            // A summary is every cell's features, or with a backbone their mean.
            let width = features.width() * if self.design.backbone.is_some() { 1 } else { self.cells_in(images[0]) };
            banks.push(self.gather(
                BANKS[1],
                Output::Summary,
                images,
                MOST_IMAGES[0].min(MOST_IMAGES[1] / width).max(2),
            )?);
            banks.iter_mut().filter(|_| discount_loners).for_each(|bank| bank.discount_loners(&images[..fitted]));
        }
        for (bank, entries) in banks.iter().zip(&mut self.design.banks) {
            *entries = bank.capacity();
            self.weights.extend(nearest::weights(bank.name, &bank.entries, *entries));
            self.weights.extend([bank.bias(None)]);
        }
        Ok(banks)
    }
}

#[cfg(test)]
mod tests {
    use super::Bank;

    #[test]
    fn a_held_out_image_leaves_no_trace_once_it_is_left_out() {
        let biases = |held_out: f32| {
            let mut bank = Bank::new("bank", 1);
            (0..40).for_each(|image| bank.push(&[if image < 39 { image as f32 } else { held_out }], image));
            bank.discount_loners(&Vec::from_iter(0..39));
            bank.bias(Some(39))
        };
        assert_eq!(biases(3.01), biases(500.0));
    }
}
