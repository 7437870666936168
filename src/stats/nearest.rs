//! Distances to many points as a matrix product: ‖q − p‖² = ‖q‖² − 2 q·p + ‖p‖².

use crate::{
    nn::{Array, Init, Network, Weights},
    tape::Tensor,
};

/// The squared distance to a point that must not be found.
pub const ABSENT: f32 = 1e30;

/// The variables of a layer `name` that holds the rows of `points`, with room for `capacity`.
pub fn weights(name: &str, points: &Array, capacity: usize) -> Weights {
    let (mut matrix, mut bias) = (vec![0.0; points.width() * capacity], vec![ABSENT; capacity]);
    for (column, point) in points.rows().enumerate() {
        point.iter().enumerate().for_each(|(row, value)| matrix[row * capacity + column] = -2.0 * value);
        bias[column] = point.iter().map(|value| value * value).sum();
    }
    Weights::from([
        (format!("{name}.weight"), Array::matrix(matrix, capacity)),
        (format!("{name}.bias"), Array::vector(bias)),
    ])
}

/// The squared distance from each row to each point, less the row's own squared norm.
pub fn partial_squares(network: &mut Network, name: &str, rows: Tensor, capacity: usize) -> Tensor {
    let products = network.dense_layer(name, rows, capacity, Init::ZERO);
    network.bias_layer(name, products)
}

/// The squared distance from each row to its nearest point.
pub fn least_squares(network: &mut Network, name: &str, rows: Tensor, capacity: usize) -> Tensor {
    let partial = partial_squares(network, name, rows, capacity);
    let (least, norms) = (network.min_rows(partial), network.squared_norms(rows));
    network.add(least, norms)
}
