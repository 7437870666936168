//! Tilings for sums along rows and down columns.

use minijinja::value::Serde;
use serde::Serialize;

use super::{Shader, Target, shader};

/// The most elements that one thread reduces. Mesa 22.3 silently ends a shader's loops after 65,535 turns in all.
const LONGEST_LOOP: usize = 4096;

fn width(len: usize) -> usize {
    if len.is_multiple_of(4) { 4 } else { 1 }
}

/// How workgroups cover `[rows, channels]`. Twin: `columns` in `shaders/common/reduce.wgsl`.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Columns {
    rows: usize,
    channels: usize,
    width: usize,
    threads: usize,
    lanes: usize,
    slabs: usize,
    part_rows: usize,
    /// The partial sums of each column.
    pub parts: usize,
}

impl Columns {
    /// The tiling for a tensor.
    pub fn new(target: &Target, rows: usize, channels: usize) -> Self {
        let (threads, width) = (target.threads(), width(channels));
        // Eight vec4s are a whole cache line. More would leave a workgroup more partial sums to add.
        let lanes = (channels / width).next_power_of_two().min(8);
        let stripes = threads / lanes;
        let parts = rows.div_ceil(8 * stripes).min(target.busy_groups()).max(rows.div_ceil(LONGEST_LOOP * stripes));
        let part_rows = rows.div_ceil(parts);
        let slabs = (channels / width).div_ceil(lanes);
        Self { rows, channels, width, threads, lanes, slabs, part_rows, parts: rows.div_ceil(part_rows) }
    }

    /// The template's `tiling`.
    pub(crate) fn constants(&self) -> minijinja::Value {
        Serde(self).into()
    }

    /// Gives a shader that was made with [`Self::constants`] its grid.
    pub(crate) fn launch(&self, shader: Shader) -> Shader {
        shader.vector(self.width == 4).grid(self.parts * self.slabs, self.threads)
    }
}

/// The shader that sums, or takes the minimum of, each row of `[rows, len]`, and the length of a part of a row.
pub fn rows(target: &Target, rows: usize, len: usize, minimum: bool) -> (Shader, usize) {
    let (threads, width) = (target.threads(), width(len));
    // A few long rows are cut up, or they would leave most of the device idle.
    let shortest = 16 * threads * width;
    let wanted = len.div_ceil(target.busy_groups().div_ceil(rows)).next_multiple_of(width);
    let part_len = if len < 8 * shortest { len } else { wanted.clamp(shortest, LONGEST_LOOP * threads) };
    let parts = len.div_ceil(part_len);
    let lanes = part_len.div_ceil(2 * width).next_power_of_two().min(threads);
    let subgroups = target.subgroup_sums;
    let shader =
        shader!("reduce", "reduce_rows", rows, len, parts, part_len, width, lanes, threads, subgroups, minimum);
    (shader.vector(width == 4).grid((rows * parts).div_ceil(threads / lanes), threads), part_len)
}
