//! Kernel selection: each operation becomes the kernels that a target runs it with.

mod batch_norm;
mod formulas;
mod pool;
mod product;
mod reduce;
mod rows;

use crate::{
    error::Result,
    kernels::{Kernel, Target, reduce::Reduction, winograd},
    reference::{
        adam::{BETA1, BETA2, EPSILON, GROWTH_INTERVAL},
        loss::OutlierPenalty,
        mean_shift::BLOCK,
        product::{Gemm, Product},
    },
    shader::{Shader, shader},
    tape::{
        Shape, Tensor,
        graph::{Graph, Node},
        op::{AdamOp, MeanShiftOp, Op, Rewritten},
    },
};

/// MeanShift's blocks for one thread, which keeps its loops under Mesa 22.3's limit.
const BLOCKS_PER_THREAD: usize = 256;

fn in_fours(len: usize) -> bool {
    len.is_multiple_of(4)
}

struct Selection<'a> {
    target: &'a Target,
    graph: Graph<Kernel>,
}

/// The kernels that `results` need.
pub(super) fn select(tape: &Graph<Op>, results: &[Tensor], target: &Target) -> Result<Graph<Kernel>> {
    let mut selection = Selection { target, graph: tape.emptied() };
    tape.nodes.iter().try_for_each(|node| selection.select(node))?;
    Ok(selection.graph.pruned(results))
}

