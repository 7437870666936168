//! Banks of normal features for the nearest-neighbour signals.

use std::collections::{HashMap, HashSet};

use rand::{RngExt, seq::index::sample};

use super::{Collection, Design, graph::Output, mapper::Mapper, pollution::Crowd};
use crate::{
    data::{ImageId, ImageStore},
    error::Result,
    methods::Session,
    nn::{Array, Rng, Weights, rng},
    stats::{
        ascending,
        nearest::{self, GrowingSearch},
    },
};

const MOST_SUMMARIES: usize = 2560;
const MOST_VALUES_OF_SUMMARIES: usize = 1 << 22;
/// An even sample comes from at least this many images, if there are as many.
const FEWEST_IMAGES: usize = 32;
/// An image adds at least this many cells to a coreset.
const LEAST_SHARE: usize = 8;
/// The owner of a column that holds no entry.
const NOBODY: f32 = -1.0;

/// How an image's share of a bank is chosen from its cells.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sampling {
    /// At random.
    Even,
    /// Favouring those that are far from the bank so far. It takes one pass, and flat memory.
    Coreset,
}

/// What a bank holds.
#[derive(Clone, Copy)]
pub struct Recipe {
    /// Of its arrays.
    pub name: &'static str,
    pub output: Output<'static>,
    /// If set, an image has one entry: its output, averaged over so many rows and columns of blocks.
    pub pooled: Option<[usize; 2]>,
    /// Entries.
    pub most: usize,
    pub sampling: Sampling,
    /// Whether an entry is handicapped by the sparseness of its surroundings, so that being near a polluting one counts for little.
    pub discounted: bool,
}

impl Recipe {
    /// An even sample of an output.
    pub fn even(name: &'static str, output: Output<'static>, most: usize) -> Self {
        Self { name, output, pooled: None, most, sampling: Sampling::Even, discounted: false }
    }

    /// As many whole images' summaries as their width allows.
    pub fn summaries(name: &'static str, design: &Design) -> Self {
        let most = (MOST_VALUES_OF_SUMMARIES / design.width_of(Output::Summary)).clamp(2, MOST_SUMMARIES);
        Self::even(name, Output::Summary, most)
    }
}

/// Where an entry came from.
#[derive(Clone, Copy)]
struct Owner {
    image: ImageId,
    family: ImageId,
}

pub struct Bank {
    recipe: Recipe,
    pub entries: Array,
    owners: Vec<Owner>,
    handicaps: Vec<f32>,
    /// The entries that it will have in the end.
    room: usize,
    /// The images that will have given them, and those that have so far.
    planned: usize,
    seen: usize,
    rng: Rng,
}

impl Bank {
    /// An empty bank, for these images of a store and then `to_come` more like them.
    pub fn new(
        recipe: Recipe,
        design: &Design,
        store: &ImageStore,
        images: &[usize],
        to_come: usize,
        seed: u64,
    ) -> Self {
        let side = recipe.output.cell_side(design);
        let cells: usize =
            images.iter().map(|&image| store.size(image).iter().map(|len| len.div_ceil(side)).product::<usize>()).sum();
        let each = if recipe.pooled.is_some() { 1 } else { cells.div_ceil(images.len()) };
        let blocks = recipe.pooled.map_or(1, |[rows, columns]| rows * columns);
        let planned = (images.len() + to_come).min(match recipe.sampling {
            Sampling::Even => recipe.most.div_ceil(each).max(FEWEST_IMAGES.min(recipe.most)),
            Sampling::Coreset => recipe.most / LEAST_SHARE,
        });
        Self {
            recipe,
            entries: Array::matrix(Vec::new(), blocks * design.width_of(recipe.output)),
            owners: Vec::new(),
            handicaps: Vec::new(),
            room: recipe.most.min(planned * each),
            planned,
            seen: 0,
            rng: rng(seed, recipe.name),
        }
    }

    fn push(&mut self, entry: &[f32], owner: Owner) {
        self.entries.values.extend(entry);
        self.entries.shape[0] += 1;
        self.handicaps.push(0.0);
        self.owners.push(owner);
    }

