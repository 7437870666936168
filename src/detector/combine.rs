//! From several maps of an image to one map and one score.

use serde::{Deserialize, Serialize};

use super::{Design, Layout};
use crate::{
    nn::Array,
    stats::{mean_and_deviation, quantile, roc::auc},
};

/// A map's score is the mean of the means of its highest 4, 16 and 64 cells: a speck counts, and a stain counts more.
pub(super) const PEAKS: [usize; 3] = [4, 16, 64];
/// A one-sided signal is silent on this share of normal images.
const QUIET_SHARE: f64 = 0.75;
/// A weight changes only if that gains this much validation AUC.
const WORTHWHILE_GAIN: f64 = 0.01;

/// One way to measure how unusual each cell of an image is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Signal {
    /// ‖μ‖ of its window.
    Latent,
    /// The negative generalized-Gaussian log-likelihood of its pixels.
    Likelihood,
    /// The distance from its features to the nearest normal cell's.
    Features,
    /// The distance from the whole image's features to the nearest normal image's.
    Layout,
    /// The logit of a head that was taught synthetic and labelled defects.
    Defect,
    /// How badly a second encoder tells which way the image was turned.
    Rotation,
    /// How far its colour is from what aligned parts usually have in that place.
    Position,
    /// How far the whole image's features lie towards those of labelled and suspected anomalies.
    Contrast,
}

impl std::fmt::Display for Signal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

impl Signal {
    /// Its weight once it is standardised, before validation has a say. These come from development data.
    fn weight(self, design: &Design, labelled: bool) -> f32 {
        match (self, design.layout, design.backbone.is_some()) {
            (Self::Latent, _, true) => {
                if labelled {
                    0.5
                } else {
                    0.1
                }
            }
            (Self::Features, Layout::Whole, true) => 0.1,
            (Self::Likelihood, Layout::Whole, _) => 0.1,
            // A small defect moves only a cell or two of this signal, and those have to outweigh those of the whole image.
            (Self::Defect, Layout::Whole, _) => 6.0,
            (Self::Latent | Self::Features, Layout::Whole, _) => 0.25,
            (Self::Latent | Self::Likelihood | Self::Defect | Self::Position, ..) => 0.5,
            (Self::Features | Self::Layout | Self::Rotation | Self::Contrast, ..) => 1.0,
        }
    }
}

/// A signal's part in the combined map: gain · (signal − centre).
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Term {
    /// Which.
    pub signal: Signal,
    /// Its weight over its deviation on normal images.
    pub gain: f32,
    /// Its mean on normal images; or, if it is one-sided, the level that their cells seldom pass.
    pub centre: f32,
    /// Whether cells under the centre count as zero.
    #[serde(default)]
    pub one_sided: bool,
}

impl Term {
    fn of(&self, value: f32) -> f32 {
        self.gain * if self.one_sided { (value - self.centre).max(0.0) } else { value - self.centre }
    }
}

/// A weighted sum of standardised signals.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Combination {
    /// In the order of the maps.
    pub terms: Vec<Term>,
}

/// The score of a map.
pub(super) fn peak(map: &[f32]) -> f32 {
    let (mut cells, most) = (map.to_vec(), map.len().min(PEAKS[2]));
    let descending = |a: &f32, b: &f32| b.total_cmp(a);
    cells.select_nth_unstable_by(most - 1, descending);
    cells[..most].sort_by(descending);
    PEAKS.map(|count| cells[..count.min(most)].iter().sum::<f32>() / count.min(most) as f32).iter().sum::<f32>()
        / PEAKS.len() as f32
}

impl Combination {
    /// The combined map, from one map for each term.
    pub(super) fn map(&self, signals: &[Array]) -> Array {
        let cell = |cell: usize| self.terms.iter().zip(signals).map(|(term, map)| term.of(map.values[cell])).sum();
        Array { shape: signals[0].shape[..2].to_vec(), values: (0..signals[0].values.len()).map(cell).collect() }
    }

    pub(super) fn scores(&self, images: &[Vec<Array>]) -> Vec<f32> {
        images.iter().map(|signals| peak(&self.map(signals).values)).collect()
    }

    /// Standardises each signal on normal validation images. Abnormal ones may then halve or double
    /// a weight, and no more: they show only the kinds of anomaly that were labelled.
    pub(super) fn fit(design: &Design, labelled: bool, normal: &[Vec<Array>], abnormal: &[Vec<Array>]) -> Self {
        if let &[signal] = &design.signals[..] {
            return Self { terms: vec![Term { signal, gain: 1.0, centre: 0.0, one_sided: false }] };
        }
        let term = |(index, &signal): (usize, &Signal)| {
            let (mean, deviation) = mean_and_deviation(normal.iter().map(|maps| f64::from(peak(&maps[index].values))));
            // The floor is for nearly identical images, whose spread says nothing.
            let deviation = deviation.max(0.01 * mean.abs()).max(1e-6);
            // Short of a defect, this signal is noise that would drown the others.
            let one_sided = (signal, design.layout) == (Signal::Defect, Layout::Whole);
            let highest: Vec<f32> = normal.iter().map(|maps| quantile(&maps[index].values, 1.0)).collect();
            let centre = if one_sided { quantile(&highest, QUIET_SHARE) } else { mean as f32 };
            Term { signal, gain: signal.weight(design, labelled) / deviation as f32, centre, one_sided }
        };
        let mut best = Self { terms: design.signals.iter().enumerate().map(term).collect() };
        let merit = |candidate: &Self| auc(&candidate.scores(normal), &candidate.scores(abnormal));
        for index in (0..best.terms.len()).filter(|_| !abnormal.is_empty()) {
            let (start, bar) = (best.clone(), merit(&best) + WORTHWHILE_GAIN);
            for factor in [0.5, 2.0] {
                let mut candidate = start.clone();
                candidate.terms[index].gain *= factor;
                if merit(&candidate) > bar.max(merit(&best)) {
                    best = candidate;
                }
            }
        }
        best
    }
}
