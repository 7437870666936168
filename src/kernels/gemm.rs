//! The variants of the matrix product in `shaders/gemm.wgsl`, and which one a shape gets.

use minijinja::value::Serde;
use serde::{Deserialize, Serialize};

use super::{Precision, Shader, Target, shader};
use crate::reference::conv::Conv;

/// The longest sum that one thread makes. Longer ones are split: for the cache, for rounding, and for Mesa 22.3's loop limit.
const LONGEST_SUM: usize = 8192;

/// What a product computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Product {
    /// A convolution, which is also how data gradients are made.
    Forward,
    /// A convolution whose results are max-pooled 2 x 2 before they are stored.
    Pooled,
    /// The gradient of a convolution's filter.
    WeightGradient,
}

/// A form of the inner loop, with its tile.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "form", rename_all = "snake_case")]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Variant {
    /// Each of eight threads keeps `rows` x `columns` results. With `broadcast` they share their loads of b.
    Registers { rows: usize, columns: usize, broadcast: bool },
    /// Each of 256 threads, `across` to a row, keeps `rows` x `columns` results, from slices `depth` deep.
    Tiles { rows: usize, columns: usize, across: usize, depth: usize },
    /// Each of `subgroups`, `across` to a row, keeps `rows` x `columns` cooperative matrices of this `side`.
    Matrices { side: usize, rows: usize, columns: usize, across: usize, subgroups: usize, depth: usize },
}

impl Variant {
    /// A workgroup's tile: m, n and the step of k.
    fn tile(self) -> [usize; 3] {
        match self {
            Self::Registers { rows, columns, .. } => [8 * rows, columns, 4],
            Self::Tiles { rows, columns, across, depth } => [256 / across * rows, across * columns, depth],
            Self::Matrices { side, rows, columns, across, subgroups, depth } => {
                [subgroups / across * rows * side, across * columns * side, depth]
            }
        }
    }

    /// An upper bound on its workgroup memory in either orientation.
    fn shared_bytes(self) -> usize {
        let [m, n, depth] = self.tile();
        match self {
            Self::Registers { .. } => 0,
            Self::Tiles { .. } => 4 * (m * (depth + 4) + depth * n),
            Self::Matrices { side, subgroups, .. } => {
                2 * ((m + 8) * (depth + 8) + depth * (n + 8)) + 4 * subgroups * side * side
            }
        }
    }

    /// The precision of its operands.
    pub fn precision(self) -> Precision {
        if matches!(self, Self::Matrices { .. }) { Precision::F16 } else { Precision::F32 }
    }

    /// Whether it is of a form that `target` would be given, at either precision.
    pub fn suits(self, target: &Target) -> bool {
        match self {
            Self::Registers { .. } => target.capabilities.software,
            Self::Tiles { .. } => !target.capabilities.software,
            Self::Matrices { .. } => true,
        }
    }

    /// Every variant that `target` can run, of all forms and both precisions.
    pub fn all(target: &Target) -> Vec<Self> {
        let capabilities = target.capabilities;
        let mut all = Vec::new();
        for broadcast in [false, true].into_iter().take(1 + usize::from(can_broadcast(target))) {
            let shapes = [(4, 4), (4, 8), (4, 12), (4, 16), (4, 32), (4, 40), (4, 64), (8, 16)];
            all.extend(shapes.map(|(rows, columns)| Self::Registers { rows, columns, broadcast }));
        }
        for depth in [8, 16] {
            let shapes = [(8, 8, 16), (8, 4, 16), (4, 4, 16), (8, 4, 8), (4, 4, 8), (4, 4, 4)];
            all.extend(shapes.map(|(rows, columns, across)| Self::Tiles { rows, columns, across, depth }));
        }
        if let (Some(side), Some((_, largest))) = (capabilities.matrix_tile, capabilities.subgroup_sizes) {
            let subgroups = (256 / largest).clamp(2, 8);
            for depth in [16, 32] {
                all.extend(
                    [(2, 4, 2), (2, 2, 2), (1, 2, 2), (1, 2, 1), (1, 1, 1)].map(|(rows, columns, across)| {
                        Self::Matrices { side, rows, columns, across, subgroups, depth }
                    }),
                );
            }
        }
        all.retain(|variant| variant.shared_bytes() <= capabilities.limits.shared_bytes);
        all
    }
}

impl std::fmt::Display for Variant {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let [m, n, depth] = self.tile();
        match self {
            Self::Registers { rows, broadcast: false, .. } => write!(f, "registers {rows}x{n}"),
            Self::Registers { rows, broadcast: true, .. } => write!(f, "broadcast {rows}x{n}"),
            Self::Tiles { .. } => write!(f, "tiles {m}x{n}x{depth}"),
            Self::Matrices { .. } => write!(f, "matrices {m}x{n}x{depth}"),
        }
    }
}

/// The broadcast form needs its eight threads to be exactly one subgroup.
fn can_broadcast(target: &Target) -> bool {
    target.capabilities.subgroup_sizes == Some((8, 8))
}

/// One matrix product.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gemm {
    /// The convolution that it belongs to.
    pub conv: Conv,
    /// Which product of that convolution it is.
    pub product: Product,
}

impl Gemm {
    /// A convolution's output, data gradient and weight gradient.
    pub fn directions(&conv: &Conv) -> [Self; 3] {
        [(conv, Product::Forward), (conv.reversed(), Product::Forward), (conv, Product::WeightGradient)]
            .map(|(conv, product)| Self { conv, product })
    }

    /// Names it in tables and stored tunings.
    pub fn key(&self) -> String {
        let Conv { batch, height, width, inputs, outputs, size, stride, padding } = self.conv;
        let product = match self.product {
            Product::Forward => "conv",
            Product::Pooled => "conv+pool",
            Product::WeightGradient => "weight-gradient",
        };
        format!("{product} {batch}x{height}x{width}x{inputs}>{outputs} k{size} s{stride} p{padding}")
    }

