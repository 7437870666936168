//! The data sets of the ss-gVAE paper, as one-class problems.

pub(crate) mod cifar;
mod classes;
pub(crate) mod idx;
pub(crate) mod malaria;
mod manifest;
mod mvtec;
pub mod sample;
mod synthetic;

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

#[cfg(test)]
pub(crate) use manifest::Archive;
pub(crate) use manifest::Manifest;
use serde::{Deserialize, Serialize};

use super::{Image, ImageStore};
use crate::{
    error::{Context, Result, bail, ensure, error},
    nn::Depth,
    progress::Progress,
};

/// The side that the paper brings every image to.
pub(crate) const SIDE: usize = 32;

/// A data set.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "kebab-case")]
pub enum Name {
    /// Handwritten digits, as IDX files.
    Mnist,
    /// Clothes, as IDX files.
    FashionMnist,
    /// Small photographs, in the official binary format or as class folders.
    Cifar10,
    /// Industrial parts and textures, in MVTec AD's layout.
    Mvtec,
    /// Blood cells, from BBBC041's boxes.
    Malaria,
    /// The paper's Gaussian noise, which needs no files.
    Synthetic,
    /// Any folder of class folders, or of train and test folders that hold them.
    Folder,
}

impl std::fmt::Display for Name {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.serialize(f)
    }
}

/// The side of its publisher's split that an image is on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// For training and validation.
    Train,
    /// For testing.
    Test,
    /// There is no split.
    Any,
}

/// An image of a data set.
#[derive(Clone, Copy, Debug)]
pub struct Item {
    /// Its index in the store.
    pub image: usize,
    /// Patches of one photograph have one source, and stay on one side of every split.
    pub(crate) source: usize,
    /// Its publisher's split.
    pub part: Part,
}

/// A normal class, and the types of anomaly that go with it.
#[derive(Clone, Debug)]
pub struct Problem {
    /// The normal class.
    pub name: String,
    /// Its images.
    pub normal: Vec<Item>,
    /// The images of each type of anomaly.
    pub anomalies: Vec<Vec<Item>>,
    /// How many of the types are labelled for training.
    pub(crate) known: usize,
}

/// Images, and the problems that they make up.
pub struct Dataset {
    /// Square images of one size.
    pub store: ImageStore,
    /// One for each normal class.
    pub problems: Vec<Problem>,
}

/// Collects images by class, at one size.
struct Collector {
    store: ImageStore,
    side: usize,
    classes: BTreeMap<String, Vec<Item>>,
}

impl Collector {
    fn new(side: usize, channels: usize, depth: Depth) -> Self {
        Self { store: ImageStore::new(channels, depth), side, classes: BTreeMap::new() }
    }

    fn add(&mut self, class: &str, part: Part, source: Option<usize>, mut image: Image) -> Result<()> {
        if (image.size(), image.channels, image.depth) != ([self.side; 2], self.store.channels, self.store.depth) {
            image = image.converted([self.side; 2], self.store.channels, u16::MAX).rounded();
        }
        let image = self.store.push(&image)?;
        self.classes.entry(class.to_owned()).or_default().push(Item {
            image,
            source: source.unwrap_or(usize::MAX - image),
            part,
        });
        Ok(())
    }

    /// The classes so far as one problem, with `known` of the types labelled.
    fn take_problem(&mut self, name: &str, normal: &str, known: impl FnOnce(usize) -> usize) -> Result<Problem> {
        let normal = self.classes.remove(normal).ok_or_else(|| error!(Data, "{name} has no normal images"))?;
        let anomalies: Vec<_> = std::mem::take(&mut self.classes).into_values().collect();
        Ok(Problem { name: name.to_owned(), normal, known: known(anomalies.len()), anomalies })
    }

    /// Each class against all the others, one of which is labelled.
    fn one_against_rest(self) -> Dataset {
        let problem = |(name, normal): (&String, &Vec<Item>)| {
            let anomalies =
                self.classes.iter().filter(|(other, _)| *other != name).map(|(_, items)| items.clone()).collect();
            Problem { name: name.clone(), normal: normal.clone(), anomalies, known: 1 }
        };
        Dataset { problems: self.classes.iter().map(problem).collect(), store: self.store }
    }
}

/// The first file under `folder`, at most three levels down, that has one of these names.
fn locate(folder: &Path, names: &[&str]) -> Option<PathBuf> {
    let entries =
        walkdir::WalkDir::new(folder).max_depth(3).follow_links(true).sort_by_file_name().into_iter().flatten();
    entries
        .filter(|entry| entry.file_type().is_file())
        .find(|entry| names.iter().any(|name| entry.file_name() == *name))
        .map(|entry| entry.into_path())
}

/// The folders directly in `folder`, by name, without hidden ones.
fn subfolders(folder: &Path) -> Result<BTreeMap<String, PathBuf>> {
    let entries = std::fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let named = entries.flatten().map(|entry| (entry.file_name().to_string_lossy().into_owned(), entry.path()));
    Ok(named.filter(|(name, path)| path.is_dir() && !name.starts_with('.') && name != "__MACOSX").collect())
}

impl Dataset {
    /// Reads a data set from `folder`, or from the cache. Large images are shrunk to `side`.
    pub fn load(name: Name, folder: Option<&Path>, side: usize, progress: &dyn Progress) -> Result<Self> {
        ensure!((1..=1024).contains(&side), Usage, "the side must be from 1 to 1024");
        let cached = Manifest::of(name).filter(|_| folder.is_none()).map(|_| Manifest::folder(name)).transpose()?;
        let folder = match (name, folder.or(cached.as_deref().filter(|cached| cached.exists()))) {
            (Name::Synthetic, _) => return synthetic::load(),
            (_, Some(folder)) => folder,
            (Name::Folder, None) => bail!(Data, "name the folder of class folders with --data"),
            (_, None) => {
                bail!(Data, "{name} is not in the cache; run `gvae data fetch {name}`, or name its folder with --data")
            }
        };
        let loaded = match name {
            Name::Mnist | Name::FashionMnist => idx::load(folder),
            Name::Cifar10 if locate(folder, &["data_batch_1.bin"]).is_some() => cifar::load(folder),
            Name::Mvtec => mvtec::load(folder, side, progress),
            Name::Malaria => malaria::load(folder, side, progress),
            _ => classes::load(folder, side, progress),
        };
        loaded.with_context(|| format!("cannot read {name} from {}", folder.display()))
    }

    /// Keeps at most `most` images of each class for training, and a quarter as many for testing, spread evenly over it.
    pub(crate) fn limited(self, most: usize) -> Result<Self> {
        let (mut store, mut kept) = (ImageStore::new(self.store.channels, self.store.depth), BTreeMap::new());
        let mut problems = self.problems;
        for class in problems.iter_mut().flat_map(|problem| problem.anomalies.iter_mut().chain([&mut problem.normal])) {
            let thinned =
                [(Part::Train, most), (Part::Any, most), (Part::Test, most.div_ceil(4))].map(|(part, most)| {
                    let items: Vec<Item> = class.iter().copied().filter(|item| item.part == part).collect();
                    let count = most.min(items.len());
                    (0..count).map(|nth| items[nth * items.len() / count]).collect::<Vec<_>>()
                });
            *class = thinned.concat();
            for item in class {
                item.image = match kept.entry(item.image) {
                    std::collections::btree_map::Entry::Occupied(entry) => *entry.get(),
                    std::collections::btree_map::Entry::Vacant(entry) => {
                        *entry.insert(store.push(&self.store.get(item.image)?)?)
                    }
                };
            }
        }
        Ok(Self { store, problems })
    }
}
