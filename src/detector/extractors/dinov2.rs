//! DINOv2-small with registers (Oquab et al. 2023; Darcet et al. 2024): a vision transformer on the engine's own kernels.

use serde::{Deserialize, Serialize};

use super::{
    Backbone, Release, Source,
    backbone::unit_rows,
    pretrained::{DEVIATION, MEAN, Published},
};
use crate::{
    data::{Cover, Edges},
    detector::Framing,
    error::{Result, ensure},
    nn::{Array, Init, Network, Weights},
    reference::indices,
    tape::{Tensor, Window},
};

pub const WIDTH: usize = 384;
const HIDDEN: usize = 4 * WIDTH;
const HEADS: usize = 6;
const BLOCKS: usize = 12;
const EPSILON: f64 = 1e-6;
/// The class token and four registers come before the patches.
const EXTRA_TOKENS: usize = 5;
/// As it was published: the side of a patch, and the patches along a side.
const PATCH: usize = 14;
const GRID: usize = 37;
/// A window has at most as many patches as it was trained on, and this many along a side.
const LONGEST_SIDE: usize = 64;

const FILTER: &str = "dinov2.patches.weight";
/// What is added to each token at the start: all of an extra one, and for a patch its position.
const STARTS: &str = "dinov2.starts.bias";

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Dinov2 {
    /// The side of a patch, in working pixels.
    patch: usize,
    /// The rows and columns of patches in a window.
    grid: [usize; 2],
    /// The blocks whose outputs' directions are added up, from 1 to 12 and in order.
    blocks: Vec<usize>,
    /// The weight of the mean of the 3 x 3 patches around one.
    context_weight: f64,
    /// The side of a cell, in patches.
    pooling: usize,
}

fn linear(network: &mut Network, name: &str, x: Tensor, outputs: usize) -> Tensor {
    let y = network.dense_layer(name, x.as_rows(), outputs, Init::FanIn);
    network.bias_layer(name, y).reshape(x.shape.with_channels(outputs))
}

fn norm(network: &mut Network, name: &str, x: Tensor) -> Tensor {
    let gain = network.parameter(&format!("{name}.weight"), [WIDTH], Init::Halves(1.0, 1.0));
    let shift = network.parameter(&format!("{name}.bias"), [WIDTH], Init::ZERO);
    network.layer_norm(x, gain, shift, EPSILON)
}

fn block(network: &mut Network, name: &str, x: Tensor) -> Tensor {
    let normal = norm(network, &format!("{name}.norm1"), x);
    let [q, k, v] = ["q", "k", "v"].map(|part| linear(network, &format!("{name}.{part}"), normal, WIDTH));
    let mixed = network.attention(q, k, v, HEADS);
    let change = linear(network, &format!("{name}.attn.proj"), mixed, WIDTH);
    let x = network.add(x, change);

    let normal = norm(network, &format!("{name}.norm2"), x);
    let hidden = linear(network, &format!("{name}.mlp.fc1"), normal, HIDDEN);
    let hidden = network.gelu(hidden);
    let change = linear(network, &format!("{name}.mlp.fc2"), hidden, WIDTH);
    network.add(x, change)
}

/// The variables of a dense layer whose outputs are multiplied by `gains`, from PyTorch's `[outputs, inputs]`.
fn dense(name: &str, weight: &[f32], bias: &[f32], gains: &[f32]) -> [(String, Array); 2] {
    let (outputs, inputs) = (bias.len(), weight.len() / bias.len());
    let matrix = indices([inputs, outputs]).map(|[i, o]| weight[o * inputs + i] * gains[o]);
    let bias = bias.iter().zip(gains).map(|(bias, gain)| bias * gain);
    [
        (format!("dinov2.{name}.weight"), Array::matrix(matrix.collect(), outputs)),
        (format!("dinov2.{name}.bias"), Array::vector(bias.collect())),
    ]
}

/// The patches' filter, and the tokens' starts. ImageNet's means and deviations are folded into them.
fn embedding(file: &Published<'_>) -> Result<[(String, Array); 2]> {
    let theirs = file.values("patch_embed.proj.weight", &[WIDTH, 3, PATCH, PATCH])?;
    let mut bias = file.values("patch_embed.proj.bias", &[WIDTH])?;
    let (shape, mut filter) = ([PATCH, PATCH, 3, WIDTH], Vec::new());
    for [y, x, colour, o] in indices(shape) {
        let weight = theirs[((o * 3 + colour) * PATCH + y) * PATCH + x] / DEVIATION[colour];
        bias[o] -= weight * MEAN[colour];
        filter.push(weight);
    }
    let mut starts = file.values("cls_token", &[1, 1, WIDTH])?;
    starts.extend(file.values("reg_token", &[1, EXTRA_TOKENS - 1, WIDTH])?);
    let positions = file.values("pos_embed", &[1, GRID * GRID, WIDTH])?;
    starts.extend(positions.iter().zip(bias.iter().cycle()).map(|(position, bias)| position + bias));
    Ok([(FILTER.to_owned(), Array::new(&shape, filter)?), (STARTS.to_owned(), Array::vector(starts))])
}

