//! One run's training, validation and test sets.

use std::collections::HashMap;

use rand::seq::SliceRandom;

use crate::{
    data::benchmarks::{Item, Part, Problem},
    error::{Result, ensure},
    nn::{Rng, rng},
};

const TRAIN: usize = 0;
const VALIDATE: usize = 1;
const TEST: usize = 2;
const MOST_VALIDATION: usize = 500;

/// Images by their index in the data set's store. No two lists share a source.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Draw {
    /// Normal images and the pollution among them.
    pub unlabelled: Vec<usize>,
    /// Outliers of the known types.
    pub labelled: Vec<usize>,
    /// Normal images, and outliers of the known types.
    pub validation: [Vec<usize>; 2],
    /// As many normal images as outliers, which are of all types.
    pub test: [Vec<usize>; 2],
}

/// Deals a class's sources round the three sets. A source that another class has placed stays where it is.
fn deal(
    items: &[Item],
    unsplit: &[usize],
    development: bool,
    roles: &mut HashMap<usize, usize>,
    rng: &mut Rng,
) -> [Vec<usize>; 3] {
    let (mut items, mut sets, mut turn) = (items.to_vec(), [const { Vec::new() }; 3], 0);
    items.shuffle(rng);
    for Item { image, source, part } in items.into_iter().filter(|item| !(development && item.part == Part::Test)) {
        let role = roles.entry(source).or_insert_with(|| {
            turn += usize::from(part != Part::Test);
            match part {
                Part::Test => TEST,
                Part::Train if !development => {
                    if turn % 10 == 2 {
                        VALIDATE
                    } else {
                        TRAIN
                    }
                }
                _ => unsplit[(turn - 1) % unsplit.len()],
            }
        });
        sets[*role].push(image);
    }
    sets
}

/// Takes one from each list in turn, so that any first part of the result is as even as it can be.
fn interleave<'a>(lists: impl Iterator<Item = &'a Vec<usize>>) -> Vec<usize> {
    let mut ranked: Vec<(usize, usize)> = lists.flat_map(|list| list.iter().copied().enumerate()).collect();
    ranked.sort_by_key(|&(rank, _)| rank);
    ranked.into_iter().map(|(_, image)| image).collect()
}

impl Draw {
    /// Everything but the number of labelled outliers follows from the seed alone, so all methods
    /// and all values of γ get the same images. Where outliers are scarce, the pollution repeats
    /// them, and fewer are labelled than γ asks.
    pub fn new(problem: &Problem, gamma: f64, pollution: f64, development: bool, seed: u64) -> Result<Self> {
        let (mut rng, mut roles, name) = (rng(seed, "protocol"), HashMap::new(), &problem.name);
        let mut rarest_first: Vec<&Vec<Item>> = problem.anomalies.iter().collect();
        rarest_first.sort_by_key(|items| items.len());
        let mut types: Vec<_> = rarest_first
            .into_iter()
            .map(|items| deal(items, &[TEST, TRAIN, VALIDATE, TRAIN, TEST], development, &mut roles, &mut rng))
            .collect();
        let [mut unlabelled, mut validation, mut test] = deal(
            &problem.normal,
            &[TRAIN, TEST, VALIDATE, TRAIN, TRAIN, TRAIN, TEST, TRAIN, TRAIN, TRAIN],
            development,
            &mut roles,
            &mut rng,
        );
        types.shuffle(&mut rng);
        types.sort_by_key(|sets| sets[TRAIN].is_empty() || sets[VALIDATE].is_empty());
        let known = problem.known.min(types.len());

        let reserve = |sets: &mut [Vec<usize>; 3]| {
            let kept = if pollution > 0.0 { sets[TRAIN].len() / 3 } else { 0 };
            sets[TRAIN].split_off(kept)
        };
        let mut labelled = interleave(types[..known].iter_mut().map(reserve).collect::<Vec<_>>().iter());
        let polluting = interleave(types.iter().map(|sets| &sets[TRAIN]));
        let mut known_outliers = interleave(types[..known].iter().map(|sets| &sets[VALIDATE]));
        let mut outliers = interleave(types.iter().map(|sets| &sets[TEST]));
        let needed = [&unlabelled, &validation, &test, &labelled, &known_outliers, &outliers];
        ensure!(
            needed.iter().all(|set| !set.is_empty()) && (pollution == 0.0 || !polluting.is_empty()),
            Data,
            "{name} has too few images to split"
        );

        let polluted = (unlabelled.len() as f64 * pollution / (1.0 - pollution)).round() as usize;
        unlabelled.extend(polluting.into_iter().cycle().take(polluted));
        unlabelled.shuffle(&mut rng);
        labelled.truncate((unlabelled.len() as f64 * gamma / (1.0 - gamma)).ceil() as usize);
        validation.truncate(MOST_VALIDATION);
        known_outliers.truncate(MOST_VALIDATION);
        test.truncate(outliers.len());
        outliers.truncate(test.len());
        Ok(Self { unlabelled, labelled, validation: [validation, known_outliers], test: [test, outliers] })
    }
}
