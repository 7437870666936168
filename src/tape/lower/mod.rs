//! From a tape to a program: drop what is not needed, fuse, schedule, assign memory, and link the shaders.

mod dispatch;
mod fuse;
mod link;
mod memory;
mod schedule;

use std::collections::HashSet;

use anyhow::{Result, ensure};

use super::{Tape, Tensor};
use crate::gpu::Program;

/// The state of one lowering, which each pass adds to.
struct Lowering<'a> {
    tape: &'a Tape,
    models: usize,
    /// The nodes that run, in order.
    live: Vec<usize>,
    /// The tensors that the host asked for.
    kept: HashSet<usize>,
}

impl Lowering<'_> {
    /// The tensor that owns the memory of this one, and the offset there.
    fn owner(&self, tensor: usize) -> (usize, usize) {
        self.tape.tensors[tensor].within.unwrap_or((tensor, 0))
    }

    /// Words from one model's copy of an owner to the next. A multiple of four, so that vec4 access stays aligned.
    fn stride(&self, owner: usize) -> usize {
        let storage = &self.tape.tensors[owner];
        if storage.shared || self.models == 1 { 0 } else { storage.words().next_multiple_of(4) }
    }

    fn words(&self, owner: usize) -> usize {
        self.stride(owner) * (self.models - 1) + self.tape.tensors[owner].words().next_multiple_of(4)
    }

    fn pages(&self, owner: usize) -> usize {
        self.words(owner).div_ceil(self.tape.target.capabilities.limits.page_words)
    }

    /// Whether a kernel's results are the same for every model and every step.
    fn is_shared(&self, group: &fuse::Group) -> bool {
        self.tape.nodes[group.root].outputs.first().is_some_and(|output| self.tape.tensors[output.id].shared)
    }

    /// The tensors whose memory overlaps this one's: itself, and its slices if it is a pack.
    fn overlapping(&self, tensor: usize) -> impl Iterator<Item = usize> {
        self.tape.tensors[tensor].members.iter().copied().chain([tensor])
    }
}

impl Tape {
    /// The nodes that `wanted` depends on, and those that exist only to update something.
    pub(super) fn needed(&self, wanted: &[Tensor]) -> Vec<usize> {
        let mut read: HashSet<usize> = wanted.iter().map(|tensor| tensor.id).collect();
        let mut needed = Vec::new();
        for (index, node) in self.nodes.iter().enumerate().rev() {
            let is_read = |output: &Tensor| {
                read.contains(&output.id)
                    || self.tensors[output.id].within.is_some_and(|(pack, _)| read.contains(&pack))
            };
            if node.outputs.is_empty() || node.outputs.iter().any(is_read) {
                read.extend(node.inputs.iter().map(|input| input.id));
                needed.push(index);
            }
        }
        needed.reverse();
        needed
    }

    /// Whether `wanted` depends on each of `inputs`.
    pub fn depends_on(&self, wanted: &[Tensor], inputs: impl IntoIterator<Item = Tensor>) -> Vec<bool> {
        let read: HashSet<usize> =
            self.needed(wanted).into_iter().flat_map(|node| &self.nodes[node].inputs).map(|input| input.id).collect();
        inputs.into_iter().map(|input| read.contains(&input.id)).collect()
    }

    /// The program for one step of `models` independent copies of this tape. The host can reach
    /// every input, and the tensors in `wanted`.
    pub fn lower(&self, wanted: &[Tensor], models: usize) -> Result<Program> {
        let limits = self.target.capabilities.limits;
        ensure!((1..=limits.groups).contains(&models), "a program runs 1 to {} models, not {models}", limits.groups);
        let largest = self
            .tensors
            .iter()
            .map(|storage| storage.len.saturating_mul(if storage.shared { 1 } else { models }))
            .max();
        ensure!(
            largest.unwrap_or(0) < 1 << 31,
            "the model is too large: one of its tensors is over the limit of 8 GiB; try a smaller batch or model"
        );
        let kept = wanted.iter().map(|tensor| tensor.id).collect();
        let lowering = Lowering { tape: self, models, live: self.needed(wanted), kept };
        let fusion = lowering.fuse()?;
        let batches = lowering.schedule(&fusion.groups);
        let mut program = lowering.assign_memory(&batches);
        program.dispatches =
            batches.iter().map(|batch| dispatch::dispatch(&lowering, &fusion, &program, batch)).collect();
        program.slots.retain(|handle, _| {
            self.tensors[lowering.owner(handle.0).0].producer.is_none() || lowering.kept.contains(&handle.0)
        });
        Ok(program)
    }
}