/// From timm's arrays. Each layer scale is folded into the layer before it.
fn convert(file: &Published<'_>) -> Result<Weights> {
    let mut weights = Weights::from(embedding(file)?);
    let layer = |name: &str, outputs: usize, inputs: usize| -> Result<_> {
        Ok((
            file.values(&format!("{name}.weight"), &[outputs, inputs])?,
            file.values(&format!("{name}.bias"), &[outputs])?,
        ))
    };
    let mut norms = vec![String::from("norm")];
    for block in (0..BLOCKS).map(|block| format!("blocks.{block}")) {
        let (weight, bias) = layer(&format!("{block}.attn.qkv"), 3 * WIDTH, WIDTH)?;
        for ((part, weight), bias) in ["q", "k", "v"].iter().zip(weight.chunks(WIDTH * WIDTH)).zip(bias.chunks(WIDTH)) {
            weights.extend(dense(&format!("{block}.{part}"), weight, bias, &[1.0; WIDTH]));
        }
        let scale = |name: &str| file.values(&format!("{block}.{name}.gamma"), &[WIDTH]);
        for (name, inputs, gains) in [
            ("attn.proj", WIDTH, scale("ls1")?),
            ("mlp.fc1", WIDTH, vec![1.0; HIDDEN]),
            ("mlp.fc2", HIDDEN, scale("ls2")?),
        ] {
            let name = format!("{block}.{name}");
            let (weight, bias) = layer(&name, gains.len(), inputs)?;
            weights.extend(dense(&name, &weight, &bias, &gains));
        }
        norms.extend([format!("{block}.norm1"), format!("{block}.norm2")]);
    }
    for name in norms.iter().flat_map(|norm| [format!("{norm}.weight"), format!("{norm}.bias")]) {
        weights.insert(format!("dinov2.{name}"), Array::vector(file.values(&name, &[WIDTH])?));
    }
    Ok(weights)
}

/// The matrix `[to, from]` that timm resizes positions with: a cubic filter, widened when it shrinks.
fn resampling(from: usize, to: usize) -> Vec<Vec<f32>> {
    let cubic = |x: f64| match x.abs() {
        x if x < 1.0 => (1.5 * x - 2.5) * x * x + 1.0,
        x if x < 2.0 => ((-0.5 * x + 2.5) * x - 4.0) * x + 2.0,
        _ => 0.0,
    };
    let step = from as f64 / to as f64;
    let row = |target: usize| {
        let weight = |source: usize| cubic((source as f64 + 0.5 - (target as f64 + 0.5) * step) / step.max(1.0));
        let total: f64 = (0..from).map(weight).sum();
        (0..from).map(|source| (weight(source) / total) as f32).collect()
    };
    (0..to).map(row).collect()
}

/// Applies a matrix down a square grid of vectors, and another across it.
fn mixed(values: &[f32], [down, across]: [&[Vec<f32>]; 2]) -> Vec<f32> {
    let apply = |matrix: &[Vec<f32>], values: &[f32]| {
        let len = values.len() / matrix[0].len();
        let entry = |[row, at]: [usize; 2]| {
            (0..).zip(&matrix[row]).map(|(line, weight)| weight * values[line * len + at]).sum()
        };
        Vec::<f32>::from_iter(indices([matrix.len(), len]).map(entry))
    };
    let rows = apply(down, values);
    rows.chunks(rows.len() / down.len()).flat_map(|row| apply(across, row)).collect()
}

impl Dinov2 {
    pub const RELEASE: Release = Release {
        repository: "timm/vit_small_patch14_reg4_dinov2.lvd142m",
        revision: "c04b5193082a8d5b0c4856c7937384a48136c5de",
        sha256: "dca70548ecd7b03ffba6172c4db403014511b5ee6073f9fca72ba9e6e602a25d",
        megabytes: 88,
        convert,
    };

    pub const SOURCE: Source = Source {
        name: "dinov2",
        releases: &[Self::RELEASE],
        whole_side: 12 * PATCH,
        multiple: 3 * PATCH,
        patch_side: 32 * PATCH,
        grain: PATCH,
        most_enlarging: 1.5,
        stretches: true,
        extractor: |framing, size| match framing {
            Framing::Whole => Self::whole(size[0]).into(),
            Framing::Patches => Self::in_patches(size, PATCH).into(),
        },
    };

