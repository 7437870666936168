//! The page for an experiment's results.

use std::collections::{BTreeMap, BTreeSet};

use minijinja::{context, value::Serde};
use serde::Serialize;

use super::plot::{Frame, Mark, Series};
use crate::{
    data::benchmarks::{Manifest, Name},
    error::Result,
    experiment::{Outcome, Results},
    methods::Method,
    stats::mean_and_deviation,
};

const CHANCE: f64 = 0.5;

/// AUC, from 0 to 100, over some runs.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Cell {
    /// Their mean.
    pub mean: f64,
    /// Their standard deviation.
    pub deviation: f64,
    /// Their number.
    pub runs: usize,
    /// The published figure.
    pub published: Option<f64>,
}

/// Methods by γ.
#[derive(Clone, Debug, Serialize)]
pub struct Table {
    /// The normal class, unless all are pooled.
    pub class: Option<String>,
    /// The columns.
    pub gammas: Vec<f64>,
    /// The rows.
    pub rows: Vec<(Method, Vec<Option<Cell>>)>,
}

impl Table {
    /// For one normal class, or all of them pooled.
    pub fn new(results: &Results, class: Option<&str>) -> Self {
        let (settings, mut groups) = (results.settings(), BTreeMap::<Method, Vec<&Outcome>>::new());
        let outcomes =
            results.outcomes().into_iter().filter(|outcome| class.is_none_or(|class| outcome.class == class));
        outcomes.for_each(|outcome| groups.entry(outcome.method).or_default().push(outcome));
        let gammas: Vec<f64> = groups
            .values()
            .flatten()
            .map(|outcome| outcome.gamma.to_bits())
            .collect::<BTreeSet<_>>()
            .into_iter()
            .map(f64::from_bits)
            .collect();
        let published = Manifest::of(settings.dataset)
            .filter(|_| !settings.pretrained)
            .map(|manifest| manifest.published)
            .unwrap_or_default();
        let cell = |method: Method, outcomes: &[&Outcome], gamma: f64| {
            let runs = || outcomes.iter().filter(|outcome| outcome.gamma == gamma);
            // Leaving out the runs that diverged would flatter a method for failing.
            let aucs = Vec::from_iter(runs().map(|outcome| 100.0 * outcome.auc.unwrap_or(CHANCE)));
            let classes = runs().map(|outcome| &outcome.class).collect::<BTreeSet<_>>();
            let comparable = class.is_some() || classes.len() == settings.dataset.classes();
            let curves = published.iter().filter(|curve| {
                comparable
                    && curve.method == method.to_string()
                    && curve.pollution == settings.pollution
                    && curve.class.as_deref() == class
            });
            let published = curves
                .flat_map(|curve| &curve.auc)
                .find(|point| point.0 == gamma || !method.uses_labels())
                .map(|point| point.1);
            let (runs, (mean, deviation)) = (aucs.len(), mean_and_deviation(aucs));
            (runs > 0).then_some(Cell { mean, deviation, runs, published })
        };
        let rows = groups
            .iter()
            .map(|(&method, outcomes)| (method, gammas.iter().map(|&gamma| cell(method, outcomes, gamma)).collect()))
            .collect();
        Self { class: class.map(String::from), gammas, rows }
    }

    fn plot(&self, title: &str, wanted: impl Fn(Method) -> bool) -> Result<Option<String>> {
        let series = |(method, cells): &(Method, Vec<Option<Cell>>)| {
            let points = self.gammas.iter().zip(cells).filter_map(|(&gamma, cell)| Some((gamma, cell.as_ref()?.mean)));
            Series::new(
                method.to_string(),
                Mark::ErrorBars(cells.iter().flatten().map(|cell| cell.deviation).collect()),
                points,
            )
        };
        let series: Vec<_> = self.rows.iter().filter(|row| wanted(row.0)).map(series).collect();
        (!series.is_empty()).then(|| Frame::new(title, "γ", "AUC").draw(&series)).transpose()
    }
}

impl std::fmt::Display for Table {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:14}", "AUC (paper)")?;
        self.gammas.iter().try_for_each(|gamma| write!(f, "{:20}", format!("γ = {gamma}")))?;
        for (method, cells) in &self.rows {
            write!(f, "\n{:14}", method.to_string())?;
            for cell in cells {
                let text = |cell: Cell| {
                    format!(
                        "{:.1} ± {:.1}{}",
                        cell.mean,
                        cell.deviation,
                        cell.published.map(|auc| format!(" ({auc:.1})")).unwrap_or_default()
                    )
                };
                write!(f, "{:20}", cell.map(text).unwrap_or_default())?;
            }
        }
        Ok(())
    }
}

/// Tables beside the published values, AUC against γ, and t-SNE plots.
pub fn page(results: &Results) -> Result<String> {
    let (outcomes, pooled, dataset) = (results.outcomes(), Table::new(results, None), results.settings().dataset);
    let classes: BTreeSet<&str> = outcomes.iter().map(|outcome| outcome.class.as_str()).collect();
    let is_ablation = |method| matches!(method, Method::A1 | Method::A2 | Method::A3 | Method::A4);
    let ablated = pooled.rows.iter().any(|row| is_ablation(row.0));
    let plots = [
        pooled.plot("Baselines", |method| !is_ablation(method))?,
        pooled.plot("Ablations", |method| ablated && (is_ablation(method) || method == Method::SsGvae))?,
    ];
    let scatter = |outcome: &&Outcome| {
        let series = ["normal", "abnormal"].into_iter().zip(outcome.tsne.as_ref()?);
        let series = series
            .map(|(name, points)| Series::new(name, Mark::Dots, points.iter().map(|&[x, y]| (x.into(), y.into()))));
        Some(
            Frame::new(&format!("{}, γ = {}, class {}", outcome.method, outcome.gamma, outcome.class), "", "")
                .draw(&Vec::from_iter(series)),
        )
    };
    let by_class = classes
        .iter()
        .filter(|_| classes.len() > 1 || dataset == Name::Mvtec)
        .map(|class| Table::new(results, Some(class)));
    super::render(
        "experiment.html",
        context! {
            settings => Serde(results.settings()), pooled => Serde(&pooled), by_class => Serde(Vec::from_iter(by_class)),
            classes => Serde(&classes), plots => Vec::from_iter(plots.into_iter().flatten()),
            scatters => outcomes.iter().filter_map(scatter).collect::<Result<Vec<_>>>()?,
            adapters => Serde(outcomes.iter().map(|outcome| &outcome.adapter).collect::<BTreeSet<_>>()),
            runs => outcomes.len(), diverged => outcomes.iter().filter(|outcome| outcome.auc.is_none()).count(),
            credit => Manifest::of(dataset).map(|manifest| format!("{}: {}. Licence: {}.", manifest.title, manifest.credit, manifest.licence)),
        },
    )
}
