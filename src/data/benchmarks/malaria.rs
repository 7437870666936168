//! BBBC041: patches around the boxed cells of blood smears.

use std::path::{Component, Path};

use serde::Deserialize;

use super::{Collector, Dataset, Part, locate};
use crate::{
    data::{Image, each_in_order},
    error::{Context, ErrorKind, Result, WithKind, ensure, error},
    nn::Depth,
    progress::Progress,
};

const PATCH: usize = 170;
const HEALTHY: &str = "red blood cell";
const KNOWN_TYPES: usize = 3;
/// The paper's number of healthy cells. The set has eight times as many.
const MOST_HEALTHY: usize = 10_000;

/// A smear's annotations.
#[derive(Debug, Deserialize)]
pub struct Smear {
    image: Picture,
    objects: Vec<Cell>,
}

#[derive(Debug, Deserialize)]
struct Picture {
    pathname: String,
}

#[derive(Debug, Deserialize)]
struct Cell {
    bounding_box: Bounds,
    category: String,
}

#[derive(Debug, Deserialize)]
struct Bounds {
    minimum: Point,
    maximum: Point,
}

#[derive(Debug, Deserialize)]
struct Point {
    r: u16,
    c: u16,
}

impl Cell {
    /// Its first and last row, and its first and last column.
    fn spans(&self) -> [[usize; 2]; 2] {
        let Bounds { minimum, maximum } = &self.bounding_box;
        [[minimum.r, maximum.r], [minimum.c, maximum.c]].map(|span| span.map(usize::from))
    }
}

/// The smears of an annotation file.
pub fn parse(json: &[u8]) -> Result<Vec<Smear>> {
    let smears: Vec<Smear> = serde_json::from_slice(json).with_kind(ErrorKind::Data)?;
    for Smear { image: Picture { pathname }, objects } in &smears {
        let inside =
            Path::new(pathname.trim_start_matches('/')).components().all(|part| matches!(part, Component::Normal(_)));
        ensure!(inside, Data, "the image {pathname:?} is outside the data set's folder");
        ensure!(
            objects.iter().flat_map(Cell::spans).all(|[first, last]| first <= last),
            Data,
            "a box in {pathname:?} ends before it starts"
        );
    }
    Ok(smears)
}

impl Smear {
    /// The patch of each abnormal cell, and of every `nth` healthy one that abnormal cells do not half cover.
    fn patches(&self, root: &Path, nth: usize) -> Result<Vec<(&str, Image)>> {
        let image = Image::open(&root.join(self.image.pathname.trim_start_matches('/')))?;
        ensure!(image.height.min(image.width) >= PATCH, Data, "{} is smaller than a patch", self.image.pathname);
        let (healthy, abnormal): (Vec<&Cell>, Vec<&Cell>) =
            self.objects.iter().partition(|cell| cell.category == HEALTHY);
        let mut patches = Vec::new();
        for cell in healthy.iter().step_by(nth).chain(&abnormal) {
            ensure!(
                (0..2).all(|axis| cell.spans()[axis][0] < image.size()[axis]),
                Data,
                "a box lies outside {}",
                self.image.pathname
            );
            let corner = [0, 1].map(|axis| {
                (cell.spans()[axis].iter().sum::<usize>().saturating_sub(PATCH) / 2).min(image.size()[axis] - PATCH)
            });
            let overlap = |other: &&Cell| {
                other
                    .spans()
                    .iter()
                    .zip(corner)
                    .map(|([first, last], at)| (*last).min(at + PATCH).saturating_sub((*first).max(at)))
                    .product::<usize>()
            };
            if cell.category != HEALTHY || 2 * abnormal.iter().map(overlap).sum::<usize>() < PATCH * PATCH {
                patches.push((cell.category.as_str(), image.crop(corner, PATCH)));
            }
        }
        Ok(patches)
    }
}

pub(super) fn load(folder: &Path, side: usize, progress: &dyn Progress) -> Result<Dataset> {
    let first = locate(folder, &["training.json"]).ok_or_else(|| error!(Data, "there is no training.json"))?;
    let (root, mut smears) = (first.parent().unwrap_or(folder), Vec::new());
    // The published test smears lack most of the types, so the two files are pooled and split anew, by smear.
    for name in ["training.json", "test.json"] {
        smears.extend(std::fs::read(root.join(name)).map_err(Into::into).and_then(|json| parse(&json)).context(name)?);
    }
    let nth = (smears.iter().flat_map(|smear| &smear.objects).filter(|cell| cell.category == HEALTHY).count()
        / MOST_HEALTHY)
        .max(1);
    let mut collector = Collector::new(side, 3, Depth::U8);
    progress.begin("reading smears", smears.len());
    each_in_order(
        &Vec::from_iter(&smears),
        |&smear| smear.patches(root, nth),
        |index, patches| {
            patches?
                .into_iter()
                .try_for_each(|(category, patch)| collector.add(category, Part::Any, Some(index), patch))?;
            progress.advance(index + 1)
        },
    )?;
    let problems = vec![collector.take_problem(HEALTHY, HEALTHY, |_| KNOWN_TYPES)?];
    Ok(Dataset { store: collector.store, problems })
}
