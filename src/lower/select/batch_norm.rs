//! Batch norm's two stages each way. The first, a sum down columns, is made where the tensor is stored if that can be done.

use super::{Selection, in_fours};
use crate::{
    error::Result,
    kernels::{Guest, Host, Kernel, reduce::Columns},
    reference::batch_norm::{EPSILON, MOMENTUM},
    shader::{Form, Shader, shader},
    tape::{Tensor, graph::Node, op::Op},
};

/// Every workgroup of the second stage joins all the parts. Past this many, that costs more than a pass over the tensor.
const MOST_HOSTED_PARTS: usize = 512;

/// The constants of either stage. Twin: `shaders/common/columns.wgsl`.
#[derive(Clone, Copy)]
struct Tallies {
    tiling: Columns,
    /// The tallies of each column.
    parts: usize,
    /// Whether the shader is for the store of another.
    hosted: bool,
}

impl Tallies {
    fn shader(self, entry: &str) -> Shader {
        let Self { tiling, parts, hosted } = self;
        tiling.launch(shader!("batch_norm", entry, part_count => parts, hosted, epsilon => EPSILON, momentum => MOMENTUM, ..tiling.constants()))
    }
}

pub(super) fn running(channels: usize) -> Shader {
    shader!("batch_norm", "running_norm", channels, epsilon => EPSILON).vector(in_fours(channels))
}

impl Selection<'_> {
    /// The kernel whose stores become `x` element by element, each staying in its channel: its first output, and its layout in x's channels.
    fn host_of(&self, x: Tensor) -> Option<(usize, Host)> {
        let channels = x.channels();
        let maker_of = |tensor: Tensor| self.graph.tensors[tensor.id].producer.map(|node| &self.graph.nodes[node]);
        let mut maker = maker_of(x)?;
        let mut all_wide = in_fours(channels);
        while maker.op.code.is_formula() {
            let (formula, source) = (&maker.op, *maker.inputs.first()?);
            let keeps_channels =
                formula.code.form == Form::Formula || formula.run.is_some_and(|run| run.is_multiple_of(channels));
            if !(formula.code.follows(0) && keeps_channels && source.len() == x.len()) {
                return None;
            }
            all_wide &= formula.vector;
            maker = maker_of(source)?;
        }
        let (host, stored) = (maker.op.host?, maker.outputs[0].id);
        let parts = host.parts * host.columns / channels;
        // A host has one tally going at a time.
        let vacant =
            self.graph.nodes.iter().filter_map(|node| node.op.guest.as_ref()).all(|guest| guest.host != stored);
        let fits = host.columns.is_multiple_of(channels) && (all_wide || !host.wide) && parts <= MOST_HOSTED_PARTS;
        (fits && vacant).then_some((stored, Host { columns: channels, parts, wide: host.wide }))
    }

    /// Tallies the columns of the first input. Returns the tallies, with the constants of the second stage.
    fn tally(&mut self, entry: &str, inputs: &[Tensor]) -> Result<(Tensor, Tallies)> {
        let x = inputs[0];
        let tiling = Columns::new(self.target, x.as_rows().batch(), x.channels());
        let host = if self.target.fuse { self.host_of(x) } else { None };
        let parts = host.map_or(tiling.bands, |(_, host)| host.parts);
        // Fusion may yet refuse, so there is always a kernel of its own, which leaves as many parts.
        let alone = Tallies { tiling: tiling.in_bands(parts), parts, hosted: false };
        let mut kernel = Kernel::new(alone.shader(entry))?;
        if let Some((stored, host)) = host {
            let hosted =
                Tallies { tiling: alone.tiling.with_width(if host.wide { 4 } else { 1 }), parts, hosted: true };
            kernel.guest = Some(Guest { host: stored, kernel: Box::new(Kernel::new(hosted.shader(entry))?) });
        }
        let tallies = self.graph.allocate([parts * (2 * x.channels() + 4)]);
        self.push(kernel, inputs, &[tallies]);
        Ok((tallies, Tallies { tiling, ..alone }))
    }

    pub(super) fn batch_norm(&mut self, node: &Node<Op>) -> Result<()> {
        let (x, affine, running) = (node.inputs[0], node.inputs[1], node.inputs[2]);
        let (moments, tallies) = self.tally("batch_moments", &[x])?;
        self.emit(tallies.shader("batch_norm"), &[x, moments, affine, running], &node.outputs)
    }

    pub(super) fn batch_norm_backward(&mut self, node: &Node<Op>) -> Result<()> {
        let (dy, x, statistics, affine) = (node.inputs[0], node.inputs[1], node.inputs[2], node.inputs[3]);
        let (sums, tallies) = self.tally("batch_norm_sums", &[dy, x, statistics])?;
        self.emit(tallies.shader("batch_norm_backward"), &[dy, x, statistics, sums, affine], &node.outputs)
    }
}
