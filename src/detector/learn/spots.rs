//! Where training patches are cut.

use rand::{RngExt, seq::IndexedRandom};
use rand_distr::{Distribution, weighted::WeightedIndex};

use crate::{
    data::ImageStore,
    error::{ErrorKind, Result, WithKind},
    methods::Spot,
    nn::Rng,
    reference::indices,
    stats::{ascending, mean_and_deviation},
};

const NORMAL_SPOTS: usize = 200_000;
/// Every defect gets as many spots, so that large ones do not crowd out small ones.
const SPOTS_PER_DEFECT: usize = 64;
const GRID: usize = 8;

/// Spots in normal images, drawn in proportion to the contrast there: a part may be a small share of a plain background.
pub fn in_normal(store: &ImageStore, images: &[usize], rng: &mut Rng) -> Result<Vec<Spot>> {
    let mut spots = Vec::new();
    for &image in images {
        let pixels = store.get(image)?;
        let centres: Vec<_> =
            indices(pixels.size().map(|side| side / GRID + 1)).map(|at| at.map(|at| at * GRID)).collect();
        let contrast = |centre: &[usize; 2]| {
            let mut window = Vec::new();
            pixels.append_window(centre.map(|at| at as isize - GRID as isize), 2 * GRID, &mut window);
            mean_and_deviation(window.chunks(pixels.channels).map(|pixel| f64::from(pixel.iter().sum::<f32>()))).1
        };
        let contrasts: Vec<f64> = centres.iter().map(contrast).collect();
        let floor = 0.1 * contrasts.iter().sum::<f64>() / contrasts.len() as f64 + 1e-9;
        let weighted =
            WeightedIndex::new(contrasts.iter().map(|contrast| contrast + floor)).with_kind(ErrorKind::Data)?;
        spots.extend(
            (0..(NORMAL_SPOTS / images.len()).max(8)).map(|_| Spot { image, centre: centres[weighted.sample(rng)] }),
        );
    }
    Ok(spots)
}

/// Spots in the cells, `[rows, columns]` of this side, where `evidence` is at least half its highest.
pub fn on_mask(image: usize, evidence: &[f32], columns: usize, cell: usize, rng: &mut Rng) -> Vec<Spot> {
    let highest = evidence.iter().copied().fold(0.0, f32::max);
    in_cells(
        image,
        &(0..evidence.len()).filter(|&at| evidence[at] >= highest / 2.0).collect::<Vec<_>>(),
        columns,
        cell,
        rng,
    )
}

/// Spots in the two cells where a map is highest.
pub fn at_peak(image: usize, map: &[f32], columns: usize, cell: usize, rng: &mut Rng) -> Vec<Spot> {
    in_cells(image, &ascending(map)[map.len().saturating_sub(2)..], columns, cell, rng)
}

fn in_cells(image: usize, cells: &[usize], columns: usize, cell: usize, rng: &mut Rng) -> Vec<Spot> {
    let spot = |_| {
        let at = *cells.choose(rng).expect("the highest cell is among them");
        Spot { image, centre: [at / columns, at % columns].map(|at| at * cell + rng.random_range(0..cell)) }
    };
    (0..SPOTS_PER_DEFECT).map(spot).collect()
}
