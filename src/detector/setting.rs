//! What a sample of the good images says of the camera: whether its exposure is steady, and whether it always has the same view.

use std::path::PathBuf;

use rayon::prelude::*;

use crate::{
    data::{Exposure, Image, Preprocessing, Survey, View},
    error::Result,
    stats::{mean_and_deviation, quantile},
};

const MOST_IMAGES: usize = 32;
/// Exposure is steady if most images' brightness is within this share of the usual.
const STEADY: f32 = 0.1;
/// An image's brightness is corrected by at most this factor. A lamp that has failed must still show.
const MOST_CORRECTION: f32 = 1.08;
/// Aspect ratios within this factor count as the same.
pub const SAME_SHAPE: f64 = 1.1;
/// Parts are aligned if a pixel's own variance is under this share of the variance over all pixels.
const ALIGNED: f64 = 0.5;

fn exposure(images: &[Image]) -> Option<Exposure> {
    let means = Vec::from_iter(images.iter().map(Image::mean));
    let mean = quantile(&means, 0.5);
    let departures = Vec::from_iter(means.iter().map(|other| (other - mean).abs()));
    (quantile(&departures, 0.8) < STEADY * mean).then_some(Exposure { mean, most_correction: MOST_CORRECTION })
}

fn are_aligned(images: &[Image]) -> bool {
    let grey = |image: &Image| Vec::from_iter(image.converted(images[0].size(), 1, u16::MAX).values().map(f64::from));
    let images: Vec<Vec<f64>> = images.par_iter().map(grey).collect();
    let of_pixel = |pixel: usize| mean_and_deviation(images.iter().map(|image| image[pixel])).1.powi(2);
    let within = mean_and_deviation((0..images[0].len()).map(of_pixel)).0;
    images.len() > 1 && within < ALIGNED * mean_and_deviation(images.iter().flatten().copied()).1.powi(2)
}

/// `preprocessing` with what these good images show. `survey` is theirs.
pub fn adapted(preprocessing: Preprocessing, survey: &Survey, paths: &[PathBuf]) -> Result<Preprocessing> {
    let sample = paths.par_iter().take(MOST_IMAGES).map(|path| preprocessing.read(path)).collect::<Result<Vec<_>>>()?;
    let view = View { size: survey.typical_size(), same_shape: SAME_SHAPE };
    let is_fixed = survey.images.iter().all(|image| view.takes(image.size)) && are_aligned(&sample);
    Ok(Preprocessing { exposure: exposure(&sample), view: is_fixed.then_some(view), ..preprocessing })
}
