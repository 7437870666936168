//! How a product is divided among workgroups, and a model of the time that this takes.

use super::{Gemm, Product, Variant, padding::Grids};
use crate::{
    gpu::Family,
    kernels::{Target, Use},
};

/// The longest sum that one thread makes. Longer ones are split: for the cache, for rounding, and for Mesa 22.3's loop limit.
pub(super) const LONGEST_SUM: usize = 8192;
/// A split this short does not repay its copy of the result.
const SHORTEST_SUM: usize = 128;
/// A weight gradient's operands are long columns, which a CPU's cache holds only a stretch at a time.
const CPU_STRETCH: usize = 1024;
/// Ordering pixels across the batch costs them their locality, so it has to leave no more than this share of the work.
const WORTH_SKIPPING: f64 = 0.85;

/// A slice's barriers and addresses: about 48 instructions for each of 256 threads.
const SLICE_COST: usize = 48 * 256;

/// A product's tiles and splits.
#[derive(Clone, Copy, Debug)]
pub(super) struct Division {
    pub variant: Variant,
    /// Along m and along n.
    pub tiles: [usize; 2],
    /// The tiles along n that one workgroup takes in turn.
    pub turns: usize,
    pub splits: usize,
    /// Present if it skips padding.
    pub grids: Option<Grids>,
    /// The steps of k, on average over the tiles.
    pub steps: f64,
}

impl Division {
    /// The cheapest division of a product with this variant.
    pub fn new(gemm: &Gemm, target: &Target, variant: Variant) -> Self {
        let ([m, n, k], [tile_m, tile_n, _]) = (gemm.sizes(), variant.tile());
        let tiles = [m.div_ceil(tile_m), n.div_ceil(tile_n)];
        let whole = Self { variant, tiles, turns: 1, splits: 1, grids: None, steps: k as f64 };
        if gemm.product == Product::Nearest {
            let side_by_side = (2 * target.busy_groups()).div_ceil(tiles[0]);
            let turns = tiles[1].div_ceil(side_by_side).min(4 * LONGEST_SUM / k.max(SHORTEST_SUM)).max(1);
            return Self { tiles: [tiles[0], tiles[1].div_ceil(turns)], turns, ..whole };
        }

        let stretches = gemm.product == Product::WeightGradient && target.capabilities.software;
        let fewest = k.div_ceil(LONGEST_SUM).max(if stretches { k.div_ceil(CPU_STRETCH).min(256) } else { 1 });
        let most = if gemm.product == Product::Pooled { 1 } else { (k / SHORTEST_SUM).min(target.busy_groups()) };
        let options =
            |division: Self, most: usize| (fewest..=most.max(fewest)).map(move |splits| Self { splits, ..division });
        let options: Vec<Self> = match whole.skipping_padding(gemm, target).filter(|&(_, shortest)| shortest >= fewest)
        {
            // Where a split of what is not skipped begins depends on a row's neighbours.
            Some((skipping, _)) if target.in_batch_of.is_some() => {
                options(whole, most).chain((fewest == 1).then_some(skipping)).collect()
            }
            // No split may be empty.
            Some((skipping, shortest)) => options(skipping, most.min(shortest)).collect(),
            None => options(whole, most).collect(),
        };
        options.into_iter().min_by(|a, b| a.cost(gemm, target).total_cmp(&b.cost(gemm, target))).unwrap_or(whole)
    }

    /// The same with its pixels ordered across the batch, if that saves enough, and the slices of its shortest sum.
    fn skipping_padding(self, gemm: &Gemm, target: &Target) -> Option<(Self, usize)> {
        let ([m, _, k], [tile_m, _, depth]) = (gemm.sizes(), self.variant.tile());
        if !target.fuse || target.skip_padding == Use::Never {
            return None;
        }
        let grids = Grids::of(gemm, depth)?;
        let of_tile = |tile: usize| grids.steps(gemm, [tile * tile_m, ((tile + 1) * tile_m).min(m) - 1]);
        let steps: Vec<usize> = (0..self.tiles[0]).map(of_tile).collect();
        let mean = steps.iter().sum::<usize>() as f64 / steps.len() as f64;
        let pays = mean <= WORTH_SKIPPING * k as f64 || target.skip_padding == Use::Always;
        pays.then_some((Self { grids: Some(grids), steps: mean, ..self }, steps.iter().min()? / depth))
    }

    /// The division of the same product in a smaller batch that makes each sum in the same order.
    pub fn for_fewer_rows(self, gemm: &Gemm, target: &Target) -> Self {
        let own = Self::new(gemm, target, self.variant);
        Self { splits: self.splits, grids: None, steps: gemm.sizes()[2] as f64, ..own }
    }

    pub fn groups(&self, gemm: &Gemm) -> usize {
        self.tiles[0] * self.tiles[1] * gemm.stack * self.splits
    }

    /// What one step of k costs a workgroup, with its loads and its share of the barriers.
    fn step_cost(&self, target: &Target) -> f64 {
        let [m, n, depth] = self.variant.tile();
        let (left, right) = match (self.variant, target.capabilities.family) {
            (Variant::Registers { .. }, Family::Cpu) => (20, 32),
            (Variant::Registers { broadcast: true, .. }, _) => (24, 24),
            (Variant::Registers { broadcast: false, .. }, _) => (24, 50),
            (Variant::Tiles { .. } | Variant::Matrices { .. }, _) => (8, 8),
        };
        let arithmetic = match self.variant {
            Variant::Registers { .. } => return (m * n + left * m + right * n) as f64,
            Variant::Tiles { rows, columns, .. } => m * n + 128 * (rows + columns),
            Variant::Matrices { .. } => m * n / 8,
        };
        (arithmetic + left * m + right * n + SLICE_COST / depth) as f64
    }

    /// Its time, in the units of [`Costs`](crate::kernels::target::Costs).
    pub fn cost(&self, gemm: &Gemm, target: &Target) -> f64 {
        let ([m, n, _], [.., depth], costs) = (gemm.sizes(), self.variant.tile(), target.costs());
        // A layer's two gradients run side by side, and each has half of the chip.
        let sharing = if matches!(gemm.product, Product::DataGradient | Product::WeightGradient) { 2.0 } else { 1.0 };
        let processors = target.capabilities.processors as f64 / sharing;
        // A processor with one workgroup has nothing to do while that waits.
        let rounds = (self.groups(gemm) as f64 / processors).ceil().max(1.5);
        // The first slice is waited for in full.
        let steps = ((self.steps / (self.splits * depth) as f64).ceil() + 1.0) * (depth * self.turns) as f64;
        let results = match gemm.product {
            Product::Nearest => 0,
            Product::Pooled => m * n / 4,
            _ => gemm.stack * self.splits * m * n,
        } as f64;
        let adding_up = match (self.splits, gemm.product) {
            (1, _) => 0.0,
            // Nothing waits for a weight gradient, so its parts are added beside other work.
            (_, Product::WeightGradient) => results * costs.load,
            // One dispatch adds the parts, a batch norm after it needs another for its sums, and neither fills the chip.
            _ => results * costs.load + 3.0 * costs.dispatch,
        };
        rounds * steps * self.step_cost(target) / sharing + results * costs.store + adding_up
    }
}
