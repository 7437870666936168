//! The matrix product in `shaders/gemm.wgsl`, and which variant of it a shape gets.

mod division;
mod padding;
mod variant;

use division::{Division, LONGEST_SUM};
use minijinja::value::Serde;
use serde::{Deserialize, Serialize};
pub use variant::Variant;

use super::{Precision, Shader, Target, reduce::TALLY_FLOATS, shader, template::Host};
use crate::{
    gpu::Family,
    reference::conv::{Conv, flip_filter},
};

/// The tile of a search on a CPU whose rows stay with their threads, and the longest rows for it: they then fill a first-level cache.
const RESIDENT: Variant = Variant::Registers { rows: 8, columns: 16, broadcast: false };
const LONGEST_RESIDENT: usize = 128;

/// What a product computes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Product {
    /// A convolution.
    Forward,
    /// A convolution whose results are max-pooled 2 x 2 before they are stored.
    Pooled,
    /// A convolution with the flipped filter, read where it lies. Its [`Conv`] is the [reversed](Conv::reversed) one.
    DataGradient,
    /// The gradient of a convolution's filter.
    WeightGradient,
    /// A dense layer with a bias, of which only a few minima of each row are stored.
    Nearest,
}

/// One matrix product, or a stack of them with the same shapes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gemm {
    /// The convolution that it belongs to.
    pub conv: Conv,
    /// Which product of that convolution it is.
    pub product: Product,
    /// How many there are. Their operands lie end to end, and so do their results.
    pub stack: usize,
}

impl Gemm {
    /// A single product.
    pub fn new(conv: Conv, product: Product) -> Self {
        Self { conv, product, stack: 1 }
    }

    /// A convolution's output, data gradient and weight gradient.
    pub fn directions(&conv: &Conv) -> [Self; 3] {
        [(conv, Product::Forward), (conv.reversed(), Product::DataGradient), (conv, Product::WeightGradient)]
            .map(|(conv, product)| Self::new(conv, product))
    }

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

    /// The results by the f64 reference, before any pooling, bias or minimum.
    pub(crate) fn reference(&self, x: &[f64], b: &[f64]) -> Vec<f64> {
        let Conv { size, inputs, outputs, .. } = self.conv;
        let one = |(x, b)| match self.product {
            Product::DataGradient => self.conv.forward(x, &flip_filter(b, [size, size, outputs, inputs])),
            Product::WeightGradient => self.conv.weight_gradient(x, b),
            Product::Forward | Product::Pooled | Product::Nearest => self.conv.forward(x, b),
        };
        x.chunks(x.len() / self.stack).zip(b.chunks(b.len() / self.stack)).flat_map(one).collect()
    }

    /// Whether one thread can make each whole sum, as pooling and minima need.
    pub(crate) fn has_short_sums(&self) -> bool {
        self.sizes()[2] <= LONGEST_SUM
    }

    /// Whether it is a search whose rows stay with their threads. It then takes the transpose of b.
    pub(crate) fn keeps_rows(&self, target: &Target) -> bool {
        let k = self.sizes()[2];
        let cheap_shared_loads =
            matches!(target.capabilities.family, Family::Cpu | Family::WideCpu) && target.forced.is_none();
        self.product == Product::Nearest && cheap_shared_loads && k.is_multiple_of(4) && k <= LONGEST_RESIDENT
    }

    /// A model of its time on `target`.
    pub(crate) fn cost(&self, target: &Target) -> f64 {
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

    /// Its shader, and the partial results that this stores: copies of the whole, or minima for each row.
    pub(crate) fn shader(&self, target: &Target) -> (Shader, usize) {
        let variant = self.variant(target);
        let division @ Division { tiles: [tiles_m, tiles_n], turns, splits, grids, steps, .. } =
            Division::new(self, target, variant);
        let ([m, n, k], [tile_m, tile_n, depth]) = (self.sizes(), variant.tile());
        let ((pixels, taps), [_, out_height, out_width, _]) = (self.pixels_and_taps(), self.conv.output());
        let threads = variant.threads(target);
        let minima = tiles_n * if let Variant::Tiles { across, .. } = variant { across } else { 1 };
        let mut shader = shader!(
            "gemm", "gemm", conv => Serde(self.conv), product => Serde(self.product), stack => self.stack,
            variant => Serde(variant), grids => Serde(grids), out_height, out_width, pixels, taps,
            m, n, k, tile_m, tile_n, depth, tiles_m, tiles_n, turns, splits, minima, threads, resident => self.keeps_rows(target),
            steps_in_turn => variant.steps_in_turn(target), stages_along_k => target.capabilities.family == Family::Rdna, tally_floats => TALLY_FLOATS
        );
        let notes = [
            Some(format!("{}, {variant}", self.key())),
            (splits > 1).then(|| format!("{splits} splits")),
            grids.map(|_| format!("skips {:.0}% as padding", 100.0 * (1.0 - steps / k as f64))),
        ];
        shader.note = notes.into_iter().flatten().collect::<Vec<_>>().join(", ");
        shader.flops = (self.flops() as f64 * steps / k as f64) as u64;
        shader.partial_words = if splits > 1 { splits * self.stack * m * n } else { 0 };
        let whole_rows = matches!(self.product, Product::Forward | Product::Pooled | Product::DataGradient);
        if whole_rows && splits * self.stack == 1 && n % 4 == 0 && !matches!(variant, Variant::Registers { .. }) {
            shader.host = Some(Host { columns: n, parts: tiles_m, wide: true });
        }
        (shader.grid(division.groups(self), threads), if self.product == Product::Nearest { minima } else { splits })
    }
}
