//! Sums and minima, in as many stages as they need.

use super::{Selection, in_fours};
use crate::{
    error::Result,
    kernels::{
        Kernel,
        reduce::{self, Columns, Reduction},
    },
    shader::shader,
    tape::Tensor,
};

/// A GPU waits once for this many loads.
const LOADS_TOGETHER: usize = 8;

impl Selection<'_> {
    /// A kernel that stores `parts` copies of its result, and the sum of those.
    pub(super) fn in_parts(&mut self, kernel: Kernel, inputs: &[Tensor], parts: usize, output: Tensor) -> Result<()> {
        if parts == 1 {
            self.push(kernel, inputs, &[output]);
            return Ok(());
        }
        let len = output.len();
        let partial = self.graph.allocate([parts, len]);
        self.push(kernel, inputs, &[partial]);
        let together = if self.target.capabilities.software { 1 } else { LOADS_TOGETHER };
        self.emit(
            shader!("reduce", "sum_parts", len, count => parts, together).vector(in_fours(len)),
            &[partial],
            &[output],
        )
    }

    pub(super) fn sum_columns(&mut self, x: Tensor, sums: Tensor) -> Result<()> {
        let tiling = Columns::new(self.target, x.as_rows().batch(), x.channels());
        let kernel = Kernel::new(tiling.launch(shader!("reduce", "sum_columns", ..tiling.constants())))?;
        self.in_parts(kernel, &[x], tiling.bands, sums)
    }

    /// `[rows, parts]`.
    pub(super) fn first_stage_of_rows(&mut self, reduction: Reduction, x: Tensor) -> Result<Tensor> {
        let (shader, parts) = reduce::rows(self.target, x.batch(), x.flatten().channels(), reduction);
        self.stage(shader, &[x], [x.batch(), parts])
    }

    pub(super) fn reduce_rows(&mut self, reduction: Reduction, x: Tensor, y: Tensor) -> Result<()> {
        let (shader, parts) = reduce::rows(self.target, x.batch(), x.flatten().channels(), reduction);
        if parts == 1 {
            return self.emit(shader, &[x], &[y]);
        }
        let partial = self.stage(shader, &[x], [x.batch(), parts])?;
        self.reduce_rows(reduction, partial, y)
    }
}
