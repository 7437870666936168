//! The second paper's three experiments.

use std::collections::BTreeMap;

use rand::{RngExt, seq::IndexedRandom};
use rayon::prelude::*;
use serde::Serialize;

use super::{Concepts, Embedding, Examples, Finder, Found, NEIGHBOURHOOD, landscape};
use crate::{
    error::{Result, ensure},
    methods::Session,
    nn::{Array, Rng, rng},
    stats::{
        mean_and_deviation,
        mean_shift::{self, Clusters, MeanShift},
        squared_distance,
    },
};

const TRIALS: usize = 100;
const TESTED_PER_SIDE: usize = 100;
const BANDWIDTH_FACTORS: [f32; 5] = [0.5, 0.75, 1.0, 1.5, 2.0];
const LARGE_CLUSTER: f64 = 0.02;
const SHARED_CLUSTER: f64 = 0.3;

/// A row of Table 1.
#[derive(Clone, Debug, Serialize)]
pub struct Structure {
    /// Code or latent.
    pub space: &'static str,
    /// Of that space.
    pub dimensions: usize,
    /// The number of clusters.
    pub clusters: usize,
    /// The share of the images in clusters that hold over 2% of them.
    pub concentration: f64,
    /// A class's root-mean-square radius over the collection's, averaged over classes.
    pub size: f64,
    /// A class's share of the images over the cube of its size, averaged over classes.
    pub density: f64,
    /// The fewest and most classes that have over 30% of their images in one cluster, among clusters that have any.
    pub separation: [usize; 2],
}

/// Means over trials.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Accuracy {
    /// The share of the class that was accepted.
    pub recall: f64,
    /// The share of other images that was accepted.
    pub false_positive_rate: f64,
    /// With as many of the class as of others.
    pub f1: f64,
    /// The mean of the recall and one minus the false-positive rate.
    pub balanced: f64,
}

impl Accuracy {
    fn mean(all: &[Self]) -> Self {
        let mean = |field: fn(&Self) -> f64| mean_and_deviation(all.iter().map(field)).0;
        Self {
            recall: mean(|a| a.recall),
            false_positive_rate: mean(|a| a.false_positive_rate),
            f1: mean(|a| a.f1),
            balanced: mean(|a| a.balanced),
        }
    }
}

/// A column of Table 2.
#[derive(Clone, Debug, Serialize)]
pub struct Learning {
    /// The method, its space and its examples.
    pub method: String,
    /// For landscape learning, the bandwidth as a multiple of the default.
    pub bandwidth: f32,
    /// For each class.
    pub classes: Vec<Accuracy>,
    /// Over the classes.
    pub mean: Accuracy,
}

/// A row of Table 3.
#[derive(Clone, Debug, Serialize)]
pub struct Generation {
    /// Real or random.
    pub data: &'static str,
    /// The squared error at the first step over that at the end.
    pub improvement: f64,
    /// Of a code with the one decoded from its latent point, averaged over codes.
    pub correlation: f64,
    /// The error's norm over the code's, averaged over codes.
    pub norm_ratio: f64,
}

/// The three tables.
#[derive(Clone, Debug, Serialize)]
pub struct Study {
    /// The classes' names.
    pub classes: Vec<String>,
    /// The number of images.
    pub images: usize,
    /// Table 1.
    pub structure: Vec<Structure>,
    /// Table 2, with the sweep over the bandwidth.
    pub learning: Vec<Learning>,
    /// Table 3.
    pub generation: [Generation; 2],
}

fn radius(points: &Array) -> f64 {
    let centre = points.mean_row();
    mean_and_deviation(points.rows().map(|point| f64::from(squared_distance(point, &centre)))).0.sqrt().max(1e-12)
}

fn structure(space: &'static str, points: &Array, clusters: &Clusters, classes: &[Vec<usize>]) -> Structure {
    let (sizes, count, whole) = (clusters.sizes(), points.shape[0] as f64, radius(points));
    let class_sizes: Vec<f64> =
        classes.iter().map(|class| radius(&points.select(class.iter().copied())) / whole).collect();
    let mut sharing = BTreeMap::<usize, usize>::new();
    for class in classes {
        let inside = Clusters {
            centres: clusters.centres.clone(),
            labels: class.iter().map(|&point| clusters.labels[point]).collect(),
        }
        .sizes();
        (0..sizes.len())
            .filter(|&cluster| inside[cluster] as f64 > SHARED_CLUSTER * class.len() as f64)
            .for_each(|cluster| *sharing.entry(cluster).or_default() += 1);
    }
    Structure {
        space,
        dimensions: points.width(),
        clusters: sizes.len(),
        concentration: sizes.iter().filter(|&&size| size as f64 > LARGE_CLUSTER * count).sum::<usize>() as f64 / count,
        size: mean_and_deviation(class_sizes.iter().copied()).0,
        density: mean_and_deviation(
            classes.iter().zip(&class_sizes).map(|(class, size)| class.len() as f64 / count / size.powi(3)),
        )
        .0,
        separation: [sharing.values().min(), sharing.values().max()].map(|classes| classes.copied().unwrap_or(0)),
    }
}

