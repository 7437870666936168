//! One step of MeanShift with a flat kernel. Twin: `shaders/mean_shift.wgsl`.

/// The points in a block.
pub const BLOCK: usize = 64;

/// The sum of the points within `radius` of each seed. Both are rows of this width.
pub fn neighbour_sums(seeds: &[f64], points: &[f64], width: usize, radius: f64) -> Vec<f64> {
    let sum = |seed: &[f64]| {
        let squared_distance = |point: &[f64]| point.iter().zip(seed).map(|(a, b)| (a - b).powi(2)).sum::<f64>();
        let near = points.chunks(width).filter(|point| squared_distance(point) <= radius * radius);
        near.fold(vec![0.0; width], |sum, point| sum.iter().zip(point).map(|(sum, at)| sum + at).collect())
    };
    seeds.chunks(width).flat_map(sum).collect()
}