impl Selection<'_> {
    fn push(&mut self, mut kernel: Kernel, inputs: &[Tensor], outputs: &[Tensor]) {
        if kernel.code.is_formula() {
            kernel.items = outputs[0].len();
        }
        self.graph.push(Node { op: kernel, inputs: inputs.into(), outputs: outputs.into() });
    }

    fn emit(&mut self, shader: Shader, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        self.push(Kernel::new(shader)?, inputs, outputs);
        Ok(())
    }

    /// A kernel whose one result is only for the next.
    fn stage(&mut self, shader: Shader, inputs: &[Tensor], shape: impl Into<Shape>) -> Result<Tensor> {
        let output = self.graph.allocate(shape);
        self.emit(shader, inputs, &[output]).map(|()| output)
    }

    fn select(&mut self, node: &Node<Op>) -> Result<()> {
        let (inputs, outputs) = (&node.inputs[..], &node.outputs[..]);
        let (threads, subgroups) = (self.target.threads(), self.target.subgroup_sums);
        let shader = match &node.op {
            Op::Pointwise(op) => formulas::pointwise(*op, outputs[0]),
            Op::Fill(value) => shader!("pointwise", "fill", value).vector(in_fours(outputs[0].len())).cheap(),
            Op::Rearrange(op) => {
                self.push(formulas::rearrange(*op, node)?, inputs, outputs);
                return Ok(());
            }
            Op::SumRows => return self.reduce_rows(Reduction::Sum, inputs[0], outputs[0]),
            Op::MinRows => return self.reduce_rows(Reduction::Minimum, inputs[0], outputs[0]),
            Op::SumColumns => return self.sum_columns(inputs[0], outputs[0]),
            Op::Conv(conv) => return self.product(Gemm::new(*conv, Product::Forward), inputs, outputs),
            Op::ConvBackward(conv) => return self.conv_backward(conv, node),
            Op::MatMul(product) => return self.matmul(product, node),
            Op::MaxPool(window) => pool::shader("max_pool", *window, inputs[0]).over(outputs[0].len()),
            Op::MaxPoolBackward(window) => self.max_pool_backward(*window, node),
            Op::MeanPool(window) => pool::shader("mean_pool", *window, inputs[0]),
            Op::MeanPoolBackward(window) => pool::shader("mean_pool_backward", *window, outputs[0]),
            Op::BatchNorm => return self.batch_norm(node),
            Op::BatchNormBackward => return self.batch_norm_backward(node),
            Op::RunningNorm => batch_norm::running(inputs[0].channels()),
            Op::Row(op) => rows::shader(*op, inputs[0], self.target),
            Op::Attention(attention) => {
                self.push(attention.kernel(self.target)?, inputs, outputs);
                return Ok(());
            }
            Op::Gg(op) => formulas::generalized_gaussian(*op, node),
            Op::OneClassLoss(penalty) => {
                let margin = if let OutlierPenalty::Margin(margin) = penalty { *margin } else { 0.0 };
                let (rows, reciprocal) = (inputs[0].len(), *penalty == OutlierPenalty::Reciprocal);
                shader!("loss", "one_class_loss", rows, margin, reciprocal, threads, subgroups).grid(1, threads)
            }
            Op::CrossEntropy => {
                shader!("loss", "cross_entropy", classes => inputs[0].channels()).over(outputs[0].len())
            }
            Op::Feed(op) => formulas::feed(*op, outputs[0]),
            // A pack's length is a multiple of four, so only vec4s of these are ever loaded.
            Op::Adam(AdamOp::UnpackBits) => shader!("adam", "unpack_bits").vector(true).cheap(),
            Op::Adam(AdamOp::UnscaledSquare) => shader!("adam", "unscaled_square").vector(true),
            Op::Adam(AdamOp::Prepare) => return self.adam_prepare(node),
            Op::Adam(AdamOp::Update) => {
                shader!("adam", "adam_update", beta1 => BETA1, beta2 => BETA2, epsilon => EPSILON)
                    .vector(true)
                    .over(inputs[0].len())
            }
            Op::MeanShift(MeanShiftOp::NeighbourSums) => return self.neighbour_sums(node),
            Op::MeanShift(MeanShiftOp::Within) => shader!("mean_shift", "within").vector(in_fours(outputs[0].len())),
            Op::Rewritten(Rewritten::Product(gemm)) => return self.product(*gemm, inputs, outputs),
            Op::Rewritten(Rewritten::Winograd { transform, pooled }) => {
                self.push(winograd::kernel(transform, *pooled, self.target)?, inputs, outputs);
                return Ok(());
            }
            Op::Rewritten(Rewritten::FoldFilter) => formulas::folding("fold_filter", inputs[0]),
            Op::Rewritten(Rewritten::FoldFilterBackward) => formulas::folding("fold_filter_backward", outputs[0]),
            Op::Rewritten(Rewritten::WidenColour) => shader!("rearrange", "widen_colour").over(inputs[0].len()),
            Op::Custom(custom) => custom.shader.clone(),
        };
        self.emit(shader, inputs, outputs)
    }

    /// The squares are added up in two stages, and the second is the start of the step's one workgroup.
    fn adam_prepare(&mut self, node: &Node<Op>) -> Result<()> {
        let squares = self.first_stage_of_rows(Reduction::Sum, node.inputs[0])?;
        let (threads, history) = (self.target.threads(), node.inputs[node.inputs.len() - 1]);
        let shader = shader!(
            "adam", "adam_prepare", parts => squares.len(), threads, subgroups => self.target.subgroup_sums,
            beta1 => BETA1, beta2 => BETA2, growth_interval => GROWTH_INTERVAL, history_len => history.len()
        );
        self.emit(shader.grid(1, threads), &[&[squares], &node.inputs[1..]].concat(), &node.outputs)
    }

    fn neighbour_sums(&mut self, node: &Node<Op>) -> Result<()> {
        let (seeds, blocks) = (node.inputs[0], node.inputs[2].batch());
        let parts = blocks.div_ceil(BLOCKS_PER_THREAD).max(blocks.min(self.target.busy_groups() / 4));
        let shader = shader!(
            "mean_shift", "sum_neighbours", seed_count => seeds.batch(), block_count => blocks, block_points => BLOCK,
            width => seeds.channels(), quads => seeds.channels() / 4, part_count => parts
        );
        self.in_parts(Kernel::new(shader.over(parts * seeds.batch()))?, &node.inputs, parts, node.outputs[0])
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{gpu::Family, tape::Tape};

    fn selected(target: &Target, record: impl FnOnce(&mut Tape) -> Tensor) -> Vec<Node<Kernel>> {
        let mut tape = Tape::new();
        let result = record(&mut tape);
        select(tape.sound(&[]).unwrap(), &[result], target).unwrap().nodes
    }

    fn names(kernels: &[Node<Kernel>]) -> Vec<&str> {
        kernels.iter().map(|node| node.op.code.name.as_str()).collect()
    }

    #[test]
    fn a_long_sum_is_split_and_an_unwanted_gradient_is_dropped() {
        let kernels = selected(&Target::webgpu(), |tape| {
            let (x, w) = (tape.input([100_000, 4]), tape.input([4, 4]));
            let y = tape.dense(x, w);
            tape.gradients(y, &[w])[0]
        });
        assert_eq!(names(&kernels), ["fill", "gemm", "sum_parts", "copy"]);
        assert_eq!(kernels[1].op.gemm.unwrap().product, Product::WeightGradient);
    }

    #[test]
    fn only_a_gpu_offers_a_products_store_to_batch_norm() {
        for (family, hosted) in [(Family::Rdna, true), (Family::Cpu, false)] {
            let kernels = selected(&Target::webgpu().like(family), |tape| {
                let [x, w, affine, running] = [[500, 8], [8, 8], [2, 8], [2, 8]].map(|shape| tape.input(shape));
                let y = tape.dense(x, w);
                tape.batch_norm(y, affine, running)
            });
            assert_eq!(names(&kernels), ["gemm", "batch_moments", "batch_norm"]);
            assert_eq!(kernels[1].op.guest.is_some(), hosted);
        }
    }
}
