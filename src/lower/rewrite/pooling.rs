//! 2 x 2 max-pooling moves into the store of the convolution before it, whose full output is then never written.

use super::{Replacements, Rewriter};
use crate::{
    reference::product::{Gemm, Product},
    tape::{Window, graph::Node, op::Op},
};

pub(super) fn in_store(rewriter: &mut Rewriter<'_>, node: &Node<Op>) -> Option<Replacements> {
    let Op::Conv(conv) = node.op else { return None };
    let [pool] = rewriter.readers(node.outputs[0])?[..] else { return None };
    let gemm = Gemm::new(conv, Product::Pooled);
    if pool.op != Op::MaxPool(Window::HALVE) || pool.inputs != node.outputs || !gemm.has_short_sums() {
        return None;
    }
    let pooled = rewriter.tape.product(gemm, node.inputs[0], node.inputs[1]);
    Some(pool.outputs.iter().copied().zip(pooled).collect())
}
