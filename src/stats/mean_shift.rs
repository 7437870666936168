//! MeanShift with a flat kernel, with scikit-learn's rules for stopping, merging and labelling.

use std::collections::BTreeSet;

use rayon::prelude::*;

use super::{quantile, squared_distance};
use crate::{
    error::{Result, ensure},
    gpu::Gpu,
    kernels::Target,
    nn::{Array, Init, Mode, Network, Predictor, Weights},
    progress::{Progress, Silent},
    reference::mean_shift::BLOCK,
    tape::{Tensor, op::MeanShiftOp},
    verification::verified,
};

const MOST_ITERATIONS: usize = 300;
/// A seed has arrived when it moves less than this share of the bandwidth.
const ARRIVED: f32 = 1e-3;
const MOST_DIMENSIONS_FOR_BLOCKS: usize = 15;
/// With more points than this, only some are seeds.
const MOST_SEEDS: usize = 5000;
const SAMPLE: usize = 1000;

/// Density clusters.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Clusters {
    /// Their modes, the densest first.
    pub centres: Array,
    /// The nearest mode to each point.
    pub labels: Vec<usize>,
}

impl Clusters {
    /// The number of points in each.
    pub(crate) fn sizes(&self) -> Vec<usize> {
        let mut sizes = vec![0; self.centres.shape[0]];
        self.labels.iter().for_each(|&label| sizes[label] += 1);
        sizes
    }
}

/// The mean distance from a point to the neighbour that has this share of the points nearer, on an even sample.
pub(crate) fn bandwidth(points: &Array, share: f64) -> f32 {
    let sample = points.select((0..points.shape[0]).step_by(points.shape[0].div_ceil(SAMPLE)));
    let share = share.max(2.0 / sample.shape[0] as f64).min(1.0);
    let reach = |point: &[f32]| {
        quantile(&sample.rows().map(|other| squared_distance(point, other)).collect::<Vec<_>>(), share).sqrt()
    };
    (sample.values.par_chunks(sample.width()).map(reach).collect::<Vec<_>>().iter().sum::<f32>()
        / sample.shape[0] as f32)
        .max(1e-6)
}

/// Every point, or of many, one from each cell of a grid as fine as the bandwidth.
pub(crate) fn seeds(points: &Array, bandwidth: f32) -> Array {
    let (count, mut cells) = (points.shape[0], BTreeSet::new());
    let mut new_cell = |point: usize| {
        cells.insert(points.row(point).iter().map(|at| (at / bandwidth).round() as i32).collect::<Vec<_>>())
    };
    let chosen: Vec<usize> = (0..count)
        .filter(|&point| count <= MOST_SEEDS || points.width() > MOST_DIMENSIONS_FOR_BLOCKS || new_cell(point))
        .collect();
    points.select(chosen.iter().copied().step_by(chosen.len().div_ceil(MOST_SEEDS)))
}

/// Orders points as the leaves of a k-d tree, so that each run of `leaf` is compact.
fn arrange(points: &Array, order: &mut [usize], leaf: usize) {
    if order.len() <= leaf {
        return;
    }
    let along = |axis: usize| order.iter().step_by(order.len().div_ceil(64)).map(move |&point| points.row(point)[axis]);
    let extent = |axis: &usize| along(*axis).fold(f32::MIN, f32::max) - along(*axis).fold(f32::MAX, f32::min);
    let axis = (0..points.width()).max_by(|a, b| extent(a).total_cmp(&extent(b))).unwrap_or(0);
    let middle = (order.len() / 2).next_multiple_of(leaf);
    order.select_nth_unstable_by(middle, |&a, &b| points.row(a)[axis].total_cmp(&points.row(b)[axis]));
    let (low, high) = order.split_at_mut(middle);
    rayon::join(|| arrange(points, low, leaf), || arrange(points, high, leaf));
}

