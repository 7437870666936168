//! Pooling's kernels.

use super::{Selection, in_fours};
use crate::{
    shader::{Shader, shader},
    tape::{
        Tensor, Window,
        graph::{Element, Node},
        op::Op,
    },
};

/// A section of `pool.wgsl`, for the pooling of these images.
pub(super) fn shader(entry: &str, window: Window, images: Tensor) -> Shader {
    let Window { size, stride, padding } = window;
    let [_, height, width, channels] = images.image();
    let [_, out_height, out_width, _] = window.output(images.image());
    let overlap = size.div_ceil(stride);
    shader!("pool", entry, size, stride, padding, overlap, height, width, channels, out_height, out_width)
        .vector(in_fours(channels))
}

impl Selection<'_> {
    pub(super) fn max_pool_backward(&mut self, window: Window, node: &Node<Op>) -> Shader {
        let (dy, choice, dx) = (node.inputs[0], node.inputs[1], node.outputs[0]);
        let maker = self.graph.tensors[choice.id].producer.map(|maker| &self.graph.nodes[maker].op);
        if in_fours(choice.channels()) && maker.is_some_and(|maker| maker.vector || maker.gemm.is_some()) {
            // The choices wait in memory through the whole forward pass, and each is a small number.
            self.graph.tensors[choice.id].element = Element::Byte;
        }
        let [_, height, width, _] = dx.image();
        if window == Window::HALVE && height.is_multiple_of(2) && width.is_multiple_of(2) {
            shader("unpool", window, dx).over(dy.len())
        } else {
            shader("max_pool_backward", window, dx)
        }
    }
}
