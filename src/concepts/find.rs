//! Finding a concept from a few examples: the paper's landscape learning, and the default.

use std::{collections::HashMap, path::PathBuf};

use rand::seq::IndexedRandom;

use crate::{
    data::real_path,
    error::{Result, ensure, error},
    nn::{Array, Rng},
    stats::{ascending, mean_shift::Clusters, pairwise, projection::Principal, quantile, squared_distance},
};

/// Landscape learning fits its classifier to this many points of each side.
const PROTOTYPES: usize = 100;
const MOST_DIMENSIONS: usize = 64;
/// About this many principal axes are brought to one size. Thinner ones fade out.
const WHITENED_AXES: usize = 16;
/// Each example is moved to the mean of this share of the collection, its nearest.
const EXPANSION: f64 = 0.02;

/// Indices of points.
#[derive(Clone, Debug, Default)]
pub struct Examples {
    /// Of the concept. There is at least one.
    pub like: Vec<usize>,
    /// Not of the concept.
    pub unlike: Vec<usize>,
}

/// The index of each file, under the one name that all its spellings share.
fn by_real_path(paths: &[PathBuf]) -> HashMap<PathBuf, usize> {
    paths.iter().enumerate().filter_map(|(index, path)| Some((real_path(path).ok()?, index))).collect()
}

impl Examples {
    /// A collection's files, then those of `examples` that are not among them. An example that cannot be read is an error.
    pub fn joined(collection: &[PathBuf], examples: &[PathBuf]) -> Result<Vec<PathBuf>> {
        let (mut paths, mut known) = (collection.to_vec(), by_real_path(collection));
        for example in examples {
            crate::data::Image::open(example)?;
            known.entry(real_path(example)?).or_insert_with(|| {
                paths.push(example.clone());
                paths.len() - 1
            });
        }
        Ok(paths)
    }

    /// The places of some files among others.
    pub fn among(paths: &[PathBuf], like: &[PathBuf], unlike: &[PathBuf]) -> Result<Self> {
        let known = by_real_path(paths);
        let place = |path: &PathBuf| {
            known
                .get(&real_path(path)?)
                .copied()
                .ok_or_else(|| error!(Data, "the example {} cannot be read", path.display()))
        };
        let examples = Self {
            like: like.iter().map(place).collect::<Result<_>>()?,
            unlike: unlike.iter().map(place).collect::<Result<_>>()?,
        };
        for &index in &examples.like {
            ensure!(
                !examples.unlike.contains(&index),
                Data,
                "{} is both an example and a counter-example",
                paths[index].display()
            );
        }
        Ok(examples)
    }
}

/// How well a point fits a concept.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Found {
    /// Higher is more like the examples.
    pub score: f32,
    /// Whether it is taken to be of the concept.
    pub matches: bool,
}

fn least_distances(points: &Array, others: &Array) -> Vec<f32> {
    if others.values.is_empty() {
        return vec![f32::MAX.sqrt(); points.shape[0]];
    }
    pairwise(points, others).rows().map(|squares| squares.iter().copied().fold(f32::MAX, f32::min).sqrt()).collect()
}

/// The paper's method, for the points in `asked`. The clusters that hold an example supply
/// in-class points and the others out-of-class points, and the nearer kind decides.
pub fn landscape(
    points: &Array,
    clusters: &Clusters,
    examples: &Examples,
    asked: &[usize],
    rng: &mut Rng,
) -> Vec<Found> {
    let held: Vec<usize> = examples.like.iter().map(|&example| clusters.labels[example]).collect();
    let others =
        (0..points.shape[0]).filter(|point| !examples.like.contains(point) && !examples.unlike.contains(point));
    let (inside, outside): (Vec<usize>, Vec<usize>) = others.partition(|&point| held.contains(&clusters.labels[point]));
    let [inside, outside] = [(inside, &examples.like), (outside, &examples.unlike)]
        .map(|(side, given)| points.select(side.sample(rng, PROTOTYPES).chain(given).copied()));
    let asked = points.select(asked.iter().copied());
    let [near, far] = [&inside, &outside].map(|side| least_distances(&asked, side));
    near.into_iter()
        .zip(far)
        .map(|(near, far)| Found { score: far / (near + far).max(1e-30), matches: near < far })
        .collect()
}

/// The default method. It compares directions in a whitened space of descriptors, where each
/// example stands for its neighbourhood, and takes a fixed share of the collection.
pub struct Finder {
    points: Array,
}

impl Finder {
    /// The share that suits a concept which is about a tenth of its collection.
    pub const SHARE: f64 = 0.25;

    /// For a collection's descriptors, whose columns are of like size.
    pub fn new(descriptors: &Array) -> Self {
        let (count, kept) = (descriptors.shape[0], descriptors.width().min(MOST_DIMENSIONS));
        let principal = Principal::of(&descriptors.select((0..count).step_by(count.div_ceil(20_000))));
        let mut points = principal.project(descriptors, kept);
        let floor = principal.variances[kept.min(WHITENED_AXES) - 1].max(0.01 * principal.variances[0]).max(1e-12);
        for point in points.values.chunks_mut(kept) {
            point.iter_mut().zip(&principal.variances).for_each(|(x, variance)| *x /= (variance + floor).sqrt());
            let norm = point.iter().map(|x| x * x).sum::<f32>().sqrt().max(1e-12);
            point.iter_mut().for_each(|x| *x /= norm);
        }
        Self { points }
    }

    fn squares_from(&self, centre: &[f32]) -> Vec<f32> {
        self.points.rows().map(|point| squared_distance(point, centre)).collect()
    }

    /// Each point's likeness to the examples, from 0 to 1: a soft maximum over their neighbourhoods.
    fn likeness(&self, examples: &[usize]) -> Vec<f32> {
        let mut likeness = vec![0.0; self.points.shape[0]];
        for &example in examples {
            let nearest = ascending(&self.squares_from(self.points.row(example)))
                .into_iter()
                .take((likeness.len() as f64 * EXPANSION).ceil() as usize);
            let squares = self.squares_from(&self.points.select(nearest).mean_row());
            likeness
                .iter_mut()
                .zip(squares)
                .for_each(|(likeness, square)| *likeness += (-square).exp() / examples.len() as f32);
        }
        likeness
    }

    /// Judges every point. The matches are the likest `share`, less any that are more like the counter-examples.
    pub fn find(&self, examples: &Examples, share: f64) -> Vec<Found> {
        let mut scores = self.likeness(&examples.like);
        let bar = quantile(&scores, 1.0 - share);
        if !examples.unlike.is_empty() {
            let excess = self.likeness(&examples.unlike).into_iter().map(|against| (against - bar).max(0.0));
            scores.iter_mut().zip(excess).for_each(|(score, excess)| *score -= excess);
        }
        examples.like.iter().for_each(|&example| scores[example] = 1.0);
        examples.unlike.iter().for_each(|&example| scores[example] = -1.0);
        scores.into_iter().map(|score| Found { score, matches: score >= bar }).collect()
    }
}
