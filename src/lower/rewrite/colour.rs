//! Colour images get a fourth channel of zeros: a pixel of three channels takes three loads, and one of four takes one.

use super::{Replacements, Rewriter};
use crate::{
    reference::conv::Conv,
    tape::{
        graph::Node,
        op::{Op, Rearrange, Rewritten},
    },
};

pub(super) fn widen(rewriter: &mut Rewriter<'_>, node: &Node<Op>) -> Option<Replacements> {
    let (Op::Conv(colour) | Op::ConvBackward(colour)) = node.op else { return None };
    if colour.inputs != 3 || colour.size == 1 {
        return None;
    }
    let conv = Conv { inputs: 4, ..colour };
    let taps = conv.size * conv.size;
    let narrow_filter = node.inputs[1].reshape([taps, 3 * conv.outputs]);
    let w = rewriter
        .once(Rearrange::PadColumns { start: 0 }, narrow_filter, [taps, 4 * conv.outputs])
        .reshape(conv.filter());
    let x = rewriter.once(Rewritten::WidenColour, node.inputs[0], conv.input());
    let tape = &mut rewriter.tape;
    let results = match node.inputs.get(2) {
        None => vec![tape.compute(Op::Conv(conv), &[x, w], conv.output())],
        Some(&dy) => {
            let [dx, dw] = tape.conv_backward(conv, x, w, dy);
            vec![tape.columns(dx, 0..3), tape.columns(dw.reshape([taps, 4 * conv.outputs]), 0..3 * conv.outputs)]
        }
    };
    Some(node.outputs.iter().copied().zip(results).collect())
}