    /// The output pixels that it computes, and the taps of the filter.
    fn pixels_and_taps(&self) -> (usize, usize) {
        let [batch, height, width, _] = self.conv.output();
        let area = if self.product == Product::Pooled { 4 * (height / 2) * (width / 2) } else { height * width };
        (batch * area, self.conv.size.pow(2) * self.conv.inputs)
    }

    /// m, n and k.
    pub fn sizes(&self) -> [usize; 3] {
        let ((pixels, taps), n) = (self.pixels_and_taps(), self.conv.outputs);
        if self.product == Product::WeightGradient { [taps, n, pixels] } else { [pixels, n, taps] }
    }

    /// Its multiplications and additions.
    pub fn flops(&self) -> u64 {
        2 * self.sizes().iter().map(|&size| size as u64).product::<u64>()
    }

    /// Whether one thread can make each whole sum, as pooling needs.
    pub(crate) fn can_pool(&self) -> bool {
        self.sizes()[2] <= LONGEST_SUM
    }

    fn tiles(&self, variant: Variant) -> [usize; 2] {
        let ([m, n, _], [tile_m, tile_n, _]) = (self.sizes(), variant.tile());
        [m.div_ceil(tile_m), n.div_ceil(tile_n)]
    }

    /// The steps of k that one workgroup takes.
    fn span(&self, target: &Target, variant: Variant) -> usize {
        let (k, tiles) = (self.sizes()[2], self.tiles(variant).iter().product::<usize>());
        let splits = match self.product {
            Product::Pooled => 1,
            // Its operands are long columns, which a CPU's cache holds only a stretch at a time.
            Product::WeightGradient if target.capabilities.software => {
                k.div_ceil(1024).min(256).max(k.div_ceil(LONGEST_SUM))
            }
            // Each split costs a copy of the result, which a short sum does not repay.
            _ => (target.busy_groups() / tiles).clamp(1, k.div_ceil(256)).max(k.div_ceil(LONGEST_SUM)),
        };
        k.div_ceil(splits).next_multiple_of(variant.tile()[2])
    }

    /// A model of the time that a variant takes: the work of its padded tiles, their loads, and idle processors.
    fn cost(&self, target: &Target, variant: Variant) -> f64 {
        let ([tile_m, tile_n, depth], span) = (variant.tile(), self.span(target, variant));
        let groups = self.tiles(variant).iter().product::<usize>() * self.sizes()[2].div_ceil(span);
        // What a load of the left and of the right operand cost, in multiply-adds.
        let (left, right) = match variant {
            Variant::Registers { broadcast: true, .. } => (24, 24),
            Variant::Registers { broadcast: false, .. } => (24, 50),
            Variant::Tiles { .. } => (16, 16),
            Variant::Matrices { .. } => (128, 128),
        };
        let per_step = tile_m * tile_n + left * tile_m + right * tile_n;
        // Each slice ends in barriers, which cost about two steps.
        let barriers = if matches!(variant, Variant::Registers { .. }) { 1.0 } else { 1.0 + 2.0 / depth as f64 };
        (groups.max(target.busy_groups() / 2) * span * per_step) as f64 * barriers
    }

    /// The variants worth timing on `target`, the tuned or else the most promising one first.
    pub fn candidates(&self, target: &Target) -> Vec<Variant> {
        let mut candidates = Variant::all(target);
        candidates.retain(|variant| variant.suits(target) && variant.precision() == target.precision);
        let tuned = target.tuned.get(&self.tuning_key(target.precision));
        let cost = |variant: &Variant| if tuned == Some(variant) { 0.0 } else { self.cost(target, *variant) };
        candidates.sort_by(|a, b| cost(a).total_cmp(&cost(b)));
        candidates
    }

    /// The key of its tuning at a precision.
    pub fn tuning_key(&self, precision: Precision) -> String {
        format!("{} {precision}", self.key())
    }

    /// The variant that it gets on `target`.
    pub fn variant(&self, target: &Target) -> Variant {
        target.forced.unwrap_or_else(|| self.candidates(target)[0])
    }

    /// Its shader, and the number of partial results that this stores.
    pub(crate) fn shader(&self, target: &Target) -> (Shader, usize) {
        let variant = self.variant(target);
        let ([m, n, k], [tile_m, tile_n, _]) = (self.sizes(), variant.tile());
        let ([tiles_m, tiles_n], (pixels, taps)) = (self.tiles(variant), self.pixels_and_taps());
        let [_, out_height, out_width, _] = self.conv.output();
        let span = self.span(target, variant);
        let splits = k.div_ceil(span);
        let threads = match variant {
            Variant::Registers { .. } => 8,
            Variant::Tiles { .. } => 256,
            Variant::Matrices { subgroups, .. } => {
                subgroups * target.capabilities.subgroup_sizes.map_or(32, |sizes| sizes.1)
            }
        };
        let transposed = self.product == Product::WeightGradient;
        let mut shader = shader!(
            "gemm", "gemm", conv => Serde(self.conv), variant => Serde(variant), transposed,
            pool => self.product == Product::Pooled, unpadded => self.conv.padding <= 0,
            rereads_b => !transposed || tiles_m > 4, out_height, out_width, pixels, taps,
            m, n, k, tile_m, tile_n, tiles_m, tiles_n, span, splits, threads
        );
        shader.note = format!(
            "{}, {variant}{}",
            self.key(),
            if splits > 1 { format!(", {splits} splits") } else { String::new() }
        );
        shader.flops = self.flops();
        (shader.grid(tiles_m * tiles_n * splits, threads), splits)
    }
}
