//! The synthetic set of the paper's §4.4: Gaussian noise whose scale tells the classes apart.

use rand::RngExt;
use rand_distr::StandardNormal;

use super::{Collector, Dataset, Part, SIDE};
use crate::{
    data::Image,
    error::Result,
    nn::{Depth, rng},
};

/// The paper gives the total, 1,250 images, and not its division.
const CLASSES: [(&str, usize, f32); 2] = [("normal", 750, 0.5), ("abnormal", 500, 1.5)];

pub(super) fn load() -> Result<Dataset> {
    let (mut collector, mut rng) = (Collector::new(SIDE, 3, Depth::F32), rng(0, "synthetic"));
    for (class, count, least_scale) in CLASSES {
        for _ in 0..count {
            let channels = [(); 3].map(|()| (rng.random::<f32>(), least_scale + rng.random::<f32>()));
            let draw = |&(mean, scale): &(f32, f32)| mean + scale * rng.sample::<f32, _>(StandardNormal);
            let samples: Vec<f32> = channels.iter().cycle().take(3 * SIDE * SIDE).map(draw).collect();
            collector.add(class, Part::Any, None, Image::new([SIDE, SIDE, 3], Depth::F32, &samples))?;
        }
    }
    let problems = vec![collector.take_problem("normal", "normal", |types| types)?];
    Ok(Dataset { store: collector.store, problems })
}
