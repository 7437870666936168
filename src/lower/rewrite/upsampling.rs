//! Upsampling then a 5 x 5 convolution is four 3 x 3 convolutions of the small image, one for each
//! phase of a pixel: 2.8 times less work, in all three directions.

use super::{Replacements, Rewriter};
use crate::{
    reference::{
        conv::{Conv, folded_size},
        pointwise::Pointwise,
        rearrange::Swap,
    },
    tape::{
        Tensor,
        graph::Node,
        op::{Op, Rearrange, Rewritten},
    },
};

/// A convolution of an upsampled image, as one of the small image.
struct Folded {
    conv: Conv,
    small: Tensor,
    filter: Tensor,
}

impl Folded {
    fn of(rewriter: &mut Rewriter<'_>, conv: Conv, x: Tensor, w: Tensor) -> Option<Self> {
        let upsampling =
            rewriter.maker(x).filter(|node| node.op == Rearrange::Upsample.into() && node.outputs == [x])?;
        if !conv.keeps_size() {
            return None;
        }
        let (size, _) = folded_size(conv.size);
        let (height, width) = (conv.height / 2, conv.width / 2);
        let conv = Conv { height, width, outputs: 4 * conv.outputs, size, padding: size as isize / 2, ..conv };
        Some(Self { conv, small: upsampling.inputs[0], filter: rewriter.once(Rewritten::FoldFilter, w, conv.filter()) })
    }

    /// Lays the four phases of each pixel out as an image of twice the size.
    fn interleaving(&self) -> Swap {
        Swap { outer: self.conv.width, inner: 2, run: self.conv.outputs / 2 }
    }
}

pub(super) fn fold(rewriter: &mut Rewriter<'_>, node: &Node<Op>) -> Option<Replacements> {
    match (&node.op, &node.inputs[..], &node.outputs[..]) {
        (&Op::Conv(conv), &[x, w], &[y]) => {
            let folded = Folded::of(rewriter, conv, x, w)?;
            let phases =
                rewriter.tape.compute(Op::Conv(folded.conv), &[folded.small, folded.filter], folded.conv.output());
            Some(vec![(y, rewriter.tape.compute(Rearrange::Transpose(folded.interleaving()), &[phases], y.shape))])
        }
        (&Op::ConvBackward(conv), &[x, w, dy], &[dx, dw]) => {
            // The gradient at the upsampled image is never made, so only the upsampling's own rule may want it.
            let is_its_rule =
                |reader: &&Node<Op>| reader.op == Rearrange::UpsampleBackward.into() && reader.inputs == [dx];
            let readers = rewriter.readers(dx).filter(|readers| readers.iter().all(is_its_rule))?;
            let folded = Folded::of(rewriter, conv, x, w)?;
            let d_phases =
                rewriter.once(Rearrange::Transpose(folded.interleaving().undone()), dy, folded.conv.output());
            let [d_small, d_filter] = rewriter.tape.conv_backward(folded.conv, folded.small, folded.filter, d_phases);
            let unfolded = rewriter.tape.compute(Rewritten::FoldFilterBackward, &[d_filter], dw.shape);
            Some(readers.iter().map(|reader| (reader.outputs[0], d_small)).chain([(dw, unfolded)]).collect())
        }
        _ => None,
    }
}

/// The swap of a transposition that leaves each value in its channel.
fn keeping_channels(node: &Node<Op>, channels: usize) -> Option<Swap> {
    let Op::Rearrange(Rearrange::Transpose(swap)) = node.op else { return None };
    swap.run.is_multiple_of(channels).then_some(swap)
}

/// Adds a bias before the phases are interleaved. Its gradient then reads what the convolution's reads, which saves storing both orders.
pub(super) fn bias_on_phases(rewriter: &mut Rewriter<'_>, node: &Node<Op>) -> Option<Replacements> {
    let (&x, &y) = node.inputs.first().zip(node.outputs.first())?;
    let replacement = match node.op {
        Op::Pointwise(Pointwise::Add) => {
            let bias = rewriter.maker(node.inputs[1]).filter(|node| node.op == Rearrange::Tile.into())?.inputs[0];
            let transposition = rewriter.maker(x)?;
            let swap = keeping_channels(&transposition, bias.len())?;
            let phases = transposition.inputs[0];
            let tiled = rewriter.tape.tile(bias, phases.shape);
            let biased = rewriter.tape.add(phases, tiled);
            rewriter.tape.compute(Rearrange::Transpose(swap), &[biased], y.shape)
        }
        Op::SumColumns => {
            let mut readers = rewriter.readers(x)?.into_iter();
            let transposition = readers.find(|reader| keeping_channels(reader, y.len()).is_some())?;
            let (input, output) = (transposition.inputs[0], transposition.outputs[0]);
            let transposed = rewriter.once(transposition.op.clone(), x.reshape(input.shape), output.shape);
            rewriter.tape.sum_columns(transposed.reshape(x.shape))
        }
        // The arm above may have recorded it already.
        Op::Rearrange(Rearrange::Transpose(_)) if rewriter.maker(x).is_some() => {
            let same = |other: &&Node<Op>| other.op == node.op && other.inputs == node.inputs;
            rewriter.tape.graph.nodes.iter().find(same)?.outputs[0]
        }
        _ => return None,
    };
    Some(vec![(y, replacement)])
}