    /// Takes a share of entries from each of these images, which are in random order, until it is full.
    pub fn add(
        &mut self,
        session: &Session<'_>,
        design: &Design,
        weights: &Weights,
        from: &Collection,
        images: &[usize],
    ) -> Result<()> {
        let images = &images[..images.len().min(self.planned - self.seen)];
        if images.is_empty() {
            return Ok(());
        }
        let width = self.entries.width();
        let mut search = GrowingSearch::new(session.gpu, session.scoring_target()?, width);
        session.progress.begin("choosing normal features", images.len());
        Mapper::of(session, design, weights, &[self.recipe.output])?.each(
            session,
            weights,
            from,
            images,
            |image, outputs| {
                self.seen += 1;
                let pooled = self.recipe.pooled.map(|grid| outputs[0].pooled(grid));
                let cells = &pooled.as_ref().unwrap_or(&outputs[0]).values;
                let owner = Owner { image: from.ids[image], family: from.families[image] };
                let share = (self.room * self.seen / self.planned - self.owners.len()).min(cells.len() / width);
                let chosen = match self.recipe.sampling {
                    Sampling::Even => sample(&mut self.rng, cells.len() / width, share).into_vec(),
                    Sampling::Coreset => {
                        // A weighted sample without replacement (Efraimidis and Spirakis), with weights of distance⁸.
                        let key = |&square: &f32| {
                            (-(1.0 - self.rng.random::<f32>()).ln()).ln() - 4.0 * square.max(1e-12).ln()
                        };
                        let keys: Vec<f32> =
                            search.nearest_squared_distances(cells, &self.entries)?.iter().map(key).collect();
                        ascending(&keys)
                    }
                };
                chosen[..share].iter().for_each(|cell| self.push(&cells[cell * width..][..width], owner));
                Ok(())
            },
        )
    }

    /// Sets the handicaps. Only `fitted` images count as surroundings: a held-out image must not shrink the handicaps that it is scored with.
    pub fn discount(&mut self, fitted: &HashSet<ImageId>) {
        if self.recipe.discounted {
            let surroundings =
                self.entries.select((0..self.owners.len()).filter(|&entry| fitted.contains(&self.owners[entry].image)));
            self.handicaps = Crowd::new(&surroundings).sparseness(&self.entries);
        }
    }

    /// Takes out the entries of these images.
    pub fn remove(&mut self, images: &[ImageId]) {
        let kept = Vec::from_iter((0..self.owners.len()).filter(|&entry| !images.contains(&self.owners[entry].image)));
        self.entries = self.entries.select(kept.iter().copied());
        (self.owners, self.handicaps) = kept.iter().map(|&entry| (self.owners[entry], self.handicaps[entry])).unzip();
    }

    fn capacity(&self) -> usize {
        nearest::capacity(self.room)
    }

    /// Puts it where a signal finds it.
    pub fn install(&self, design: &mut Design, weights: &mut Weights) {
        design.banks.insert(self.recipe.name.to_owned(), self.capacity());
        weights.extend(nearest::weights(self.recipe.name, &self.entries, self.capacity()));
        weights.extend([self.bias(None)]);
    }

    /// The variable that holds its handicaps, and that hides the entries of a family.
    pub fn bias(&self, without: Option<ImageId>) -> (String, Array) {
        let (name, mut bias) = nearest::bias(self.recipe.name, &self.entries, self.capacity());
        for ((bias, handicap), &owner) in bias.values.iter_mut().zip(&self.handicaps).zip(&self.owners) {
            *bias = if Some(owner.family) == without { nearest::ABSENT } else { *bias + handicap };
        }
        (name, bias)
    }

    pub fn holds(&self, family: ImageId) -> bool {
        self.owners.iter().any(|owner| owner.family == family)
    }

    /// The array that has, for each column, the place of its owner among `images`.
    pub fn owners(&self, images: &[ImageId]) -> (String, Array) {
        let places: HashMap<ImageId, usize> = images.iter().copied().zip(0..).collect();
        let owners = self.owners.iter().map(|owner| places[&owner.image] as f32).chain(std::iter::repeat(NOBODY));
        (format!("{}.owners", self.recipe.name), Array::vector(owners.take(self.capacity()).collect()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_held_out_image_leaves_no_trace_once_it_is_left_out() {
        let biases = |held_out: f32| {
            let mut bank = Bank {
                recipe: Recipe { discounted: true, ..Recipe::even("bank", Output::Summary, 40) },
                entries: Array::matrix(Vec::new(), 1),
                owners: Vec::new(),
                handicaps: Vec::new(),
                room: 40,
                planned: 40,
                seen: 40,
                rng: rng(0, "bank"),
            };
            (0..40).for_each(|image| {
                bank.push(
                    &[if image < 39 { image as f32 } else { held_out }],
                    Owner { image: ImageId(image), family: ImageId(image) },
                )
            });
            bank.discount(&(0..39).map(ImageId).collect());
            bank.bias(Some(ImageId(39)))
        };
        assert_eq!(biases(3.01), biases(500.0));
    }
}
