//! Sums. Twin: `shaders/reduce.wgsl`.

/// The sum of each column of `[rows, columns]`.
pub fn sum_columns(x: &[f64], columns: usize) -> Vec<f64> {
    let mut sums = vec![0.0; columns];
    x.iter().enumerate().for_each(|(i, value)| sums[i % columns] += value);
    sums
}
