//! Convolutions and matrix products, each as the one template and whatever adds up its parts.

use super::{Selection, formulas::transposition, in_fours};
use crate::{
    error::Result,
    kernels::reduce::Reduction,
    reference::{
        conv::Conv,
        product::{Gemm, MatMul, Product},
        rearrange::Swap,
    },
    shader::shader,
    tape::{Tensor, graph::Node, op::Op},
};

impl Selection<'_> {
    /// A product whose batch is its convolution's.
    pub(super) fn product(&mut self, gemm: Gemm, inputs: &[Tensor], outputs: &[Tensor]) -> Result<()> {
        let (kernel, parts) = gemm.kernel(&gemm.in_batch_of(self.target.batch_factor()), self.target)?;
        match gemm.product {
            Product::Pooled => self.push(kernel, inputs, outputs),
            Product::Nearest => {
                let mut inputs = inputs.to_vec();
                if gemm.keeps_rows(self.target) {
                    let Conv { inputs: outer, outputs: inner, .. } = gemm.conv;
                    let points = self.graph.allocate([inner, outer]);
                    self.push(transposition(Swap { outer, inner, run: 1 })?, &inputs[1..2], &[points]);
                    inputs[1] = points;
                }
                let minima = self.graph.allocate([gemm.conv.batch, parts]);
                self.push(kernel, &inputs, &[minima]);
                self.reduce_rows(Reduction::Minimum, minima, outputs[0])?;
            }
            Product::Forward | Product::DataGradient | Product::WeightGradient => {
                self.in_parts(kernel, inputs, parts, outputs[0])?
            }
        }
        Ok(())
    }

    /// A product whose batch is its stack.
    pub(super) fn matmul(&mut self, product: &MatMul, node: &Node<Op>) -> Result<()> {
        let gemm = product.gemm();
        let (kernel, parts) =
            gemm.kernel(&Gemm { stack: gemm.stack * self.target.batch_factor(), ..gemm }, self.target)?;
        self.in_parts(kernel, &node.inputs, parts, node.outputs[0])
    }

    /// The data gradient is itself a convolution: of the output's gradient with the flipped filter.
    pub(super) fn conv_backward(&mut self, conv: &Conv, node: &Node<Op>) -> Result<()> {
        let (x, w, dy) = (node.inputs[0], node.inputs[1], node.inputs[2]);
        let [_, by_data, by_weights] = Gemm::directions(conv);
        let dense = if conv.stride == 1 {
            dy
        } else {
            let [_, height, width, channels] = conv.output();
            let Conv { height: out_height, width: out_width, .. } = by_data.conv;
            let shader =
                shader!("rearrange", "dilate", height, width, channels, stride => conv.stride, out_height, out_width);
            self.stage(shader.vector(in_fours(channels)), &[dy], by_data.conv.input())?
        };
        self.product(by_data, &[dense, w], &node.outputs[..1])?;
        self.product(by_weights, &[x, dy], &node.outputs[1..])
    }
}
