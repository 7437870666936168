//! Which good images are so alike that one says little about how new parts will score: near-copies, and runs of files taken in a row.

use rayon::prelude::*;

use crate::{
    nn::Array,
    stats::{ascending, pairwise, quantile, squared_distance},
};

/// A near-copy is closer than this share of the distance to either image's [`NEIGHBOUR`]th nearest. Other parts in the same pose are further.
const NEAR_COPY: f32 = 0.15;
const NEIGHBOUR: usize = 12;
/// Images are compared in blocks of this many, so that time grows only with their number.
const BLOCK: usize = 1024;
/// Files are in a row if those next to each other are, on average, closer than this share of all pairs are. By chance it is a half.
const IN_A_ROW: f64 = 0.4;
/// No family has more than one in this many images, so that there are families enough to deal.
const FEWEST_FAMILIES: usize = 6;

/// Images, by their place in the order of their files, joined into families.
pub struct Families {
    /// For each image, an earlier one of its family, or itself.
    parents: Vec<usize>,
    sizes: Vec<usize>,
}

impl Families {
    /// The first image of an image's family.
    pub fn head(&self, mut image: usize) -> usize {
        while self.parents[image] != image {
            image = self.parents[image];
        }
        image
    }

    pub fn count(&self) -> usize {
        (0..self.parents.len()).filter(|&image| self.parents[image] == image).count()
    }

    /// Joins pairs, the closest first, into families of at most `largest`.
    fn join(&mut self, mut pairs: Vec<(f32, [usize; 2])>, largest: usize) {
        pairs.sort_by(|a, b| a.0.total_cmp(&b.0));
        for (_, pair) in pairs {
            let [a, b] = pair.map(|image| self.head(image));
            if a != b && self.sizes[a] + self.sizes[b] <= largest {
                self.parents[a.max(b)] = a.min(b);
                self.sizes[a.min(b)] += self.sizes[a.max(b)];
            }
        }
    }

    /// From a thumbnail of each image.
    pub fn of(thumbnails: &Array) -> Self {
        let count = thumbnails.shape[0];
        let mut families = Self { parents: (0..count).collect(), sizes: vec![1; count] };
        let largest = count / FEWEST_FAMILIES;
        if largest < 2 {
            return families;
        }
        families.join(near_copies(thumbnails), largest);
        if let Some(length) = run_length(thumbnails, largest) {
            let link =
                |next: usize| (squared_distance(thumbnails.row(next - 1), thumbnails.row(next)), [next - 1, next]);
            families.join((1..count).map(link).collect(), length);
        }
        families
    }
}

/// Pairs of near-copies, with their squared distances.
fn near_copies(thumbnails: &Array) -> Vec<(f32, [usize; 2])> {
    // Near-copies stay close along any one direction, so in that order they share a block.
    let along = |row: &[f32]| row.iter().zip(1_u16..).map(|(value, nth)| value * (0.1 * f32::from(nth)).sin()).sum();
    let order = ascending(&Vec::from_iter(thumbnails.rows().map(along)));
    let in_block = |first: usize| {
        let images = &order[first..order.len().min(first + BLOCK)];
        let block = thumbnails.select(images.iter().copied());
        let squares = pairwise(&block, &block);
        let share = NEIGHBOUR.min(images.len() / 3) as f64 / images.len() as f64;
        let reach = Vec::from_iter(squares.rows().map(|row| NEAR_COPY.powi(2) * quantile(row, share)));
        let pairs = (0..images.len()).flat_map(|a| (0..a).map(move |b| (a, b)));
        let near = pairs.filter(|&(a, b)| squares.row(a)[b] < reach[a].min(reach[b]));
        Vec::from_iter(near.map(|(a, b)| (squares.row(a)[b], [images[a], images[b]])))
    };
    let firsts = Vec::from_iter((0..order.len().saturating_sub(BLOCK / 2).max(1)).step_by(BLOCK / 2));
    firsts.into_par_iter().flat_map_iter(in_block).collect()
}

/// If files that follow each other are alike, twice the distance in files at which that fades.
fn run_length(thumbnails: &Array, longest: usize) -> Option<usize> {
    let count = thumbnails.shape[0];
    let sample = thumbnails.select((0..count).step_by(count.div_ceil(128)));
    let squares = pairwise(&sample, &sample);
    let mut of_any_pair =
        Vec::from_iter(squares.rows().enumerate().flat_map(|(row, squares)| &squares[..row]).copied());
    of_any_pair.sort_by(f32::total_cmp);
    let mean_rank = |lag: usize| {
        let rank = |first: usize| {
            let square = squared_distance(thumbnails.row(first), thumbnails.row(first + lag));
            of_any_pair.partition_point(|&other| other < square) as f64 / of_any_pair.len() as f64
        };
        (0..count - lag).map(rank).sum::<f64>() / (count - lag) as f64
    };
    // By chance a rank is uniform, with a variance of a twelfth.
    let beyond_chance = 0.5 - 3.0 / (12.0 * count as f64).sqrt();
    let lags = std::iter::successors(Some(2), |lag| Some(lag + lag / 2)).take_while(|&lag| 2 * lag < longest);
    (mean_rank(1) < IN_A_ROW.min(beyond_chance))
        .then(|| lags.into_iter().find(|&lag| mean_rank(lag) >= IN_A_ROW).map_or(longest, |lag| 2 * lag))
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;
    use crate::nn::rng;

    /// The families of shots of parts, with this much noise beside the parts' own differences.
    fn families(count: usize, part_of: impl Fn(usize) -> usize, noise: f32) -> Families {
        let shot = |image: usize| {
            let (mut part, mut shot) = (rng(part_of(image) as u64, "part"), rng(image as u64, "shot"));
            Vec::from_iter((0..64).map(|_| part.random::<f32>() + noise * shot.random::<f32>()))
        };
        Families::of(&Array::matrix((0..count).flat_map(shot).collect(), 64))
    }

    #[test]
    fn different_parts_are_no_kin() {
        assert_eq!([30, 90, 3000].map(|count| families(count, |image| image, 0.0).count()), [30, 90, 3000]);
    }

    #[test]
    fn near_copies_are_kin_wherever_their_files_are() {
        for parts in [30, 1000] {
            let found = families(3 * parts, |image| image % parts, 0.05);
            assert!(found.count() == parts && (0..3 * parts).all(|image| found.head(image) == image % parts));
        }
    }

    #[test]
    fn rougher_shots_are_kin_if_they_were_taken_in_a_row() {
        let found = families(90, |image| image / 3, 0.7);
        assert!(found.count() >= 15 && (0..90).all(|image| found.head(image) == found.head(image / 3 * 3)));
    }
}
