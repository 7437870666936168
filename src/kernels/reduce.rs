//! Tilings for sums along rows and down columns.

use minijinja::value::Serde;
use serde::Serialize;

use super::Target;
use crate::shader::{Shader, shader};

/// The most elements that one thread reduces. Mesa 22.3 silently ends a shader's loops after 65,535 turns in all.
const LONGEST_LOOP: usize = 4096;

fn width(len: usize) -> usize {
    if len.is_multiple_of(4) { 4 } else { 1 }
}

/// The workgroup memory that each thread needs to join tallies. Twin: `shaders/common/tally.wgsl`.
pub const TALLY_FLOATS: usize = 9;

/// How workgroups cover `[rows, channels]`. Twin: `shaders/common/columns.wgsl`.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Columns {
    rows: usize,
    channels: usize,
    width: usize,
    threads: usize,
    lanes: usize,
    slabs: usize,
    band_rows: usize,
    shared_floats: usize,
    /// The bands that the rows are cut into.
    pub bands: usize,
}

impl Columns {
    /// The tiling for a tensor.
    pub fn new(target: &Target, rows: usize, channels: usize) -> Self {
        let (threads, width) = (target.threads(), width(channels));
        // Eight vec4s are a whole cache line. More would leave a workgroup more partial sums to add.
        let lanes = (channels / width).next_power_of_two().min(8);
        let (stripes, slabs) = (threads / lanes, (channels / width).div_ceil(lanes));
        // Each band of a second stage joins all the first's tallies, so there are only enough to fill the chip.
        let filling = target.busy_groups().div_ceil(2 * slabs);
        let bands = rows.div_ceil(4 * stripes).min(filling).max(rows.div_ceil(LONGEST_LOOP * stripes));
        let (band_rows, shared_floats) = (rows.div_ceil(bands), TALLY_FLOATS * threads);
        Self { rows, channels, width, threads, lanes, slabs, band_rows, shared_floats, bands }
    }

    /// The same in this many bands, of which the last may be empty.
    pub fn in_bands(self, bands: usize) -> Self {
        Self { bands, band_rows: self.rows.div_ceil(bands), ..self }
    }

    /// The same for a thread that takes this many channels at once.
    pub fn with_width(self, width: usize) -> Self {
        Self { width, ..self }
    }

    /// Its fields, as a template's constants.
    pub fn constants(&self) -> minijinja::Value {
        Serde(self).into()
    }

    /// Gives a shader that was made with [`Self::constants`] its grid.
    pub fn launch(&self, shader: Shader) -> Shader {
        shader.vector(self.width == 4).grid(self.bands * self.slabs, self.threads)
    }
}

/// How the values of a row become one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Reduction {
    Sum,
    Minimum,
}

/// The shader for one stage of a reduction of each row of `[rows, len]`, and the parts that it leaves of a row.
pub fn rows(target: &Target, rows: usize, len: usize, reduction: Reduction) -> (Shader, usize) {
    let (threads, width) = (target.threads(), width(len));
    // A few long rows are cut up, or they would leave most of the device idle.
    let shortest = 16 * threads * width;
    let wanted = len.div_ceil(target.busy_groups().div_ceil(rows * target.batch_factor())).next_multiple_of(width);
    let part_len = if len < 8 * shortest { len } else { wanted.clamp(shortest, LONGEST_LOOP * threads) };
    let parts = len.div_ceil(part_len);
    let lanes = part_len.div_ceil(2 * width).next_power_of_two().min(threads);
    let (subgroups, minimum) = (target.subgroup_sums, reduction == Reduction::Minimum);
    let shader =
        shader!("reduce", "reduce_rows", rows, len, parts, part_len, width, lanes, threads, subgroups, minimum);
    (shader.vector(width == 4).grid((rows * parts).div_ceil(threads / lanes), threads), parts)
}
