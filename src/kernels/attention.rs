//! The two forms of `shaders/attention.wgsl`.

use minijinja::{Value, value::Serde};

use super::{Kernel, Target};
use crate::{error::Result, gpu::Family, reference::attention::Attention, shader::shader};

/// On a software adapter, the queries that a thread keeps, the keys in a block, and the widest head for that form.
const ROWS: usize = 4;
const BLOCK: usize = 4;
const WIDEST_RESIDENT: usize = 64;
/// On a GPU, the queries of a workgroup, and the columns that it gives.
const TILE: usize = 64;

impl Attention {
    pub fn kernel(&self, target: &Target) -> Result<Kernel> {
        let Self { batch, heads, queries, keys, width } = *self;
        // The eight threads must be exactly one subgroup, and without a gather instruction their loads would be branches.
        let broadcast = target.capabilities.subgroup_sizes == Some((8, 8)) && target.capabilities.family != Family::Cpu;
        let (form, threads, tile_queries, tile_columns) = if target.capabilities.software && width <= WIDEST_RESIDENT {
            ("resident", target.threads(), ROWS * target.threads(), width)
        } else {
            ("tiles", 256, TILE, TILE)
        };
        let (query_tiles, column_tiles) = (queries.div_ceil(tile_queries), width.div_ceil(tile_columns));
        let shader = shader!(
            "attention", "attention", form, tile_queries, tile_columns, query_tiles, column_tiles,
            broadcast, rows => ROWS, block => BLOCK, scale => self.scale() * std::f64::consts::LOG2_E,
            steps_in_turn => if target.capabilities.family.has_many_registers() { 8 } else { 2 },
            ..Value::from(Serde(self))
        );
        Ok(Kernel {
            note: Some(format!("attention {batch}x{heads} of {queries}x{keys}x{width}, {form}")),
            flops: [batch, heads, queries, keys, width].iter().fold(4, |flops, &size| flops * size as u64),
            ..Kernel::new(shader.grid(batch * heads * query_tiles * column_tiles, threads))?
        })
    }
}
