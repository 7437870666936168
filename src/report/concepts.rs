//! The page of a latent space that can be turned, and the page of a study.

use std::{io, path::PathBuf};

use base64::Engine;
use image::{RgbImage, codecs::jpeg::JpegEncoder, imageops};
use minijinja::{context, value::Serde};
use serde_json::json;

use super::plot::{Frame, Mark, Series};
use crate::{
    concepts::{Concepts, Study},
    data::{Preprocessing, each_in_order},
    error::Result,
    nn::Array,
    stats::{mean_shift::Clusters, projection::Principal},
};

/// A larger collection is shown as an even sample.
const MOST_POINTS: usize = 5000;
const THUMBNAIL: u32 = 64;
const SHEET_COLUMNS: u32 = 64;

/// Images, with their places and their groups.
pub struct Space<'a> {
    /// The files.
    pub paths: &'a [PathBuf],
    /// Their folders.
    pub classes: &'a [String],
    /// Their latent points. More than three dimensions are shown by their principal axes.
    pub points: &'a Array,
    /// Their clusters.
    pub clusters: &'a Clusters,
    /// How to read them.
    pub preprocessing: Preprocessing,
}

impl Space<'_> {
    /// All the thumbnails in one JPEG, which is far smaller than one file for each.
    fn sheet(&self, shown: &[usize]) -> Result<String> {
        let mut sheet =
            RgbImage::new(SHEET_COLUMNS * THUMBNAIL, (shown.len() as u32).div_ceil(SHEET_COLUMNS) * THUMBNAIL);
        let thumbnail = |&index: &usize| {
            let image = self.preprocessing.read(&self.paths[index])?;
            Result::<_>::Ok(image.converted([THUMBNAIL as usize; 2], 3, u16::MAX).to_display().to_rgb8())
        };
        each_in_order(shown, thumbnail, |nth, thumbnail| {
            let [x, y] = [nth as u32 % SHEET_COLUMNS, nth as u32 / SHEET_COLUMNS].map(|at| i64::from(at * THUMBNAIL));
            imageops::replace(&mut sheet, &thumbnail?, x, y);
            Result::<_>::Ok(())
        })?;
        let mut jpeg = Vec::new();
        sheet.write_with_encoder(JpegEncoder::new_with_quality(&mut jpeg, 80)).map_err(io::Error::other)?;
        Ok(base64::engine::general_purpose::STANDARD.encode(jpeg))
    }

    /// The space in three dimensions, and a contact sheet for each cluster.
    pub fn page(&self) -> Result<String> {
        let shown: Vec<usize> = (0..self.paths.len()).step_by(self.paths.len().div_ceil(MOST_POINTS)).collect();
        let sample = self.points.select(shown.iter().copied());
        let places = Principal::of(&sample).project(&sample, sample.width().min(3));
        let point = |(&index, place): (&usize, &[f32])| json!({ "path": self.paths[index].display().to_string(), "class": self.classes[index], "cluster": self.clusters.labels[index], "place": place });
        let data = json!({ "points": Vec::from_iter(shown.iter().zip(places.rows()).map(point)), "sizes": self.clusters.sizes(), "thumbnail": THUMBNAIL, "columns": SHEET_COLUMNS });
        super::render(
            "concepts.html",
            context! { data => Serde(data), sheet => self.sheet(&shown)?, images => self.paths.len(), shown => shown.len(), dimensions => sample.width() },
        )
    }
}

/// The three tables beside the published ones.
pub fn study_page(concepts: &Concepts, study: &Study) -> Result<String> {
    let sweep = ["code", "latent"].map(|space| {
        let columns =
            study.learning.iter().filter(|column| column.method == format!("landscape, {space}, 1 to 3 examples"));
        Series::new(space, Mark::Line, columns.map(|column| (column.bandwidth.into(), column.mean.balanced)))
    });
    let spectrum = Series::new(
        "",
        Mark::Line,
        (1..).map(f64::from).zip(concepts.description.spectrum.iter().map(|&share| share.into())),
    );
    let plots = vec![
        Frame::new("Landscape learning", "bandwidth, over the default", "balanced accuracy").draw(&sweep)?,
        Frame::new("The code's spectrum", "principal axis", "share of variance").draw(&[spectrum])?,
    ];
    super::render("study.html", context! { study => Serde(study), plots, model => Serde(&concepts.description) })
}
