//! One layer of the decoder, from the plain reference to the fastest variant: `cargo bench --bench convolution`.

use std::{hint::black_box, time::Instant};

use gvae::{
    bench::ProductBench,
    gpu::Gpu,
    kernels::{
        Precision, Target,
        gemm::{Gemm, Product},
    },
    reference::conv::Conv,
};

fn main() -> anyhow::Result<()> {
    let plain = Conv { batch: 32, height: 16, width: 16, inputs: 64, outputs: 32, size: 5, stride: 1, padding: 2 };
    // The same layer once the upsampling before it is folded into its filter.
    let folded = Conv { height: 8, width: 8, outputs: 4 * plain.outputs, size: 3, padding: 1, ..plain };
    let [x, w] = [[plain.batch, plain.height, plain.width, plain.inputs], plain.filter()]
        .map(|shape| vec![0.5; shape.iter().product()]);
    let start = Instant::now();
    black_box(plain.forward(black_box(&x), &w));
    println!("{:9.3} ms  the f64 reference, on one core", 1e3 * start.elapsed().as_secs_f64());

    let gpu = Gpu::new()?;
    println!("{}", gpu.adapter());
    for (conv, name, most) in [(plain, "plain", usize::MAX), (folded, "folded", 3)] {
        let gemm = Gemm::new(conv, Product::Forward);
        let bench = ProductBench::new(gemm);
        // A CPU only imitates cooperative matrices.
        let precisions = &[Precision::F32, Precision::F16][..if gpu.adapter().capabilities.software { 1 } else { 2 }];
        for target in precisions.iter().flat_map(|&precision| Target::of(&gpu).with_precision(precision)) {
            for variant in gemm.candidates(&target).into_iter().take(most).rev() {
                println!("{:9.3} ms  {name}, {variant}", 1e3 * bench.time(&gpu, &target, variant)?.0);
            }
        }
    }
    Ok(())
}
