//! The design and the training that follow from a user's options and from the data.

use anyhow::{Result, ensure};
use serde::{Deserialize, Serialize};

use super::{Layout, Options, Parts, Signal};
use crate::{
    data::{Preprocessing, Resize, Tiling},
    methods::{Architecture, Budget, Method, Model, Pretrained},
};

/// Images up to this side are looked at whole.
const LARGEST_WHOLE: usize = 96;
/// In patches, an image is shrunk to about this side, but by no more than [`MOST_SHRINKING`], or small defects would vanish.
const WORKING_SIDE: usize = 320;
const MOST_SHRINKING: f64 = 4.0;
const PATCHES: Tiling = Tiling { window: 32, stride: 16, cell: 8 };

/// What a detector computes.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Design {
    /// How it was trained.
    pub method: Method,
    /// Whole images or patches.
    pub layout: Layout,
    /// From a file to a working image.
    pub preprocessing: Preprocessing,
    /// How the pretrained network covers a working image, if there is one. Its features are then the image.
    pub backbone: Option<Tiling>,
    /// How the detector's own networks cover an image.
    pub tiling: Tiling,
    /// The ss-gVAE.
    pub model: Model,
    /// What it measures.
    pub signals: Vec<Signal>,
    /// The entries in the bank of cells and in that of whole images.
    pub banks: [usize; 2],
}

impl Options {
    /// The working size for images of this typical size.
    pub fn resize(&self, typical: [usize; 2]) -> Resize {
        let (short, long) = (typical[0].min(typical[1]), typical[0].max(typical[1]));
        let small = long <= LARGEST_WHOLE || self.method == Method::SsGvae;
        if self.layout.map_or(small, |layout| layout == Layout::Whole) {
            return Resize::Square(match self.pretrained {
                Some(_) => self.size.unwrap_or(Pretrained::WHOLE_SIDE).next_multiple_of(32),
                None if self.method == Method::SsGvae => self.size.unwrap_or(32).next_multiple_of(16),
                None => self.size.unwrap_or(long.saturating_sub(8).clamp(32, 64)).next_multiple_of(16),
            });
        }
        let (side, wanted) = (
            ((short * long) as f64).sqrt(),
            if self.pretrained.is_some() { Pretrained::PATCH_SIDE } else { WORKING_SIDE },
        );
        let scale =
            self.size.map_or((wanted as f64 / side).clamp(1.0 / MOST_SHRINKING, 1.0), |size| size as f64 / side);
        Resize::Scaled { typical: [short, long], scale }
    }

    /// The design, with its banks still empty.
    pub fn design(&self, preprocessing: Preprocessing) -> Design {
        let (layout, side) = match preprocessing.resize {
            Resize::Square(side) => (Layout::Whole, side),
            Resize::Scaled { typical, .. } => (Layout::Patches, preprocessing.resize.working_size(typical)[1]),
        };
        let whole = layout == Layout::Whole;
        let backbone = self.pretrained.as_ref().map(|_| Pretrained::tiling(side, whole));
        let tiling = match (backbone, whole) {
            (None, true) => Tiling { window: side, stride: side, cell: PATCHES.cell },
            (None, false) => PATCHES,
            (Some(backbone), true) => Tiling { window: backbone.cells(), stride: backbone.cells(), cell: 1 },
            (Some(_), false) => Tiling { window: 1, stride: 1, cell: 1 },
        };
        let tiny = whole && backbone.is_none() && side * side * preprocessing.channels <= 1024;
        let (side, channels, width) = match backbone {
            None => (tiling.window, preprocessing.channels, if tiny { 8 } else { 16 }),
            Some(_) => (1, if whole { Pretrained::channels(true) } else { Design::MOST_DIMENSIONS }, 64),
        };
        let latent = self.latent.unwrap_or(if tiny || !whole { 32 } else { 64 });
        let mut model = Model {
            draws: self.draws,
            ..Model::ss_gvae(Architecture { side, channels, width: self.width.unwrap_or(width), latent })
        };
        let signals = match (self.method, backbone, whole) {
            (Method::SsGvae, ..) => vec![Signal::Latent],
            (_, None, false) => {
                // Outliers are not decoded, so that the decoder's time goes into the normal patches.
                model = Model { decodes_half: self.draws == 1, image_weight: 0.1 / channels as f64, ..model };
                vec![Signal::Latent, Signal::Likelihood, Signal::Features, Signal::Defect]
            }
            (_, None, true) => {
                vec![Signal::Latent, Signal::Likelihood, Signal::Features, Signal::Layout, Signal::Defect]
            }
            (_, Some(_), true) => vec![Signal::Latent, Signal::Features, Signal::Layout],
            (_, Some(_), false) => vec![Signal::Latent, Signal::Features],
        };
        Design { method: self.method, layout, preprocessing, backbone, tiling, model, signals, banks: [1, 1] }
    }

