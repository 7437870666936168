//! Running a detector over images.

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};

use super::{
    Design, Detector, Layout, Signal,
    combine::peak,
    graph::{self, Output},
    template::Template,
};
use crate::{
    data::{Image, ImageStore, Tiling, each_in_order},
    methods::{Backbone, Session},
    nn::{Array, Network, Predictor, Weights},
    reference::gg::Gg,
    stats::conformal::Calibration,
    tape::Tensor,
};

/// Images are gathered until they have this many cells, so that small ones fill batches.
const CELLS_AT_ONCE: usize = 8192;

/// Some of a design's outputs, ready to run.
pub(super) struct Mapper {
    pub predictor: Predictor,
    tiling: Tiling,
    cell_sides: Vec<usize>,
    /// With the place of its map among the outputs.
    template: Option<(usize, Template)>,
}

impl Mapper {
    /// An empty network for a design, with its windows.
    pub fn network(session: &Session<'_>, design: &Design) -> (Network, Tensor) {
        let tiling = design.tiling;
        let (windows, parts) = match (design.layout, design.backbone) {
            (Layout::Whole, _) => ((512 / tiling.cells().pow(2)).clamp(1, 32), 2),
            (Layout::Patches, None) => (32, 6),
            (Layout::Patches, Some(_)) => (256, 16),
        };
        let mut network = session.inference_in_parts(parts);
        let x = network.input([windows, tiling.window, tiling.window, design.input_channels()]);
        (network, x)
    }

    pub fn new(session: &Session<'_>, design: &Design, weights: &Weights, outputs: &[Output]) -> Result<Self> {
        let ((mut network, x), tiling) = (Self::network(session, design), design.tiling);
        let position = outputs.iter().position(|&output| output == Output::Signal(Signal::Position));
        let template = position
            .map(|place| Template::from_weights(weights, x.channels()).map(|template| (place, template)))
            .transpose()?;
        let (outputs, cell_sides) = graph::record(&mut network, design, x, outputs);
        Ok(Self {
            predictor: Predictor::new(session.gpu, &network, x, &outputs, weights)?,
            tiling,
            cell_sides,
            template,
        })
    }

    pub fn run(&mut self, images: &[Image]) -> Result<Vec<Vec<Array>>> {
        let mut maps = self.tiling.run(&mut self.predictor, &self.cell_sides, images)?;
        if let Some((place, template)) = &self.template {
            maps.iter_mut()
                .zip(images)
                .for_each(|(maps, image)| maps.insert(*place, template.map(image, self.tiling.cell)));
        }
        Ok(maps)
    }

    /// Gives `take` the outputs of each of these images of a store.
    pub fn each(
        &mut self,
        session: &Session<'_>,
        store: &ImageStore,
        images: &[usize],
        mut take: impl FnMut(usize, Vec<Array>) -> Result<()>,
    ) -> Result<()> {
        let cells = images.first().map_or(1, |&image| self.tiling.cells_in(store.size(image)));
        let mut done = 0;
        for group in images.chunks(CELLS_AT_ONCE.div_ceil(cells.max(1))) {
            let outputs = self.run(&group.iter().map(|&image| store.get(image)).collect::<Result<Vec<_>>>()?)?;
            group.iter().zip(outputs).try_for_each(|(&image, outputs)| take(image, outputs))?;
            done += group.len();
            session.progress.advance(done)?;
        }
        Ok(())
    }
}

/// What a detector makes of an image.
#[derive(Clone, Debug, PartialEq)]
pub struct Assessment {
    /// Higher is more unusual.
    pub score: f32,
    /// The share of normal images that score as high.
    pub p_value: f64,
    /// Whether the score is over the threshold.
    pub abnormal: bool,
    /// The score of each cell, `[rows, columns]`.
    pub map: Array,
    /// The score of each signal alone.
    pub signals: Vec<f32>,
    /// μ of the window where the map is highest.
    pub embedding: Vec<f32>,
}

/// The decoder's distribution for each sample of a working image.
#[derive(Clone, Debug)]
pub struct Reconstruction {
    /// The working image.
    pub input: Image,
    /// In the order of its samples.
    pub samples: Vec<Gg>,
}

/// A detector on a device.
pub struct Scorer<'a> {
    detector: &'a Detector,
    calibration: Calibration,
    backbone: Option<Backbone>,
    mapper: Mapper,
}

