//! What a detector computes, but for its signals.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Framing, extractors::Extractor};
use crate::{
    data::{Edges, Preprocessing, Resize, Tiling},
    error::{Context, Result, ensure},
    methods::{Method, Model},
};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Design {
    /// How it was trained.
    pub method: Method,
    #[serde(rename = "layout")]
    pub framing: Framing,
    /// From a file to a working image.
    pub preprocessing: Preprocessing,
    pub extractor: Extractor,
    /// How the detector's own networks cover a working image, or a backbone's features of one.
    pub tiling: Tiling,
    /// The ss-gVAE.
    pub model: Model,
    /// The principal axes that cells' features are projected onto.
    pub dimensions: usize,
    /// The entries that each bank has room for.
    pub banks: BTreeMap<String, usize>,
}

impl Design {
    /// Whether its own networks take working images, and not a backbone's features.
    pub fn sees_pixels(&self) -> bool {
        self.extractor.backbone().is_none()
    }

    /// Whether each cell's features know of all of its window.
    pub fn attends(&self) -> bool {
        self.extractor.backbone().is_some_and(|backbone| backbone.cover().edges == Edges::Inside)
    }

    /// Fails unless its parts fit each other. Today's defaults have no say.
    pub fn check(&self) -> Result<()> {
        self.preprocessing.validate()?;
        self.tiling.check()?;
        self.model.check()?;
        self.extractor.check(self).with_context(|| format!("its extractor, {}", self.extractor.name()))?;
        let first = self.extractor.backbone().map_or(self.tiling.cover(), |backbone| backbone.cover());
        let fits = match (self.framing, self.preprocessing.resize) {
            (Framing::Whole, Resize::Square(side)) => first.middle == [side; 2] && first.margin == 0,
            (Framing::Patches, Resize::Scaled { grain, .. }) => grain.is_multiple_of(first.cell),
            _ => false,
        };
        ensure!(fits, Model, "its networks do not fit its preprocessing");
        Ok(())
    }
}