    /// The training for this many windows.
    pub(super) fn budget(&self, design: &Design, windows: usize) -> Budget {
        let patches = design.layout == Layout::Patches && design.backbone.is_none() && self.method == Method::Default;
        let whole = design.layout == Layout::Whole;
        let mut budget = Budget::new(self.steps.unwrap_or(if patches {
            (windows / 20).clamp(800, 2800)
        } else {
            (windows / 12).clamp(400, 2000)
        }));
        budget.batch = self.batch.unwrap_or(if patches { 64 } else { budget.batch });
        budget.rate = self.rate.unwrap_or(budget.rate);
        if let Some(eta) = self.eta.or((self.method == Method::Default).then_some(if patches { 0.5 } else { 0.9 })) {
            budget.etas = vec![eta];
        }
        budget.jitter = if design.backbone.is_some() {
            0
        } else if !whole {
            4
        } else {
            2 * u32::from(self.has(Parts::Augmentation))
        };
        budget
    }
}

impl Design {
    /// Cells' features are projected onto at most this many principal axes.
    pub(super) const MOST_DIMENSIONS: usize = 128;

    /// The channels of the images that [`Self::tiling`] covers.
    pub(super) fn input_channels(&self) -> usize {
        self.backbone.map_or(self.preprocessing.channels, |_| Pretrained::channels(self.layout == Layout::Whole))
    }

    /// Fails if the design, which may come from a damaged file, could not be recorded.
    pub fn validate(&self) -> Result<()> {
        self.preprocessing.validate()?;
        let Architecture { width, latent, .. } = self.model.architecture;
        let options = Options {
            method: self.method,
            width: Some(width),
            latent: Some(latent),
            draws: self.model.draws,
            pretrained: self.backbone.map(|_| Pretrained::default()),
            ..Options::default()
        };
        options.validate()?;
        let grain = if self.backbone.is_some() { 32 } else { 16 };
        ensure!(
            !matches!(self.preprocessing.resize, Resize::Square(side) if side % grain != 0),
            "its side is not a multiple of {grain}"
        );
        let shapes = |design: &Self| {
            (
                design.layout,
                design.backbone,
                design.tiling,
                design.model.architecture,
                design.model.latent_term,
                design.model.image_term,
            )
        };
        let expected = options.design(self.preprocessing);
        let known = |signal: &Signal| match (signal, self.layout, self.backbone) {
            (Signal::Contrast, Layout::Whole, _)
            | (Signal::Rotation, Layout::Whole, None)
            | (Signal::Position, Layout::Patches, None) => true,
            _ => expected.signals.contains(signal),
        };
        ensure!(
            shapes(self) == shapes(&expected) && self.signals.iter().all(known),
            "its networks do not fit its preprocessing"
        );
        ensure!(self.banks.iter().all(|entries| (1..=1 << 20).contains(entries)), "its banks are out of range");
        Ok(())
    }
}
