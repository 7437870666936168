//! A new operation from outside the crate: its WGSL, its f64 twin and its gradient. It fuses like any other.

use gvae::{
    check::{Case, Recorded, verify},
    gpu::Gpu,
    kernels::{Shader, Target, context},
    tape::{Tape, Tensor},
};

fn softplus(tape: &mut Tape, x: Tensor) -> Tensor {
    let shader = |entry| Shader::new(include_str!("softplus.wgsl"), entry, context! {}).vector(true);
    let y = tape.pointwise(shader("softplus"), [x], |[x]| x.exp().ln_1p());
    tape.backward(y, move |tape, dy| {
        [(x, tape.pointwise(shader("softplus_backward"), [dy, x], |[dy, x]| dy / (1.0 + (-x).exp())))]
    })
}

fn main() -> anyhow::Result<()> {
    let layer = |case: &mut Case| {
        let (x, w) = (case.uniform([37, 20], -2.0..2.0), case.uniform([20, 8], -1.0..1.0));
        let y = case.network.dense(x, w);
        vec![softplus(&mut case.network, y)]
    };
    let gpu = Gpu::new()?;
    let recorded = Recorded::new(&Target::of(&gpu), 0, &layer);
    recorded.check_gradients()?;
    verify(&gpu, &Target::of(&gpu), 0, &layer)?;
    println!("{}\nThe gradient matches finite differences, and the shaders match their twins.", recorded.program(1)?);
    Ok(())
}
