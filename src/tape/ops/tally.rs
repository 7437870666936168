//! The first stage of a sum down columns, made where the tensor is stored if that can be done.

use crate::{
    kernels::{Form, Shader, reduce::Columns},
    tape::{Tape, Tensor},
};

/// Every workgroup of the second stage joins all the parts. Past this many, that costs more than a pass over the tensor.
const MOST_HOSTED_PARTS: usize = 512;

/// The constants of either stage. Twin: `shaders/common/columns.wgsl`.
#[derive(Clone, Copy)]
pub(super) struct Tallies {
    pub tiling: Columns,
    /// The tallies of each column.
    pub parts: usize,
    /// The channels that a thread takes at once.
    pub width: usize,
    /// Whether the shader is for the store of another.
    pub hosted: bool,
}

impl Tape {
    /// The kernel whose stores become `x` element by element, each staying in its channel, with its parts and its width.
    fn host_of(&self, x: Tensor, channels: usize) -> Option<(usize, usize, usize)> {
        let (mut maker, mut all_wide) = (self.tensors[x.id].producer?, channels.is_multiple_of(4));
        while self.nodes[maker].shader.is_formula() {
            let (shader, source) = (&self.nodes[maker].shader, *self.nodes[maker].inputs.first()?);
            let run = || shader.constants.get_attr("run").ok()?.as_usize();
            let keeps_channels = shader.form == Form::Formula || run().is_some_and(|run| run.is_multiple_of(channels));
            if !(shader.follows(0) && keeps_channels && source.len() == x.len()) {
                return None;
            }
            all_wide &= shader.vector;
            maker = self.tensors[source.id].producer?;
        }
        let host = self.nodes[maker].shader.host?;
        let parts = host.parts * host.columns / channels;
        // A host has one tally going at a time.
        let vacant = self.nodes[maker..].iter().all(|node| node.guest.as_ref().is_none_or(|(its, _)| *its != maker));
        let fits = host.columns.is_multiple_of(channels) && (all_wide || !host.wide) && parts <= MOST_HOSTED_PARTS;
        (fits && vacant).then_some((maker, parts, if host.wide { 4 } else { 1 }))
    }

    /// Records the tallies of the columns of the first input, and returns them with the constants of the second stage.
    /// The twin gives the two statistics of each channel, which stand first in the result.
    pub(super) fn tally<const I: usize>(
        &mut self,
        tiling: Columns,
        inputs: [Tensor; I],
        shader: impl Fn(Tallies) -> Shader,
        reference: impl Fn([&[f64]; I]) -> Vec<f64> + 'static,
    ) -> (Tensor, Tallies) {
        let channels = inputs[0].channels();
        let host = self.host_of(inputs[0], channels).filter(|_| self.target.fuse);
        let parts = host.map_or(tiling.bands, |(_, parts, _)| parts);
        let second = Tallies { tiling, parts, width: tiling.width(), hosted: false };
        // Fusion may yet refuse, so there is always a kernel of its own, which leaves as many parts.
        let alone = Tallies { tiling: tiling.in_bands(parts), ..second };
        let len = parts * (2 * channels + 4);
        let tallies = self.apply(alone.tiling.launch(shader(alone)), inputs, [len], move |inputs| {
            reference(inputs).into_iter().chain(std::iter::repeat(0.0)).take(len).collect()
        });
        let guest = |(node, _, width)| (node, shader(Tallies { width, hosted: true, ..alone }).vector(width == 4));
        self.nodes.last_mut().expect("an operation was just recorded").guest = host.map(guest);
        (tallies, second)
    }
}
