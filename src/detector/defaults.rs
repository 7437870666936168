//! The design and the training that follow from a user's options and from the data. No saved model depends on them.

use super::{
    Design, Framing, Options, Parts,
    extractors::{Encoder, Outline, Resnet18},
    setting::SAME_SHAPE,
};
use crate::{
    data::{Preprocessing, Resize, Survey},
    methods::{Budget, Method, Model},
};

/// Images up to this side are looked at whole.
const LARGEST_WHOLE: usize = 96;
/// In patches, an image is shrunk to about this side, but by no more than [`MOST_SHRINKING`], or small defects would vanish.
const WORKING_SIDE: usize = 320;
const MOST_SHRINKING: f64 = 4.0;
/// From scratch, working sides are multiples of this, which is the side of a cell.
const GRAIN: usize = 8;
/// A step's batch shrinks to about this many pixels, so that a large `--size` does not fill the memory.
const PIXELS_IN_STEP: usize = 1 << 20;
/// A grey model takes a tint or a codec's noise of up to this share of white.
const MOST_COLOUR: f32 = 0.04;

impl Options {
    /// The pretrained network that suits a collection best, if any does. Small grey images, such as digits or cells, are little like photographs.
    pub(super) fn best_network(&self, survey: &Survey) -> Option<&'static str> {
        let is_small = survey.typical_size().iter().all(|&side| side <= LARGEST_WHOLE);
        (self.method == Method::Default && !(is_small && survey.channels() == 1)).then_some(Resnet18::SOURCE.name)
    }

    /// The preprocessing for a collection. Its size and levels are those of the `normal` images alone, which anomalies need not share.
    pub(super) fn preprocessing(&self, all: &Survey, normal: &[usize]) -> Preprocessing {
        let normal = all.select(normal);
        let of_normal = Preprocessing::new(&normal, self.resize(normal.typical_size()));
        Preprocessing { channels: all.channels(), most_colour: Some(MOST_COLOUR), ..of_normal }
    }

    /// The working size for images of this typical size.
    pub(crate) fn resize(&self, [height, width]: [usize; 2]) -> Resize {
        let (short, long) = (height.min(width), height.max(width));
        let source = self.pretrained.as_ref().map(|pretrained| pretrained.source);
        let small = long <= LARGEST_WHOLE || self.method == Method::SsGvae;
        if self.framing.map_or(small, |framing| framing == Framing::Whole) {
            return Resize::Square(match source {
                Some(source) => self.size.unwrap_or(source.whole_side).next_multiple_of(source.multiple),
                None if self.method == Method::SsGvae => self.size.unwrap_or(32).next_multiple_of(16),
                None => self.size.unwrap_or(long.saturating_sub(8).clamp(32, 64)).next_multiple_of(16),
            });
        }
        let side = ((short * long) as f64).sqrt();
        let (wanted, grain, most_enlarging) = source
            .map_or((WORKING_SIDE, GRAIN, 1.0), |source| (source.patch_side, source.grain, source.most_enlarging));
        let usual = (wanted as f64 / side).clamp(1.0 / MOST_SHRINKING, most_enlarging);
        let stretches = source.is_some_and(|source| source.stretches);
        let scale = self.size.map_or(usual, |size| size as f64 / side);
        Resize::Scaled { typical: [short, long], scale, grain, same_shape: SAME_SHAPE, stretches }
    }

    /// The design for images of this typical size, with no banks yet.
    pub(crate) fn design(&self, preprocessing: Preprocessing, typical: [usize; 2]) -> Design {
        let framing = if matches!(preprocessing.resize, Resize::Square(_)) { Framing::Whole } else { Framing::Patches };
        let size = preprocessing.resize.working_size(typical);
        let extractor = match &self.pretrained {
            Some(pretrained) => (pretrained.source.extractor)(framing, size),
            None => Encoder::new(framing).into(),
        };
        let Outline { tiling, model, dimensions } =
            extractor.outline(self, framing, size[0].max(size[1]), preprocessing.channels);
        let model = Model { draws: self.draws, ..model };
        Design {
            method: self.method,
            framing,
            preprocessing,
            extractor,
            tiling,
            model,
            dimensions,
            banks: Default::default(),
        }
    }

    /// The training for this many windows.
    pub(super) fn budget(&self, design: &Design, windows: usize) -> Budget {
        let synthetic = design.framing == Framing::Patches && design.sees_pixels() && self.method == Method::Default;
        let steps = if synthetic { (windows / 20).clamp(800, 2800) } else { (windows / 12).clamp(400, 2000) };
        let mut budget = Budget::new(self.steps.unwrap_or(steps));
        let fitting = (PIXELS_IN_STEP / design.model.architecture.side.pow(2)).max(8);
        budget.batch = self.batch.unwrap_or(if synthetic { 64 } else { budget.batch.min(fitting) });
        budget.rate = self.rate.unwrap_or(budget.rate);
        budget.etas = match self.eta {
            Some(eta) => vec![eta],
            None if synthetic => vec![0.5],
            None if self.method == Method::Default => vec![0.9],
            None => budget.etas,
        };
        budget.jitter = match design.framing {
            _ if !design.sees_pixels() => 0,
            Framing::Patches => 4,
            Framing::Whole if self.has(Parts::Augmentation) => 2,
            Framing::Whole => 0,
        };
        budget
    }
}
