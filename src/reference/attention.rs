//! Attention with several heads. Twin: `shaders/attention.wgsl`.

use serde::Serialize;

use super::{indices, rows::softmax};

/// softmax(q kᵀ / √width) v for each head. A token's row holds its heads side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct Attention {
    pub batch: usize,
    pub heads: usize,
    pub queries: usize,
    pub keys: usize,
    /// Of one head.
    pub width: usize,
}

impl Attention {
    /// What the products of queries and keys are multiplied by.
    pub fn scale(&self) -> f64 {
        (self.width as f64).powf(-0.5)
    }

    pub fn forward(&self, q: &[f64], k: &[f64], v: &[f64]) -> Vec<f64> {
        let Self { batch, heads, queries, keys, width } = *self;
        let mut y = Vec::new();
        for [image, query, head] in indices([batch, queries, heads]) {
            let own = &q[((image * queries + query) * heads + head) * width..][..width];
            let start = |key: usize| ((image * keys + key) * heads + head) * width;
            let likeness = |key| self.scale() * own.iter().zip(&k[start(key)..]).map(|(q, k)| q * k).sum::<f64>();
            let shares = softmax(&Vec::from_iter((0..keys).map(likeness)), keys);
            y.extend((0..width).map(|column| (0..keys).map(|key| shares[key] * v[start(key) + column]).sum::<f64>()));
        }
        y
    }
}
