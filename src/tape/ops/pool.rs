//! Pooling.

use super::in_fours;
use crate::{
    kernels::{Shader, shader},
    reference::pool::Window,
    tape::{Element, Tape, Tensor},
};

fn pool_shader(entry: &str, window: Window, input: [usize; 4]) -> Shader {
    let (Window { size, stride, padding }, [_, height, width, channels]) = (window, input);
    assert!(size <= 16 || entry == "mean_pool", "a window of {size} has too many places for max-pooling");
    assert!(
        stride > 0 && padding < size && size <= height.min(width) + 2 * padding,
        "{window:?} does not fit images {input:?}"
    );
    let [_, out_height, out_width, _] = window.output(input);
    shader!("pool", entry, size, stride, padding, height, width, channels, out_height, out_width)
        .vector(in_fours(channels))
}

impl Tape {
    /// The maximum of each window.
    pub fn max_pool(&mut self, x: Tensor, window: Window) -> Tensor {
        let (input, shader) = (x.image(), pool_shader("max_pool", window, x.image()));
        if window == Window::HALVE
            && let Some(pooled) = self.pool_in_conv(x)
        {
            return pooled;
        }
        let output = window.output(input);
        let shader = shader.over(output.iter().product());
        let [y, choice] = self.record(shader, [x], [output.into(); 2], move |[x]| window.max(x, input));
        self.decides(move |x| window.narrowest_win(x, input));
        self.backward(y, move |tape, dy| [(x, tape.max_pool_backward(dy, choice, window, input))])
    }

    fn stores_in_fours(&self, node: usize) -> bool {
        let recorded = &self.nodes[node];
        in_fours(recorded.outputs[0].channels()) && (recorded.shader.vector || self.gemms.contains_key(&node))
    }

    pub(super) fn max_pool_backward(
        &mut self,
        dy: Tensor,
        choice: Tensor,
        window: Window,
        input: [usize; 4],
    ) -> Tensor {
        if self.tensors[choice.id].producer.is_some_and(|maker| self.stores_in_fours(maker)) {
            // The choices wait in memory through the whole forward pass, and each is a small number.
            self.tensors[choice.id].element = Element::Byte;
        }
        let shader = if window == Window::HALVE && input[1].is_multiple_of(2) && input[2].is_multiple_of(2) {
            pool_shader("unpool", window, input).over(dy.len())
        } else {
            pool_shader("max_pool_backward", window, input)
        };
        self.apply(shader, [dy, choice], input, move |[dy, choice]| window.max_backward(dy, choice, input))
    }

    /// The mean of each window, with zeros as padding. It has no gradient.
    pub fn mean_pool(&mut self, x: Tensor, window: Window) -> Tensor {
        let (input, shader) = (x.image(), pool_shader("mean_pool", window, x.image()));
        self.apply(shader, [x], window.output(input), move |[x]| window.mean(x, input))
    }
}
