//! Which runs an experiment makes.

use crate::{
    data::benchmarks::Problem,
    error::{Result, ensure, error},
    methods::Method,
    reference::indices,
};

/// Which runs to make.
#[derive(Clone, Debug)]
pub struct Grid {
    /// The methods.
    pub methods: Vec<Method>,
    /// The shares of labelled outliers among all training images.
    pub gammas: Vec<f64>,
    /// The normal classes, by name or by index. Empty means all.
    pub classes: Vec<String>,
    /// Splits and seeds for each.
    pub repeats: usize,
    /// This part, from 0, of so many.
    pub shard: (usize, usize),
    /// How many runs train in the same dispatches. It changes no result.
    pub together: usize,
}

/// A method's runs on one split, one for each γ. They share the stages that use no labels.
pub(super) struct Family<'a> {
    pub method: Method,
    pub problem: &'a Problem,
    pub repeat: usize,
    pub gammas: Vec<f64>,
    /// Whether its encodings are plotted.
    pub plotted: bool,
}

impl Grid {
    /// This shard's runs.
    pub(super) fn families<'a>(&self, problems: &'a [Problem]) -> Result<Vec<Family<'a>>> {
        let find = |class: &String| {
            let found = problems
                .iter()
                .find(|problem| problem.name == *class)
                .or_else(|| problems.get(class.parse::<usize>().ok()?));
            found.ok_or_else(|| {
                error!(
                    Data,
                    "there is no class {class:?}, only {:?}",
                    problems.iter().map(|problem| &problem.name).collect::<Vec<_>>()
                )
            })
        };
        let chosen = if self.classes.is_empty() {
            problems.iter().collect()
        } else {
            self.classes.iter().map(find).collect::<Result<Vec<_>>>()?
        };
        let family = |[method, repeat, class]: [usize; 3]| {
            let method = self.methods[method];
            let gammas =
                self.gammas.iter().copied().filter(|&gamma| gamma > 0.0 || method != Method::Binclass).collect();
            Family { method, problem: chosen[class], repeat, gammas, plotted: (repeat, class) == (0, 0) }
        };
        let all = indices([self.methods.len(), self.repeats, chosen.len()]).map(family);
        let families: Vec<_> = all.filter(|family| !family.gammas.is_empty()).collect();
        ensure!(!families.is_empty(), Data, "the grid has no runs; binclass needs a γ over 0");
        Ok(families.into_iter().skip(self.shard.0).step_by(self.shard.1).collect())
    }
}