impl<'a> Scorer<'a> {
    /// Compiles and uploads.
    pub fn new(session: &Session<'_>, detector: &'a Detector) -> Result<Self> {
        let (design, terms) = (&detector.description.design, &detector.description.combination.terms);
        let outputs: Vec<_> = terms.iter().map(|term| Output::Signal(term.signal)).chain([Output::Mean]).collect();
        let backbone = design
            .backbone
            .map(|tiling| Backbone::new(session, tiling, design.preprocessing.channels, &detector.arrays));
        let (backbone, mapper) = (backbone.transpose()?, Mapper::new(session, design, &detector.arrays, &outputs)?);
        Ok(Self { detector, calibration: detector.calibration(), backbone, mapper })
    }

    fn conclude(&self, mut outputs: Vec<Array>) -> Result<Assessment> {
        let (description, means) = (&self.detector.description, outputs.pop().expect("μ is the last output"));
        let map = description.combination.map(&outputs);
        let (score, cells) = (peak(&map.values), description.design.tiling.cells());
        ensure!(map.values.iter().all(|cell| cell.is_finite()), "its score is not finite");
        let highest = (0..map.values.len()).max_by(|&a, &b| map.values[a].total_cmp(&map.values[b])).unwrap_or(0);
        let window = highest / map.shape[1] / cells * means.shape[1] + highest % map.shape[1] / cells;
        Ok(Assessment {
            score,
            p_value: self.calibration.p_value(score),
            abnormal: score > description.threshold,
            map,
            signals: outputs.iter().map(|signal| peak(&signal.values)).collect(),
            embedding: means.values[window * means.shape[2]..][..means.shape[2]].to_vec(),
        })
    }

    /// Assesses images that are already what the detector's own networks take: features, if it has a backbone.
    pub fn assess_inputs(&mut self, inputs: &[Image]) -> Result<Vec<Assessment>> {
        self.mapper.run(inputs)?.into_iter().map(|outputs| self.conclude(outputs)).collect()
    }

    /// Assesses working images.
    pub fn assess(&mut self, images: &[Image]) -> Result<Vec<Assessment>> {
        let Some(backbone) = &mut self.backbone else { return self.assess_inputs(images) };
        let Mapper { predictor, tiling, cell_sides, .. } = &mut self.mapper;
        let outputs = backbone.run_into((*tiling, predictor), cell_sides, images)?;
        outputs.into_iter().map(|outputs| self.conclude(outputs)).collect()
    }

    /// Gives `take` each file's assessment and working image, or the reason that it cannot
    /// be read, in order. Later files are decoded while the device works.
    pub fn assess_files(
        &mut self,
        paths: &[PathBuf],
        mut take: impl FnMut(&Path, Result<(Assessment, Image)>) -> Result<()>,
    ) -> Result<()> {
        let preprocessing = self.detector.description.design.preprocessing;
        let (mut pending, mut images, mut pixels) = (Vec::new(), Vec::new(), 0);
        each_in_order(
            paths,
            |path| preprocessing.read(path),
            |index, read| {
                pending.push((
                    index,
                    read.map(|image| {
                        pixels += image.height * image.width;
                        images.push(image);
                    }),
                ));
                if pixels < 64 * CELLS_AT_ONCE && index + 1 < paths.len() {
                    return Ok(());
                }
                pixels = 0;
                let mut assessed = self.assess(&images)?.into_iter().zip(images.drain(..));
                pending.drain(..).try_for_each(|(index, read)| {
                    take(&paths[index], read.map(|()| assessed.next().expect("one for each image")))
                })
            },
        )
    }
}

impl Detector {
    /// What the decoder makes of working images. With a backbone it decodes features, so there is nothing to show.
    pub fn reconstruct(&self, session: &Session<'_>, images: Vec<Image>) -> Result<Vec<Reconstruction>> {
        let design = &self.description.design;
        if design.backbone.is_some() {
            return Ok(Vec::new());
        }
        let decoded = Mapper::new(session, design, &self.arrays, &[Output::Decoded])?.run(&images)?;
        let pair = |(input, outputs): (Image, Vec<Array>)| {
            let heads: Vec<f64> = outputs[0].values.iter().copied().map(f64::from).collect();
            Reconstruction { samples: Gg::all(&heads, input.channels), input }
        };
        Ok(images.into_iter().zip(decoded).map(pair).collect())
    }
}
