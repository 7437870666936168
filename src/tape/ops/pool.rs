//! Pooling.

use super::FARTHEST;
use crate::tape::{Tape, Tensor, Window, op::Op, require};

/// A choice's place in its window has to fit a byte.
const LARGEST_MAX_WINDOW: usize = 16;

fn fits(Window { size, stride, padding }: Window, x: Tensor) -> bool {
    let [_, height, width, _] = x.image();
    let usable = (1..=FARTHEST).contains(&stride) && padding < size.min(FARTHEST);
    x.is_image() && usable && size <= height.min(width) + 2 * padding
}

impl Tape {
    /// The maximum of each window of images `[batch, height, width, channels]`, for windows of up to 16 x 16.
    pub fn max_pool(&mut self, x: Tensor, window: Window) -> Tensor {
        require!(self, fits(window, x), "{window:?} does not fit images {}", x.shape);
        require!(self, window.size <= LARGEST_MAX_WINDOW, "a window of {} is too large for max-pooling", window.size);
        self.push(Op::MaxPool(window), &[x], [window.output(x.image()).into(); 2])[0]
    }

    /// The mean of each window, with zeros as padding.
    pub fn mean_pool(&mut self, x: Tensor, window: Window) -> Tensor {
        require!(self, fits(window, x), "{window:?} does not fit images {}", x.shape);
        self.compute(Op::MeanPool(window), &[x], window.output(x.image()))
    }
}
