//! Times MeanShift on the points of a file that `benches/mean_shift.py` writes, and prints the result as JSON.

use std::time::Instant;

use gvae::{gpu::Gpu, nn::Array, progress::Silent, stats::mean_shift::MeanShift};

fn main() -> anyhow::Result<()> {
    let Some(path) = std::env::var_os("GVAE_POINTS") else {
        println!("run benches/mean_shift.py, which runs this beside scikit-learn");
        return Ok(());
    };
    let (points, seeds, bandwidth): (Vec<f32>, Vec<f32>, f32) = serde_json::from_slice(&std::fs::read(path)?)?;
    let [points, seeds] = [points, seeds].map(|values| Array::new(&[values.len() / 3, 3], values));
    let (points, seeds, gpu) = (points?, seeds?, Gpu::new()?);
    let start = Instant::now();
    let clusters = MeanShift::new(&gpu, &points)?.cluster(&seeds, bandwidth, &Silent)?;
    println!(
        "{}",
        serde_json::json!({ "seconds": start.elapsed().as_secs_f64(), "adapter": gpu.adapter().to_string(), "labels": clusters.labels })
    );
    Ok(())
}
