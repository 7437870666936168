//! From several maps of an image to one map and one score.

use serde::{Deserialize, Serialize};

use super::{
    Design,
    graph::Output,
    signals::{Brief, Scale, Signal},
};
use crate::{
    data::Resize,
    error::{Result, ensure},
    nn::Array,
    stats::{mean_and_deviation, ordinary, quantile, roc::auc},
};

/// For a new detector: a speck counts, and a stain counts more. In patches, larger cells than these count as several.
const PEAKS: [usize; 3] = [4, 16, 64];
const PIXELS_IN_CELL: usize = 64;
/// A one-sided signal is silent on this share of normal images.
const QUIET_SHARE: f64 = 0.75;
/// A weight changes only if that gains this much validation AUC.
const WORTHWHILE_GAIN: f64 = 0.01;

/// A signal's part in the combined map: gain · (signal − centre).
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Term {
    #[serde(flatten)]
    pub signal: Signal,
    /// Its weight over its deviation on normal images.
    pub gain: f32,
    /// Its mean on normal images; or, if it is one-sided, the level that their cells seldom pass.
    pub centre: f32,
    /// Whether cells under the centre count as zero.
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
    /// A map's score is the mean, over these counts, of the mean of that many of its highest cells.
    pub peaks: Vec<usize>,
}

/// What the networks make of an image, before any calibration.
pub struct Reading {
    pub score: f32,
    pub map: Array,
    pub signals: Vec<f32>,
    pub embedding: Vec<f32>,
}

impl Combination {
    pub fn check(&self) -> Result<()> {
        ensure!(!self.terms.is_empty(), Model, "its score has no terms");
        ensure!(
            self.terms.iter().all(|term| term.gain.is_finite() && term.centre.is_finite()),
            Model,
            "its weights are not finite"
        );
        let counted = self.peaks.first().is_some_and(|&fewest| fewest > 0) && self.peaks.is_sorted();
        ensure!(counted, Model, "its score cannot come from the highest {:?} cells", self.peaks);
        Ok(())
    }

    /// The most cells that a score depends on.
    pub fn most_cells(&self) -> usize {
        self.peaks.last().copied().unwrap_or(1)
    }

    /// The score of a map.
    fn peak(&self, map: &[f32]) -> f32 {
        let most = map.len().min(self.most_cells());
        let descending = |a: &f32, b: &f32| b.total_cmp(a);
        let mut cells = map.to_vec();
        cells.select_nth_unstable_by(most - 1, descending);
        cells[..most].sort_by(descending);
        let mean_of = |&count: &usize| cells[..count.min(most)].iter().sum::<f32>() / count.min(most) as f32;
        self.peaks.iter().map(mean_of).sum::<f32>() / self.peaks.len() as f32
    }

    /// The combined map, from one map for each term.
    fn map(&self, signals: &[Array]) -> Array {
        let cell = |cell: usize| self.terms.iter().zip(signals).map(|(term, map)| term.of(map.values[cell])).sum();
        Array::matrix((0..signals[0].values.len()).map(cell).collect(), signals[0].shape[1])
    }

    /// An image's score, from one map for each term.
    pub fn score(&self, signals: &[Array]) -> f32 {
        self.peak(&self.map(signals).values)
    }

    pub fn scores(&self, images: &[Vec<Array>]) -> Vec<f32> {
        images.iter().map(|signals| self.score(signals)).collect()
    }

    /// What [`Self::read`] needs.
    pub fn outputs(&self) -> Vec<Output<'_>> {
        self.terms.iter().map(|term| Output::Signal(&term.signal)).chain([Output::Mean]).collect()
    }

    pub fn read(&self, design: &Design, mut outputs: Vec<Array>) -> Result<Reading> {
        let means = outputs.pop().expect("μ is the last output");
        let map = self.map(&outputs);
        let score = self.peak(&map.values);
        ensure!(
            score.is_finite() && map.values.iter().all(|cell| cell.is_finite()),
            Model,
            "the model gives a score that is not finite"
        );
        let highest = (0..map.values.len()).max_by(|&a, &b| map.values[a].total_cmp(&map.values[b])).unwrap_or(0);
        let [row, column] = [highest / map.shape[1], highest % map.shape[1]].map(|at| at / design.tiling.cells());
        let latent = means.shape[2];
        Ok(Reading {
            score,
            signals: outputs.iter().map(|signal| self.peak(&signal.values)).collect(),
            embedding: means.row(row)[column * latent..][..latent].to_vec(),
            map,
        })
    }

    /// Standardises each signal on normal validation images. Abnormal ones may then halve or double
    /// a weight, and no more: they show only the kinds of anomaly that were labelled.
    pub fn fit(brief: &Brief<'_>, signals: &[Signal], normal: &[Vec<Array>], abnormal: &[Vec<Array>]) -> Self {
        let several = match brief.design.preprocessing.resize {
            Resize::Scaled { grain, .. } => (grain * grain / PIXELS_IN_CELL).max(1),
            Resize::Square(_) => 1,
        };
        let mut best = Self { terms: Vec::new(), peaks: PEAKS.map(|cells| cells.div_ceil(several)).into() };
        if let [signal] = signals {
            return Self {
                terms: vec![Term { signal: signal.clone(), gain: 1.0, centre: 0.0, one_sided: false }],
                ..best
            };
        }
        for (index, signal) in signals.iter().enumerate() {
            let peaks = Vec::from_iter(normal.iter().map(|maps| best.peak(&maps[index].values)));
            let (mean, deviation) = mean_and_deviation(ordinary(&peaks, 0.0).into_iter().map(f64::from));
            // The floor is for nearly identical images, whose spread says nothing.
            let deviation = deviation.max(0.01 * mean.abs()).max(1e-6) as f32;
            let highest = Vec::from_iter(normal.iter().map(|maps| quantile(&maps[index].values, 1.0)));
            let (gain, centre, one_sided) = match signal.scale(brief) {
                Scale::Standardised(weight) => (weight / deviation, mean as f32, false),
                Scale::OneSided(weight) => (weight / deviation, quantile(&highest, QUIET_SHARE), true),
                Scale::Fixed(gain) => (gain, 0.0, false),
            };
            best.terms.push(Term { signal: signal.clone(), gain, centre, one_sided });
        }
        if abnormal.is_empty() {
            return best;
        }
        let merit = |candidate: &Self| auc(&candidate.scores(normal), &candidate.scores(abnormal));
        for index in 0..best.terms.len() {
            let start = best.clone();
            let bar = merit(&start) + WORTHWHILE_GAIN;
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
