//! MeanShift against its definition.

use rand::RngExt;

use crate::{
    gpu::Gpu,
    nn::{Array, rng},
    progress::Silent,
    stats::{mean_shift::MeanShift, squared_distance},
};

/// Points around four centres, 6 apart on the first axis, with uneven shares.
pub fn blobs(count: usize, dims: usize) -> Array {
    let mut rng = rng(0, "blobs");
    let spread = (3.0 / dims as f32).sqrt();
    let coordinate = |[point, axis]: [usize; 2]| {
        spread * rng.sample::<f32, _>(rand_distr::StandardNormal)
            + if axis == 0 { 100.0 + 6.0 * [0, 0, 0, 1, 1, 2, 3][point % 7] as f32 } else { 0.0 }
    };
    Array::matrix(crate::reference::indices([count, dims]).map(coordinate).collect(), dims)
}

#[test]
fn each_mode_is_the_mean_of_its_neighbours_in_few_and_in_many_dimensions() {
    for (count, dims) in [(70_001, 3), (701, 6), (701, 41)] {
        let points = blobs(count, dims);
        let clusters = MeanShift::new(&Gpu::new().unwrap(), &points)
            .unwrap()
            .cluster(&points.select(0..30), 2.6, &Silent)
            .unwrap();
        assert!(clusters.sizes().len() == 4 && clusters.labels[0] == 0, "{dims}: {:?}", clusters.sizes());
        for centre in clusters.centres.rows() {
            let mean = points
                .select((0..count).filter(|&point| squared_distance(points.row(point), centre) <= 2.6 * 2.6))
                .mean_row();
            assert!(squared_distance(&mean, centre).sqrt() < 0.02, "{dims}");
        }
    }
}
