//! One layer of the decoder, from the plain reference to the fastest variant: `cargo bench --bench convolution`.

use gvae::{bench::ladder, gpu::Gpu};

fn main() -> gvae::Result<()> {
    let gpu = Gpu::new()?;
    println!("{}", gpu.adapter());
    ladder(&gpu, |name, seconds| println!("{:9.3} ms  {name}", 1e3 * seconds))
}
