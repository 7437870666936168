//! What selection gives the later passes: a graph of kernels, and the sizes of its tensors on the device.

use crate::{
    kernels::{Kernel, Target},
    tape::{Tensor, graph::Graph},
};

pub(super) struct Kernels<'a> {
    /// Only those that run.
    pub graph: Graph<Kernel>,
    /// The tensors that the host asked for.
    pub results: Vec<Tensor>,
    pub target: &'a Target,
    pub models: usize,
}

impl Kernels<'_> {
    /// The tensor that owns the memory of this one: itself, or its pack.
    pub fn owner(&self, tensor: usize) -> usize {
        self.graph.home(tensor).pack
    }

    pub fn is_result(&self, tensor: usize) -> bool {
        self.results.iter().any(|result| result.id == tensor)
    }

    /// Words from one model's copy of an owner to the next. A multiple of four, so that vec4 access stays aligned.
    pub fn stride(&self, owner: usize) -> usize {
        let storage = &self.graph.tensors[owner];
        if storage.shared || self.models == 1 { 0 } else { storage.words().next_multiple_of(4) }
    }

    /// The words of all models' copies of an owner.
    pub fn words(&self, owner: usize) -> usize {
        self.stride(owner) * (self.models - 1) + self.graph.tensors[owner].words().next_multiple_of(4)
    }

    /// The bindings that an owner takes.
    pub fn pages(&self, owner: usize) -> usize {
        self.words(owner).div_ceil(self.target.capabilities.limits.page_words)
    }

    /// Whether a kernel's results are the same for every model and every step.
    pub fn is_constant(&self, node: usize) -> bool {
        self.graph.nodes[node].outputs.first().is_some_and(|output| self.graph.tensors[output.id].shared)
    }
}
