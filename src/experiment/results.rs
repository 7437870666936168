//! A folder of results: one small file for each run, so that runs can be resumed, sharded and merged.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};

use super::Settings;
use crate::{
    error::{Result, bail, ensure, error},
    files,
    files::Output,
    methods::Method,
};

/// The result of one run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// The method.
    pub method: Method,
    /// The normal class.
    pub class: String,
    /// The share of labelled outliers.
    pub gamma: f64,
    /// From 0.
    pub repeat: usize,
    /// On the test set, from 0 to 1. None if training diverged.
    pub auc: Option<f64>,
    /// Its share of the time of the runs that trained with it.
    pub seconds: f64,
    /// The adapter that it ran on.
    pub adapter: String,
    /// For some runs, the t-SNE of the normal and the abnormal test images' encodings.
    pub tsne: Option<[Vec<[f32; 2]>; 2]>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Header {
    #[serde(flatten)]
    settings: Settings,
    images: String,
    /// A hash of the pretrained network's weights.
    #[serde(default)]
    weights: Option<String>,
    /// Of gvae. Versions differ in their defaults, so their runs must not mix.
    #[serde(default)]
    version: Option<String>,
}

/// The finished runs in a folder.
pub struct Results {
    folder: PathBuf,
    header: Header,
    outcomes: BTreeMap<String, Outcome>,
}

/// A class's name may be anything, so it is hashed.
pub(super) fn key(method: Method, class: &str, gamma: f64, repeat: usize) -> String {
    format!("{method}-{}-{gamma}-{repeat}", &blake3::hash(class.as_bytes()).to_hex()[..12])
}

impl Results {
    /// Opens a folder for runs with these settings on images and weights with these fingerprints. It is an error if it holds others.
    pub fn open(folder: &Path, settings: &Settings, images: String, weights: Option<String>) -> Result<Self> {
        Self::open_for(
            folder,
            Header { settings: settings.clone(), images, weights, version: Some(env!("CARGO_PKG_VERSION").to_owned()) },
        )
    }

    fn open_for(folder: &Path, header: Header) -> Result<Self> {
        let path = folder.join("settings.json");
        Output::Html.check(&folder.join("report.html"))?;
        if !path.exists() {
            let table = folder.join("results.csv");
            ensure!(!table.exists(), Data, "{} is not an experiment's, and this would replace it", table.display());
            files::replace_json(&path, &header)?;
        }
        let results = Self::load(folder)?;
        let [theirs, ours] = [&results.header, &header].map(|header| serde_json::json!(header));
        if let Some((name, value)) =
            ours.as_object().into_iter().flatten().find(|(name, value)| theirs[name] != **value)
        {
            bail!(
                Data,
                "{} holds runs with {name} {}, not {value}; choose another folder",
                folder.display(),
                theirs[name]
            );
        }
        Ok(results)
    }

    /// Reads a folder.
    pub fn load(folder: &Path) -> Result<Self> {
        let (header, mut outcomes) = (files::read_json(&folder.join("settings.json"))?, BTreeMap::new());
        for path in fs::read_dir(folder.join("runs")).into_iter().flatten().flatten().map(|entry| entry.path()) {
            if path.extension().is_some_and(|extension| extension == "json")
                && !path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."))
            {
                let outcome: Outcome = files::read_json(&path)?;
                outcomes.insert(key(outcome.method, &outcome.class, outcome.gamma, outcome.repeat), outcome);
            }
        }
        Ok(Self { folder: folder.to_owned(), header, outcomes })
    }

    /// Joins the runs of several folders in another.
    pub fn merge(parts: &[PathBuf], folder: &Path) -> Result<Self> {
        let parts = parts.iter().map(|part| Self::load(part)).collect::<Result<Vec<_>>>()?;
        let first = parts.first().ok_or_else(|| error!(Data, "there is nothing to merge"))?;
        for part in &parts {
            ensure!(
                part.header == first.header,
                Data,
                "{} and {} have different settings, images, weights or versions",
                first.folder.display(),
                part.folder.display()
            );
        }
        let mut merged = Self::open_for(folder, first.header.clone())?;
        parts.iter().flat_map(|part| part.outcomes.values()).try_for_each(|outcome| merged.add(outcome.clone()))?;
        Ok(merged)
    }

    /// What its runs have in common.
    pub fn settings(&self) -> &Settings {
        &self.header.settings
    }

    /// Its runs, by method, class, γ and repeat.
    pub fn outcomes(&self) -> Vec<&Outcome> {
        let mut outcomes: Vec<_> = self.outcomes.values().collect();
        outcomes.sort_by_key(|outcome| (outcome.method, &outcome.class, outcome.gamma.to_bits(), outcome.repeat));
        outcomes
    }

    pub(super) fn has(&self, key: &str) -> bool {
        self.outcomes.contains_key(key)
    }

    pub(super) fn add(&mut self, outcome: Outcome) -> Result<()> {
        let key = key(outcome.method, &outcome.class, outcome.gamma, outcome.repeat);
        files::replace(
            &self.folder.join("runs").join(format!("{key}.json")),
            serde_json::to_vec(&outcome).map_err(std::io::Error::from)?,
        )?;
        self.outcomes.insert(key, outcome);
        Ok(())
    }

    /// Writes `results.csv`.
    pub fn write_csv(&self) -> Result<()> {
        files::replace_with(&self.folder.join("results.csv"), |file| {
            let Settings { dataset, pollution, .. } = self.settings();
            files::write_row(
                file,
                ["dataset", "method", "normal_class", "gamma", "pollution", "repeat", "auc", "seconds"],
            )?;
            self.outcomes().into_iter().try_for_each(
                |Outcome { method, class, gamma, repeat, auc, seconds, .. }| {
                    let (class, auc) = (
                        if files::starts_formula(class.as_bytes()) { format!("'{class}") } else { class.clone() },
                        auc.map(|auc| auc.to_string()),
                    );
                    let fields = [
                        dataset.to_string(),
                        method.to_string(),
                        class,
                        gamma.to_string(),
                        pollution.to_string(),
                        repeat.to_string(),
                    ];
                    files::write_row(file, fields.into_iter().chain([auc.unwrap_or_default(), format!("{seconds:.3}")]))
                },
            )
        })
    }
}
