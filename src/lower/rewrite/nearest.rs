//! The least of each row of a dense layer is a product that keeps only minima, so no distance to a point is stored.

use super::{Replacements, Rewriter};
use crate::{
    kernels::Precision,
    reference::{
        conv::Conv,
        pointwise::Pointwise,
        product::{Gemm, Product},
    },
    tape::{
        graph::Node,
        op::{Op, Rearrange, Rewritten},
    },
};

pub(super) fn search(rewriter: &mut Rewriter<'_>, node: &Node<Op>) -> Option<Replacements> {
    let Op::MinRows = node.op else { return None };
    let (distances, least) = (node.inputs[0].flatten(), node.outputs[0]);
    let sum = rewriter.maker(distances).filter(|sum| sum.op == Pointwise::Add.into())?;
    let dense = rewriter.maker(sum.inputs[0])?;
    let tiling = rewriter.maker(sum.inputs[1]).filter(|tiling| tiling.op == Rearrange::Tile.into());
    let bias = tiling.map_or(sum.inputs[1], |tiling| tiling.inputs[0]);

    let Op::Conv(conv) = dense.op else { return None };
    let gemm = Gemm::new(conv, Product::Nearest);
    let by_rows =
        conv == Conv::dense(distances.batch(), conv.inputs, distances.channels()) && bias.len() == conv.outputs;
    let has_kernel = gemm.has_short_sums()
        && conv.outputs.is_multiple_of(4)
        && rewriter.target.product_precision() == Precision::F32;
    if !(by_rows && has_kernel) {
        return None;
    }
    let inputs = [dense.inputs[0], dense.inputs[1], bias];
    Some(vec![(least, rewriter.tape.compute(Rewritten::Product(gemm), &inputs, least.shape))])
}
