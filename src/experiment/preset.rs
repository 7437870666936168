//! The grids of the paper's tables and figures.

use super::Grid;
use crate::{
    data::benchmarks::Name,
    methods::Method::{self, *},
};

const BASELINES: [Method; 7] = [SsGvae, DeepSad, DeepSvdd, SsadHybrid, OcsvmHybrid, SsDcae, Binclass];
const ABLATIONS: [Method; 4] = [A1, A2, A3, A4];
const GAMMAS: [f64; 5] = [0.0, 0.01, 0.05, 0.1, 0.2];
const TABLE_1: [&str; 10] =
    ["carpet", "grid", "leather", "tile", "wood", "bottle", "cable", "hazelnut", "metal_nut", "screw"];

/// A table or figure of the paper.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Preset {
    /// Three methods, two values of γ and one class of the synthetic set or of one that you name: a few minutes.
    Quick,
    /// All methods on MNIST, Fashion-MNIST and CIFAR-10.
    Figure2,
    /// The baselines on ten MVTec categories at γ = 0.2.
    Table1,
    /// All methods on MVTec's carpet.
    Figure3,
    /// All methods on the malaria cells.
    Figure4,
    /// t-SNE plots for the malaria cells.
    Figure5,
    /// The baselines on the synthetic set.
    Figure6,
    /// t-SNE plots for the synthetic set.
    Figure7,
}

impl Preset {
    /// Its steps of training, if they are not the usual ones.
    pub fn steps(self) -> Option<usize> {
        (self == Self::Quick).then_some(150)
    }

    /// Its data sets and its grid.
    pub fn plan(self) -> (Vec<Name>, Grid) {
        let all = [&BASELINES[..], &ABLATIONS].concat();
        let (datasets, methods, gammas, classes, repeats): (&[Name], &[Method], &[f64], &[&str], usize) = match self {
            Self::Quick => (&[Name::Synthetic], &[SsGvae, DeepSad, OcsvmHybrid], &[0.0, 0.05], &["0"], 1),
            Self::Figure2 => (&[Name::Mnist, Name::FashionMnist, Name::Cifar10], &all, &GAMMAS, &[], 20),
            Self::Table1 => (&[Name::Mvtec], &BASELINES, &[0.2], &TABLE_1, 20),
            Self::Figure3 => (&[Name::Mvtec], &all, &GAMMAS, &["carpet"], 20),
            Self::Figure4 => (&[Name::Malaria], &all, &GAMMAS, &[], 20),
            Self::Figure5 => (&[Name::Malaria], &[SsGvae, DeepSad], &GAMMAS, &[], 1),
            Self::Figure6 => (&[Name::Synthetic], &BASELINES, &GAMMAS, &[], 20),
            Self::Figure7 => (&[Name::Synthetic], &[SsGvae, DeepSad], &GAMMAS, &[], 1),
        };
        let classes = classes.iter().map(|&class| class.to_owned()).collect();
        (
            datasets.into(),
            Grid { methods: methods.into(), gammas: gammas.into(), classes, repeats, shard: (0, 1), together: 1 },
        )
    }
}