/// Every method gets the same examples and the same test images, none of which is an example.
fn trials(
    classes: &[Vec<usize>],
    fewest_examples: usize,
    seed: u64,
    find: impl Fn(&Examples, &[usize], &mut Rng) -> Vec<Found> + Sync,
) -> Vec<Accuracy> {
    let for_class = |(index, class): (usize, &Vec<usize>)| {
        let others: Vec<usize> = classes.iter().filter(|&other| other != class).flatten().copied().collect();
        let trial = |trial: usize| {
            let mut rng = rng(seed, &format!("trial {index} {trial}"));
            let mut inside: Vec<usize> = class.sample(&mut rng, 3 + TESTED_PER_SIDE).copied().collect();
            let like = inside.drain(..3).take(fewest_examples.max(1 + trial % 3)).collect();
            let asked: Vec<usize> = inside.iter().chain(others.sample(&mut rng, TESTED_PER_SIDE)).copied().collect();
            let found = find(&Examples { like, unlike: Vec::new() }, &asked, &mut rng);
            let [recall, false_positive_rate] = [&found[..inside.len()], &found[inside.len()..]]
                .map(|side| mean_and_deviation(side.iter().map(|found| f64::from(found.matches))).0);
            Accuracy {
                recall,
                false_positive_rate,
                f1: 2.0 * recall / (1.0 + recall + false_positive_rate),
                balanced: (1.0 + recall - false_positive_rate) / 2.0,
            }
        };
        Accuracy::mean(&(0..TRIALS).into_par_iter().map(trial).collect::<Vec<_>>())
    };
    classes.iter().enumerate().map(for_class).collect()
}

fn generation(session: &mut Session<'_>, concepts: &Concepts, data: &'static str, codes: &Array) -> Result<Generation> {
    let learner = concepts.description.second_stage(session, codes)?;
    let decoded = concepts.description.reduce(session, &learner.weights, codes)?.remove(1);
    let pairs = || codes.rows().zip(decoded.rows());
    let correlation = |(a, b): (&[f32], &[f32])| {
        let [(mean_a, deviation_a), (mean_b, deviation_b)] =
            [a, b].map(|row| mean_and_deviation(row.iter().map(|&x| f64::from(x))));
        let covariance = a.iter().zip(b).map(|(&a, &b)| (f64::from(a) - mean_a) * (f64::from(b) - mean_b)).sum::<f64>()
            / (a.len() - 1) as f64;
        covariance / (deviation_a * deviation_b).max(1e-30)
    };
    let error = mean_and_deviation(pairs().map(|(a, b)| f64::from(squared_distance(a, b)) / a.len() as f64)).0;
    let norm_ratio = pairs()
        .map(|(a, b)| f64::from(squared_distance(a, b) / a.iter().map(|x| x * x).sum::<f32>().max(1e-30)).sqrt());
    let improvement = f64::from(learner.losses[0].1[0]) / error;
    Ok(Generation {
        data,
        improvement,
        correlation: mean_and_deviation(pairs().map(correlation)).0,
        norm_ratio: mean_and_deviation(norm_ratio).0,
    })
}

impl Study {
    /// The indices of each class's images. It is an error if there are too few for a study.
    pub fn group(labels: &[String]) -> Result<BTreeMap<String, Vec<usize>>> {
        let mut classes = BTreeMap::<String, Vec<usize>>::new();
        labels
            .iter()
            .enumerate()
            .filter(|(_, label)| !label.is_empty())
            .for_each(|(index, label)| classes.entry(label.clone()).or_default().push(index));
        ensure!(
            classes.len() >= 2 && classes.values().all(|class| class.len() > 3),
            Data,
            "a study needs at least two class folders, each with more than three images"
        );
        Ok(classes)
    }

    /// Measures a model on the embedding of labelled images.
    pub fn new(
        session: &mut Session<'_>,
        concepts: &Concepts,
        embedding: &Embedding,
        labels: &[String],
        seed: u64,
    ) -> Result<Self> {
        let (names, classes): (Vec<String>, Vec<Vec<usize>>) = Self::group(labels)?.into_iter().unzip();
        let (mut structures, mut learning) = (Vec::new(), Vec::new());
        let mut add = |method: String, bandwidth, classes: Vec<Accuracy>| {
            learning.push(Learning { method, bandwidth, mean: Accuracy::mean(&classes), classes })
        };
        for (space, points) in [("code", &embedding.code), ("latent", &embedding.latent)] {
            let (mut mean_shift, usual) =
                (MeanShift::new(session.gpu, points)?, mean_shift::bandwidth(points, NEIGHBOURHOOD));
            for factor in BANDWIDTH_FACTORS {
                let clusters =
                    mean_shift.cluster(&mean_shift::seeds(points, factor * usual), factor * usual, session.progress)?;
                let learn = |fewest| {
                    trials(&classes, fewest, seed, |examples, asked, rng| {
                        landscape(points, &clusters, examples, asked, rng)
                    })
                };
                add(format!("landscape, {space}, 1 to 3 examples"), factor, learn(1));
                if factor == 1.0 {
                    structures.push(structure(space, points, &clusters, &classes));
                    add(format!("landscape, {space}, 3 examples"), factor, learn(3));
                }
            }
        }
        let finder = Finder::new(&embedding.descriptors);
        for (fewest, examples) in [(1, "1 to 3"), (3, "3")] {
            let find = |examples: &Examples, asked: &[usize], _: &mut Rng| {
                let found = finder.find(examples, Finder::SHARE);
                asked.iter().map(|&point| found[point]).collect()
            };
            add(format!("default, {examples} examples"), 1.0, trials(&classes, fewest, seed, find));
        }

        let (code, mut rng) = (&embedding.code, rng(seed, "random codes"));
        let [low, high] = [0.0, 1.0].map(|share| crate::stats::quantile(&code.values, share));
        let random = Array::matrix(code.values.iter().map(|_| rng.random_range(low..=high)).collect(), code.width());
        let generation =
            [generation(session, concepts, "real", code)?, generation(session, concepts, "random", &random)?];
        Ok(Self { classes: names, images: labels.len(), structure: structures, learning, generation })
    }
}
