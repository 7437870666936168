//! The gradient of Σ (x·w)² by w, from the tape.

use gvae::{
    gpu::{Gpu, Plan},
    kernels::Target,
    tape::Tape,
};

fn main() -> gvae::Result<()> {
    let mut tape = Tape::new();
    let (x, w) = (tape.input([1, 2]), tape.input([2, 1]));
    let y = tape.dense(x, w);
    let loss = tape.square(y);
    let dw = tape.gradients(loss, &[w])[0];

    let gpu = Gpu::new()?;
    let mut plan = Plan::new(&gpu, tape.lower(&Target::of(&gpu), &[dw], 1)?)?;
    plan.write(x, 0, &[1.0, 2.0])?;
    plan.write(w, 0, &[3.0, 4.0])?;
    plan.run(1)?;
    assert_eq!(plan.read(dw, 0)?, [22.0, 44.0]);
    println!("{}", plan.program());
    Ok(())
}