    /// A whole image gets the last block, which knows objects.
    pub fn whole(side: usize) -> Self {
        Self { patch: PATCH, grid: [side / PATCH; 2], blocks: vec![BLOCKS], context_weight: 0.0, pooling: 3 }
    }

    /// Patches get the middle blocks, which still know textures. The fewest windows cover a working image of this size.
    pub fn in_patches(size: [usize; 2], patch: usize) -> Self {
        let mut windows = [1, 1];
        let grid = loop {
            let grid @ [rows, columns] = [0, 1].map(|axis| (size[axis] / patch).div_ceil(windows[axis]));
            if rows * columns <= GRID * GRID && rows.max(columns) <= LONGEST_SIDE {
                break grid;
            }
            windows[usize::from(columns > rows)] += 1;
        };
        Self { patch, grid, blocks: vec![4, 6, 8], context_weight: 2.0, pooling: 1 }
    }

    /// The tokens after each of its blocks, under the last layer norm, for grey or colour windows from 0 to 1.
    pub fn tokens(&self, network: &mut Network, x: Tensor) -> Vec<Tensor> {
        let colour = if x.channels() == 1 { network.spread(x, x.shape.with_channels(3)) } else { x };
        let filter = network.parameter(FILTER, [self.patch, self.patch, 3, WIDTH], Init::FanIn);
        let patches = network.conv(colour, filter, self.patch, 0).flatten();
        let len = EXTRA_TOKENS * WIDTH + patches.channels();
        let (padded, starts) =
            (network.pad_columns(patches, EXTRA_TOKENS * WIDTH, len), network.parameter(STARTS, [len], Init::ZERO));
        let mut x = network.add_bias(padded, starts).reshape([x.batch(), len / WIDTH, WIDTH]);
        let mut outputs = Vec::new();
        for index in 0..self.blocks.last().copied().unwrap_or(0) {
            x = block(network, &format!("dinov2.blocks.{index}"), x);
            if self.blocks.contains(&(index + 1)) {
                outputs.push(norm(network, "dinov2.norm", x));
            }
        }
        outputs
    }
}

impl Backbone for Dinov2 {
    fn source() -> &'static Source {
        &Self::SOURCE
    }

    fn title(&self) -> &'static str {
        "DINOv2-small"
    }

    fn cover(&self) -> Cover {
        let middle = self.grid.map(|patches| patches * self.patch);
        Cover { middle, margin: 0, cell: self.patch * self.pooling, edges: Edges::Inside }
    }

    fn channels(&self) -> usize {
        WIDTH
    }

    fn check(&self) -> Result<()> {
        let known =
            self.blocks.iter().all(|block| (1..=BLOCKS).contains(block)) && self.blocks.is_sorted_by(|a, b| a < b);
        let whole_cells = |side: &usize| (1..=256).contains(side) && side.is_multiple_of(self.pooling);
        let fits = (1..=32).contains(&self.patch) && self.grid.iter().all(whole_cells);
        ensure!(known && fits && !self.blocks.is_empty(), Model, "{self:?} is no DINOv2");
        Ok(())
    }

    /// The positions are resized to its grid. Its filter resizes a patch to the published size, and then is the published one.
    fn adapt(&self, weights: &mut Weights) {
        if let Some(starts) = weights.get_mut(STARTS) {
            let [down, across] = self.grid.map(|patches| resampling(GRID, patches));
            let (extra, positions) = starts.values.split_at(EXTRA_TOKENS * WIDTH);
            *starts = Array::vector([extra, &mixed(positions, [&down, &across])].concat());
        }
        if let Some(filter) = weights.get_mut(FILTER) {
            let resizing = resampling(self.patch, PATCH);
            let transposed = Vec::from_iter((0..self.patch).map(|own| resizing.iter().map(|row| row[own]).collect()));
            let values = mixed(&filter.values, [&transposed, &transposed]);
            *filter = Array { shape: vec![self.patch, self.patch, 3, WIDTH], values };
        }
    }

    fn features(&self, network: &mut Network, windows: Tensor) -> Tensor {
        let directions =
            Vec::from_iter(self.tokens(network, windows).into_iter().map(|tokens| unit_rows(network, tokens)));
        let sum = directions.into_iter().reduce(|sum, next| network.add(sum, next)).expect("it has a block");
        let tokens = unit_rows(network, sum).flatten();
        let shape = [windows.batch(), self.grid[0], self.grid[1], WIDTH];
        let mut map = network.columns(tokens, EXTRA_TOKENS * WIDTH..tokens.channels()).reshape(shape);
        if self.context_weight != 0.0 {
            let around = network.mean_pool(map, Window::same(3));
            let weighted = network.affine(around, self.context_weight, 0.0);
            map = network.add(map, weighted);
        }
        if self.pooling > 1 {
            map = network.mean_pool(map, Window::tiling(self.pooling));
        }
        map
    }
}
