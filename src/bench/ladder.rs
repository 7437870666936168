//! One layer of the decoder, from the plain reference to the fastest variant.

use std::{hint::black_box, time::Instant};

use super::ProductBench;
use crate::{
    error::Result,
    gpu::Gpu,
    kernels::{Precision, Target},
    reference::{
        conv::Conv,
        product::{Gemm, Product},
    },
};

/// Verifies and times each form of one convolution, and gives `take` its name and its seconds.
pub fn ladder(gpu: &Gpu, mut take: impl FnMut(&str, f64)) -> Result<()> {
    let plain = Conv { batch: 32, height: 16, width: 16, inputs: 64, outputs: 32, size: 5, stride: 1, padding: 2 };
    // The same layer once the upsampling before it is folded into its filter.
    let folded = Conv { height: 8, width: 8, outputs: 4 * plain.outputs, size: 3, padding: 1, ..plain };
    let x = vec![0.5; plain.batch * plain.height * plain.width * plain.inputs];
    let w = vec![0.5; plain.filter().iter().product()];
    let start = Instant::now();
    black_box(plain.forward(black_box(&x), &w));
    take("the f64 reference, on one core", start.elapsed().as_secs_f64());

    // A CPU only imitates cooperative matrices.
    let precisions = &[Precision::F32, Precision::F16][..if gpu.adapter().is_software() { 1 } else { 2 }];
    for (conv, name, most) in [(plain, "plain", usize::MAX), (folded, "folded", 3)] {
        let gemm = Gemm::new(conv, Product::Forward);
        let bench = ProductBench::new(gemm);
        for target in precisions.iter().flat_map(|&precision| Target::of(gpu).with_precision(precision)) {
            for variant in gemm.candidates(&target).into_iter().take(most).rev() {
                take(&format!("{name}, {variant}"), bench.time(gpu, &target, variant)?.0);
            }
        }
    }
    Ok(())
}
