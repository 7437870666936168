//! From a tape to a program for one device. Each pass takes only what the earlier ones gave.

mod dispatch;
mod fuse;
mod kernels;
mod link;
mod memory;
mod rewrite;
mod schedule;
mod select;

use kernels::Kernels;

use crate::{
    error::{Result, ensure},
    gpu::Program,
    kernels::Target,
    reference::product::Gemm,
    tape::{TOO_MANY_VALUES, Tape, Tensor},
};

impl Tape {
    /// The program for one step of `models` independent copies of this tape, or the first mistake
    /// that was made in recording it. The host can reach every input, and the tensors in `wanted`.
    pub fn lower(&self, target: &Target, wanted: &[Tensor], models: usize) -> Result<Program> {
        let kernels = self.kernels(target, wanted, models)?;
        let fusion = fuse::fuse(&kernels)?;
        let batches = schedule::schedule(&kernels, &fusion.groups);
        let memory = memory::assign(&kernels, &batches);
        let dispatches = batches.iter().map(|batch| dispatch::link(&kernels, &fusion, &memory, batch));

        let tensors = &self.graph.tensors;
        let inputs = (0..tensors.len()).filter(|&id| tensors[id].is_input).map(|id| (self.graph.tensor(id), id));
        let results = wanted.iter().copied().zip(kernels.results.iter().map(|result| result.id));
        Ok(Program {
            dispatches: dispatches.collect::<Result<_>>()?,
            slots: inputs.chain(results).map(|(tensor, id)| (tensor.key(), memory.slot(&kernels, id))).collect(),
            buffers: memory.buffers,
            scratch: memory.scratch,
            page_words: target.capabilities.limits.page_words,
            models,
            capabilities: target.capabilities,
        })
    }

    /// The first two passes.
    fn kernels<'a>(&self, target: &'a Target, wanted: &[Tensor], models: usize) -> Result<Kernels<'a>> {
        let most_models = target.capabilities.limits.groups;
        ensure!((1..=most_models).contains(&models), Usage, "a program runs 1 to {most_models} models, not {models}");
        let (tape, results) = rewrite::rewrite(self, wanted, target)?;
        let graph = select::select(tape.sound(&results)?, &results, target)?;
        let copies = |shared| if shared { 1 } else { models };
        ensure!(
            graph
                .tensors
                .iter()
                .all(|storage| storage.shape.len().saturating_mul(copies(storage.shared)) < TOO_MANY_VALUES),
            TooLarge,
            "the model is too large: one of its tensors is over the limit of 8 GiB; try a smaller batch or model"
        );
        Ok(Kernels { graph, results, target, models })
    }

    /// The matrix products that `wanted` takes on a target.
    pub(crate) fn products(&self, target: &Target, wanted: &[Tensor]) -> Result<Vec<Gemm>> {
        Ok(self.kernels(target, wanted, 1)?.graph.nodes.iter().filter_map(|node| node.op.gemm).collect())
    }
}