/// Rows as (coordinates − origin, 1), padded to vec4s, and in k-d order if that helps.
fn homogeneous(points: &Array, origin: &[f32], leaf: usize) -> Array {
    let (width, mut order) = ((origin.len() + 1).next_multiple_of(4), Vec::from_iter(0..points.shape[0]));
    if origin.len() <= MOST_DIMENSIONS_FOR_BLOCKS {
        arrange(points, &mut order, leaf);
    }
    let row = |point| {
        points.row(point).iter().zip(origin).map(|(at, origin)| at - origin).chain([1.0, 0.0, 0.0, 0.0]).take(width)
    };
    Array::matrix(order.into_iter().flat_map(row).collect(), width)
}

fn by_blocks(network: &mut Network, seeds: Tensor, radius: Tensor, mut points: Array, weights: &mut Weights) -> Tensor {
    let width = points.width();
    let describe = |block: &[f32]| {
        let folds = [(f32::MAX, f32::min as fn(f32, f32) -> f32), (f32::MIN, f32::max), (0.0, |sum, at| sum + at)];
        folds
            .map(|(start, fold)| {
                (0..width)
                    .map(|axis| block.iter().skip(axis).step_by(width).copied().fold(start, fold))
                    .collect::<Vec<_>>()
            })
            .concat()
    };
    let blocks = Array::matrix(points.values.chunks(BLOCK * width).flat_map(describe).collect(), 3 * width);
    let count = blocks.shape[0];
    points.values.resize(count * BLOCK * width, 0.0);
    let [points, blocks] =
        [("points", Array::matrix(points.values, width)), ("blocks", blocks)].map(|(name, array)| {
            let tensor = network.state(name, [array.shape[0], array.width()], Init::ZERO);
            weights.insert(name.to_owned(), array);
            tensor
        });
    network.compute(MeanShiftOp::NeighbourSums, &[seeds, points, blocks, radius], seeds.shape)
}

fn by_products(
    network: &mut Network,
    seeds: Tensor,
    radius: Tensor,
    mut points: Array,
    weights: &mut Weights,
) -> Tensor {
    let (count, width) = (super::nearest::capacity(points.shape[0]), points.width());
    points = Array::matrix([points.values, vec![0.0; (count - points.shape[0]) * width]].concat(), width);
    weights.extend(super::nearest::weights("search", &points, count));
    weights.insert(String::from("points.weight"), points);
    let (partial, norms) =
        (super::nearest::partial_squared_distances(network, "search", seeds, count), network.squared_norms(seeds));
    let norms = network.spread(norms, partial.shape);
    let squares = network.add(partial, norms);
    let inside = network.compute(MeanShiftOp::Within, &[squares, radius], squares.shape);
    network.dense_layer("points", inside, width, Init::ZERO)
}

/// Records the sum of the points within `radius` of each seed, and adds the variables that hold the points to `weights`.
/// Seeds and points are rows of (coordinates, 1), padded to vec4s.
pub(crate) fn neighbour_sums(
    network: &mut Network,
    [seeds, radius]: [Tensor; 2],
    points: Array,
    weights: &mut Weights,
) -> Tensor {
    let method = if points.width() <= MOST_DIMENSIONS_FOR_BLOCKS + 1 { by_blocks } else { by_products };
    method(network, seeds, radius, points, weights)
}

/// Points on a device, ready to be clustered at any bandwidth.
pub struct MeanShift<'a> {
    points: &'a Array,
    /// Subtracted from everything: f32 sums are most exact near zero.
    origin: Vec<f32>,
    sums: Predictor,
}

