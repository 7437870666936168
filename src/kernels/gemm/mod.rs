//! The matrix product in `shaders/gemm.wgsl`, and which variant of it a shape gets.

mod division;
mod padding;
mod variant;

use division::{Division, LONGEST_SUM};
use minijinja::{Value, value::Serde};
pub use variant::Variant;

use super::{Host, Kernel, Precision, Target, reduce::TALLY_FLOATS};
use crate::{
    error::Result,
    gpu::Family,
    reference::{
        conv::Conv,
        product::{Gemm, Product},
    },
    shader::shader,
};

/// The tile of a search on a CPU whose rows stay with their threads, and the longest rows for it: they then fill a first-level cache.
const RESIDENT: Variant = Variant::Registers { rows: 8, columns: 16, broadcast: false };
const LONGEST_RESIDENT: usize = 128;

impl Gemm {
    /// Names it in tables and stored tunings.
    pub fn key(&self) -> String {
        let Conv { batch, height, width, inputs, outputs, size, stride, padding } = self.conv;
        let product = match self.product {
            Product::Forward => "conv",
            Product::Pooled => "conv+pool",
            Product::DataGradient => "data-gradient",
            Product::WeightGradient => "weight-gradient",
            Product::Nearest => "nearest",
        };
        let stack = if self.stack > 1 { format!(" {} of", self.stack) } else { String::new() };
        format!("{product}{stack} {batch}x{height}x{width}x{inputs}>{outputs} k{size} s{stride} p{padding}")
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

    /// Its multiplications and additions, those with padding included.
    pub fn flops(&self) -> u64 {
        2 * self.stack as u64 * self.sizes().iter().map(|&size| size as u64).product::<u64>()
    }

    /// Whether one thread can make each whole sum, as pooling and minima need.
    pub fn has_short_sums(&self) -> bool {
        self.sizes()[2] <= LONGEST_SUM
    }

    /// Whether it is a search whose rows stay with their threads. It then takes the transpose of b.
    pub fn keeps_rows(&self, target: &Target) -> bool {
        let k = self.sizes()[2];
        let cheap_shared_loads =
            matches!(target.capabilities.family, Family::Cpu | Family::WideCpu) && target.forced.is_none();
        self.product == Product::Nearest && cheap_shared_loads && k.is_multiple_of(4) && k <= LONGEST_RESIDENT
    }

    /// A model of its time on `target`.
    pub fn cost(&self, target: &Target) -> f64 {
        Division::new(self, target, self.variant(target)).cost(self, target)
    }

    /// The variants worth timing on `target`, the tuned or else the most promising one first.
    pub fn candidates(&self, target: &Target) -> Vec<Variant> {
        let mut candidates = Variant::all(target);
        candidates.retain(|variant| variant.suits(target) && variant.precision() == target.precision);
        // Minima take registers, and so does each thread's own tap where a slice has several.
        let crowded = self.product == Product::Nearest || !self.conv.inputs.is_multiple_of(16);
        candidates.retain(|variant| variant.has_registers(target, if crowded { 4 } else { 0 }));
        let tuned = target.tuned.get(&self.tuning_key(target.precision));
        let cost = |variant: &Variant| Division::new(self, target, *variant).cost(self, target) as u64;
        candidates.sort_by_cached_key(|variant| (tuned != Some(variant), cost(variant)));
        candidates
    }

    /// The key of its tuning at a precision.
    pub fn tuning_key(&self, precision: Precision) -> String {
        format!("{} {precision}", self.key())
    }

    /// The variant that it gets on `target`.
    pub fn variant(&self, target: &Target) -> Variant {
        target.forced.unwrap_or_else(|| if self.keeps_rows(target) { RESIDENT } else { self.candidates(target)[0] })
    }

    /// Its kernel, and the partial results that this stores: copies of the whole, or minima for each row.
    /// Its sums are made in the order of those of `full`, which is the same product in a batch that may be larger.
    pub fn kernel(&self, full: &Self, target: &Target) -> Result<(Kernel, usize)> {
        let variant = full.variant(target);
        let division = Division::new(full, target, variant);
        let division = if self == full { division } else { division.for_fewer_rows(self, target) };
        let Division { tiles: [tiles_m, tiles_n], turns, splits, grids, steps, .. } = division;
        let [m, n, k] = self.sizes();
        let [tile_m, tile_n, depth] = variant.tile();
        let (pixels, taps) = self.pixels_and_taps();
        let [_, out_height, out_width, _] = self.conv.output();
        let pool_side = if self.product == Product::Pooled { 2 } else { 1 };
        let threads = variant.threads(target);
        let minima = tiles_n * if let Variant::Tiles { across, .. } = variant { across } else { 1 };
        let resident = self.keeps_rows(target);
        let shader = shader!(
            "gemm", "gemm", product => Serde(self.product), variant => Serde(variant), stack => self.stack,
            m, n, k, tile_m, tile_n, depth, tiles_m, tiles_n, turns, splits, minima, threads, pixels, taps, resident,
            pool_side, cells_down => out_height / pool_side, cells_across => out_width / pool_side,
            left_along_k => self.product != Product::WeightGradient,
            right_along_k => self.product == Product::DataGradient || resident,
            skips_padding => grids.is_some(),
            steps_in_turn => variant.steps_in_turn(target),
            stages_along_k => target.capabilities.family == Family::Rdna,
            tally_floats => TALLY_FLOATS,
            ..minijinja::value::merge_maps([Value::from(Serde(self.conv)), Value::from(Serde(grids.unwrap_or_default()))])
        );
        let mut note = format!("{}, {variant}", self.key());
        if splits > 1 {
            note += &format!(", {splits} splits");
        }
        if grids.is_some() {
            note += &format!(", skips {:.0}% as padding", 100.0 * (1.0 - steps / k as f64));
        }
        let whole_rows = matches!(self.product, Product::Forward | Product::Pooled | Product::DataGradient);
        let hosts =
            whole_rows && splits * self.stack == 1 && n % 4 == 0 && !matches!(variant, Variant::Registers { .. });
        let kernel = Kernel {
            note: Some(note),
            gemm: Some(*self),
            flops: (self.flops() as f64 * steps / k as f64) as u64,
            partial_words: if splits > 1 { splits * self.stack * m * n } else { 0 },
            host: hosts.then_some(Host { columns: n, parts: tiles_m, wide: true }),
            ..Kernel::new(shader.grid(division.groups(self), threads))?
        };
        Ok((kernel, if self.product == Product::Nearest { minima } else { splits }))
    }
}
