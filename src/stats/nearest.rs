//! Distances to many points as a matrix product: ‖q − p‖² = ‖q‖² − 2 q·p + ‖p‖².

use crate::{
    error::Result,
    gpu::Gpu,
    kernels::Target,
    nn::{Array, Init, Network, Predictor, Weights},
    tape::Tensor,
};

/// The squared distance to a point that must not be found.
pub const ABSENT: f32 = 1e30;

/// The room to give this many points: an odd number of cache lines. With rows a power of two apart, the
/// matrix's columns would all compete for the same few places in a cache.
pub const fn capacity(points: usize) -> usize {
    points.next_multiple_of(16) | 16
}

/// The variables of a layer `name` that holds the rows of `points`, with room for `capacity`.
pub fn weights(name: &str, points: &Array, capacity: usize) -> Weights {
    let mut matrix = vec![0.0; points.width() * capacity];
    for (column, point) in points.rows().enumerate() {
        point.iter().enumerate().for_each(|(row, value)| matrix[row * capacity + column] = -2.0 * value);
    }
    Weights::from([(format!("{name}.weight"), Array::matrix(matrix, capacity)), bias(name, points, capacity)])
}

/// The smaller of those variables: the points' squared norms. Adding to one moves its point away from every row.
pub fn bias(name: &str, points: &Array, capacity: usize) -> (String, Array) {
    let norms = points.rows().map(|point| point.iter().map(|value| value * value).sum());
    (format!("{name}.bias"), Array::vector(norms.chain(std::iter::repeat(ABSENT)).take(capacity).collect()))
}

/// The squared distance from each row to each point, less the row's own squared norm.
pub fn partial_squared_distances(network: &mut Network, name: &str, rows: Tensor, capacity: usize) -> Tensor {
    let products = network.dense_layer(name, rows, capacity, Init::ZERO);
    network.bias_layer(name, products)
}

/// The squared distance from each row to its nearest point.
pub fn nearest_squared_distances(network: &mut Network, name: &str, rows: Tensor, capacity: usize) -> Tensor {
    let partial = partial_squared_distances(network, name, rows, capacity);
    let least = network.min_rows(partial);
    let norms = network.squared_norms(rows);
    network.add(least, norms)
}

/// Finds the nearest of a list of points that keeps growing. The list is searched in parts, and only the last is uploaded again.
pub struct GrowingSearch {
    gpu: Gpu,
    target: Target,
    network: Network,
    rows: Tensor,
    squares: Tensor,
    parts: Vec<Predictor>,
}

impl GrowingSearch {
    const NAME: &str = "points";
    const PART: usize = capacity(1000);

    /// For points of this width.
    pub fn new(gpu: &Gpu, target: Target, width: usize) -> Self {
        let mut network = Network::in_parts(1);
        let rows = network.input([768, width]);
        let squares = nearest_squared_distances(&mut network, Self::NAME, rows, Self::PART);
        Self { gpu: gpu.clone(), target, network, rows, squares, parts: Vec::new() }
    }

    /// The squared distance from each row to the nearest of `points`, which start with those of the last call.
    pub fn nearest_squared_distances(&mut self, rows: &[f32], points: &Array) -> Result<Vec<f32>> {
        let count = points.shape[0];
        for part in self.parts.len().saturating_sub(1)..count.div_ceil(Self::PART) {
            let own = points.select(part * Self::PART..count.min((part + 1) * Self::PART));
            let weights = weights(Self::NAME, &own, Self::PART);
            match self.parts.get(part) {
                Some(search) => search.load(&weights)?,
                None => self.parts.push(Predictor::new(
                    &self.gpu,
                    &self.target,
                    &self.network,
                    self.rows,
                    &[self.squares],
                    &weights,
                )?),
            }
        }
        let mut least = vec![ABSENT; rows.len() / points.width()];
        for search in &mut self.parts {
            least.iter_mut().zip(&search.run(rows)?[0].values).for_each(|(least, square)| *least = least.min(*square));
        }
        Ok(least)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_growing_search_sees_every_point_so_far() {
        let gpu = Gpu::new().unwrap();
        let mut search = GrowingSearch::new(&gpu, Target::of(&gpu), 1);
        for count in [0_u16, 10, 1000, 1008, 3000] {
            let points = Array::matrix((0..count).map(|point| f32::from(point) / 1024.0).collect(), 1);
            let found = search.nearest_squared_distances(&[-1.0, 4.0], &points).unwrap();
            let expected = points.values.last().map_or([ABSENT; 2], |last| [1.0, (4.0 - last).powi(2)]);
            assert!(
                found.iter().zip(expected).all(|(found, expected)| (found - expected).abs() < 1e-4),
                "{count}: {found:?}"
            );
        }
    }
}