impl<'a> MeanShift<'a> {
    /// Uploads the points.
    pub fn new(gpu: &Gpu, points: &'a Array) -> Result<Self> {
        ensure!(
            !points.values.is_empty() && points.values.iter().all(|at| at.is_finite()),
            Data,
            "clustering needs at least one point, and finite ones"
        );
        let target = verified(gpu, &Target::of(gpu), &Silent)?;
        let origin = points.mean_row();
        let mut network = Network::new(Mode::Inference);
        let (rows, few) = (homogeneous(points, &origin, BLOCK), origin.len() <= MOST_DIMENSIONS_FOR_BLOCKS);
        let batch = if gpu.adapter().capabilities.software { 64 } else { 1024 };
        let seeds =
            network.input([if few { batch } else { (2 * batch).min((1 << 24) / rows.shape[0]).max(4) }, rows.width()]);
        let (radius, mut weights) = (
            network.state("radius", [1], Init::ZERO),
            Weights::from([(String::from("radius"), Array::vector(vec![0.0]))]),
        );
        let sums = neighbour_sums(&mut network, [seeds, radius], rows, &mut weights);
        Ok(Self { points, origin, sums: Predictor::new(gpu, &target, &network, seeds, &[sums], &weights)? })
    }

    /// Moves each seed to its mode, merges modes within a bandwidth of a denser one, and labels the points.
    pub fn cluster(&mut self, seeds: &Array, bandwidth: f32, progress: &dyn Progress) -> Result<Clusters> {
        ensure!(bandwidth > 0.0 && bandwidth.is_finite(), Usage, "the bandwidth must be over 0");
        let usable = seeds.width() == self.points.width() && seeds.values.iter().all(|at| at.is_finite());
        ensure!(usable, Usage, "seeds {:?} are not finite, or do not fit points {:?}", seeds.shape, self.points.shape);
        self.sums.load(&Weights::from([(String::from("radius"), Array::vector(vec![bandwidth]))]))?;
        let (dims, mut moving, mut modes) = (self.origin.len(), homogeneous(seeds, &self.origin, 8), Vec::new());
        progress.begin("clustering", seeds.shape[0]);
        for iteration in 0..=MOST_ITERATIONS {
            let (mut next, mut seen) = (Vec::new(), BTreeSet::new());
            // The last batch is filled with seeds that are far from every block, and so cost almost nothing.
            let mut batches = moving.values.clone();
            batches.resize(moving.shape[0].next_multiple_of(self.sums.batch()) * moving.width(), 1e15);
            for (seed, sum) in moving.rows().zip(self.sums.run(&batches)?[0].rows()).filter(|(_, sum)| sum[dims] > 0.0)
            {
                let mean: Vec<f32> = sum.iter().map(|total| total / sum[dims]).collect();
                if squared_distance(seed, &mean).sqrt() <= ARRIVED * bandwidth || iteration == MOST_ITERATIONS {
                    modes.push((
                        sum[dims],
                        mean.iter().zip(&self.origin).map(|(at, origin)| at + origin).collect::<Vec<_>>(),
                    ));
                } else if seen.insert(mean.iter().map(|at| at.to_bits()).collect::<Vec<_>>()) {
                    // Seeds that have met go the same way from here, so one is enough.
                    next.extend(mean);
                }
            }
            moving = Array::matrix(next, moving.width());
            progress.advance(seeds.shape[0] - moving.shape[0])?;
            if moving.values.is_empty() {
                break;
            }
        }
        ensure!(!modes.is_empty(), Data, "no point is within the bandwidth, {bandwidth}, of any seed");
        modes.sort_by(|a, b| b.partial_cmp(a).expect("the modes are finite"));
        let mut centres: Vec<f32> = Vec::new();
        for (_, mode) in modes {
            if centres.chunks(dims).all(|denser| squared_distance(denser, &mode) > bandwidth * bandwidth) {
                centres.extend(mode);
            }
        }
        let nearest = |point: &[f32]| {
            centres
                .chunks(dims)
                .map(|centre| squared_distance(centre, point).to_bits())
                .zip(0..)
                .min()
                .map_or(0, |(_, label)| label)
        };
        Ok(Clusters {
            labels: self.points.values.par_chunks(dims).map(nearest).collect(),
            centres: Array::matrix(centres, dims),
        })
    }
}
