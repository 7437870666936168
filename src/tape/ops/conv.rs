//! Convolution and dense layers, and the rewrites that make convolution cheaper.

use super::{Origin, in_fours};
use crate::{
    kernels::{
        Precision,
        gemm::{Gemm, Product},
        shader, winograd,
    },
    reference::{
        conv::{Conv, fold_filter, fold_filter_backward, folded_size},
        layout,
        pool::Window,
        reduce::as_parts,
    },
    tape::{Shape, Tape, Tensor},
};

impl Tape {
    /// Convolves images with a filter `[size, size, inputs, outputs]`.
    pub fn conv(&mut self, x: Tensor, w: Tensor, stride: usize, padding: usize) -> Tensor {
        let ([batch, height, width, channels], [size, across, inputs, outputs]) = (x.image(), w.image());
        assert!(
            size == across && inputs == channels && stride > 0 && size <= height.min(width) + 2 * padding,
            "a filter {} with stride {stride} and padding {padding} does not fit images {}",
            w.shape,
            x.shape
        );
        let conv = Conv { batch, height, width, inputs, outputs, size, stride, padding: padding as isize };
        if let Some(&Origin::Upsampled(small)) = self.origins.get(&x)
            && self.target.fuse
            && (stride, size) == (1, 2 * padding + 1)
        {
            return self.conv_of_upsampled(small, w);
        }
        // A pixel of three channels takes three loads, and one of four takes one.
        if self.target.fuse && inputs == 3 && size > 1 {
            let taps = self.pad_columns(w.reshape([size * size, 3 * outputs]), 0, 4 * outputs);
            let widened = self.widen_colour(x);
            return self.conv(widened, taps.reshape([size, size, 4, outputs]), stride, padding);
        }
        let (y, _) = self.convolve(Gemm::new(conv, Product::Forward), x, w);
        self.origins.insert(y, Origin::Convolved { x, w, conv });
        self.backward(y, move |tape, dy| tape.conv_backward(conv, x, w, dy))
    }

    /// Multiplies each row of x, flattened, by a matrix `[inputs, outputs]`.
    pub fn dense(&mut self, x: Tensor, w: Tensor) -> Tensor {
        let (batch, inputs, outputs) = (x.batch(), x.len() / x.batch(), w.channels());
        assert!(w.shape.dims() == [inputs, outputs], "a matrix {} does not fit rows {}", w.shape, x.shape);
        self.conv(x.reshape([batch, 1, 1, inputs]), w.reshape([1, 1, inputs, outputs]), 1, 0).flatten()
    }

    /// The least of each row of `dense(x, w) + bias`, which is not stored. It has no gradient.
    pub fn least_of_dense(&mut self, x: Tensor, w: Tensor, bias: Tensor) -> Tensor {
        let (rows, columns) = (x.batch(), w.channels());
        let gemm = Gemm::new(Conv::dense(rows, x.len() / rows, columns), Product::Nearest);
        // This also checks the shapes. Lowering drops it unless it is used.
        let products = self.dense(x, w);
        let biased = self.add_bias(products, bias);
        let fusable =
            gemm.has_short_sums() && in_fours(columns) && gemm.variant(&self.target).precision() == Precision::F32;
        if !(self.target.fuse && fusable) {
            return self.min_rows(biased);
        }
        let (shader, minima) = gemm.shader(&self.target);
        let (width, turned) = (gemm.conv.inputs, gemm.keeps_rows(&self.target));
        let w = if turned { self.transpose(w, [width, columns, 1], [columns, width]) } else { w };
        let partial = self.apply(shader, [x, w, bias], [rows, minima], move |[x, w, bias]| {
            let w = if turned { layout::transpose(w, [columns, width, 1]) } else { w.to_vec() };
            let least = |row: &[f64]| row.iter().zip(bias).map(|(sum, bias)| sum + bias).fold(f64::MAX, f64::min);
            gemm.reference(x, &w).chunks(columns).flat_map(|row| vec![least(row); minima]).collect()
        });
        self.min_rows(partial)
    }

    /// A forward or pooled product by the cheaper method, with the pool's choices.
    fn convolve(&mut self, gemm: Gemm, x: Tensor, w: Tensor) -> (Tensor, Option<Tensor>) {
        if winograd::pays(&[gemm], &self.target) {
            return self.winograd(gemm, x, w);
        }
        let y = self.product(gemm, x, w);
        (y, self.nodes.last().and_then(|product| product.outputs.get(1).copied()))
    }

    /// One bare matrix product of x with a filter, or with an output's gradient. It has no gradient.
    pub fn product(&mut self, gemm: Gemm, x: Tensor, b: Tensor) -> Tensor {
        let (conv, (shader, splits)) = (gemm.conv, gemm.shader(&self.target));
        self.gemms.insert(self.nodes.len(), gemm);
        if gemm.product == Product::Pooled {
            let shape = Window::HALVE.output(conv.output()).into();
            return self.record(shader, [x, b], [shape; 2], move |[x, w]| {
                Window::HALVE.max(&conv.forward(x, w), conv.output())
            })[0];
        }
        let shape = if gemm.product == Product::WeightGradient { conv.filter() } else { conv.output() };
        let shape = Shape::from(shape).with(0, gemm.stack * shape[0]);
        let partial =
            self.apply(shader, [x, b], [splits, shape.len()], move |[x, b]| as_parts(gemm.reference(x, b), splits));
        self.sum_parts(partial, shape)
    }

    /// The matrix products that `wanted` needs.
    pub fn products(&self, wanted: &[Tensor]) -> Vec<Gemm> {
        self.needed(wanted).iter().filter_map(|node| self.gemms.get(node).copied()).collect()
    }

    /// The data gradient is itself a convolution: of the output's gradient with the flipped filter.
    fn conv_backward(&mut self, conv: Conv, x: Tensor, w: Tensor, dy: Tensor) -> [(Tensor, Tensor); 2] {
        let [_, by_data, by_weights] = Gemm::directions(&conv);
        let [dx, dw] = if conv.stride == 1 && winograd::pays(&[by_data, by_weights], &self.target) {
            self.winograd_backward(conv, x, w, dy)
        } else {
            let size = [by_data.conv.height, by_data.conv.width];
            let dense = if conv.stride == 1 { dy } else { self.dilate(dy, conv.stride, size) };
            [self.product(by_data, dense, w), self.product(by_weights, x, dy)]
        };
        [(x, dx), (w, dw)]
    }

    /// Upsampling then a 5 x 5 convolution is four 3 x 3 convolutions of the small image: 2.8 times less work.
    fn conv_of_upsampled(&mut self, x: Tensor, w: Tensor) -> Tensor {
        let filter @ [size, _, inputs, outputs] = w.image();
        let (folded, shift) = folded_size(size);
        let shader =
            move |entry| shader!("filter", entry, size, inputs, outputs, folded, shift).vector(in_fours(outputs));
        let small = self.apply(shader("fold_filter"), [w], [folded, folded, inputs, 4 * outputs], move |[w]| {
            fold_filter(w, filter)
        });
        self.backward(small, move |tape, d| {
            [(w, tape.apply(shader("fold_filter_backward"), [d], filter, move |[d]| fold_filter_backward(d, filter)))]
        });
        let phases = self.conv(x, small, 1, folded / 2);
        self.interleave(phases)
    }

    /// Lays the four phases of each pixel out as an image of twice the size.
    pub(super) fn interleave(&mut self, phases: Tensor) -> Tensor {
        let [batch, height, width, channels] = phases.image();
        let y = self.transpose(phases, [width, 2, channels / 2], [batch, 2 * height, 2 * width, channels / 4]);
        self.origins.insert(y, Origin::Interleaved(phases));
        y
    }

    /// Pools in the store of the convolution that makes `y`, if there is one. Its full output is then never needed.
    pub(super) fn pool_in_conv(&mut self, y: Tensor) -> Option<Tensor> {
        let &Origin::Convolved { x, w, conv } = self.origins.get(&y).filter(|_| self.target.fuse)? else { return None };
        let gemm = Some(Gemm::new(conv, Product::Pooled)).filter(Gemm::has_short_sums)?;
        let (pooled, choice) = self.convolve(gemm, x, w);
        let choice = choice?;
        Some(self.backward(pooled, move |tape, d| {
            let dy = tape.max_pool_backward(d, choice, Window::HALVE, conv.output());
            tape.conv_backward(conv, x, w, dy)
        }))
    }
}
