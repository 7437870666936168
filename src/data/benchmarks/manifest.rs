//! Where each data set comes from, and fetching it.

use std::{
    fs::{self, File},
    io::BufReader,
    path::{Path, PathBuf},
};

use serde::Deserialize;

use super::Name;
use crate::{
    error::{Context, Result},
    files::{Download, cache_folder},
    progress::Progress,
};

/// A file of a data set.
#[derive(Clone, Debug, Deserialize)]
pub struct Archive {
    /// Its name in the cache.
    pub file: String,
    /// Its source.
    #[serde(flatten)]
    pub download: Download,
}

/// A published curve.
#[derive(Clone, Debug, Deserialize)]
pub struct Published {
    /// The method's name.
    pub method: String,
    /// Of the training set.
    pub pollution: f64,
    /// The normal class, unless it is a mean over all.
    pub class: Option<String>,
    /// Pairs of γ and AUC, from 0 to 100.
    pub auc: Vec<(f64, f64)>,
}

/// A file of `datasets/`.
#[derive(Clone, Debug, Deserialize)]
pub struct Manifest {
    /// What the data set is.
    pub title: String,
    /// Who made it.
    pub credit: String,
    /// Its terms.
    pub licence: String,
    /// What to download.
    pub files: Vec<Archive>,
    /// The figures to compare with.
    pub published: Vec<Published>,
}

/// Unpacks beside the archive. Each entry appears whole or not at all, and one that is already there is kept.
fn unpack(archive: &Path, folder: &Path) -> Result<()> {
    let (name, file) = (archive.to_string_lossy(), BufReader::new(File::open(archive)?));
    let staging = tempfile::Builder::new().prefix(".unpacking-").tempdir_in(folder)?;
    if name.ends_with(".tar.gz") {
        tar::Archive::new(flate2::read::GzDecoder::new(file)).unpack(&staging)?;
    } else if name.ends_with(".tar.xz") {
        tar::Archive::new(lzma_rust2::XzReader::new(file, true)).unpack(&staging)?;
    } else if name.ends_with(".zip") {
        zip::ZipArchive::new(file).and_then(|mut zip| zip.extract(&staging)).map_err(std::io::Error::from)?;
    }
    for entry in fs::read_dir(&staging)? {
        let entry = entry?;
        let destination = folder.join(entry.file_name());
        if !destination.exists() {
            // A read-only folder cannot be moved.
            if entry.file_type()?.is_dir() {
                fs::set_permissions(entry.path(), folder.metadata()?.permissions())?;
            }
            fs::rename(entry.path(), destination)?;
        }
    }
    Ok(())
}

impl Manifest {
    /// The manifest of a data set that can be downloaded.
    pub fn of(name: Name) -> Option<Self> {
        let json = match name {
            Name::Mnist => include_str!("../../../datasets/mnist.json"),
            Name::FashionMnist => include_str!("../../../datasets/fashion-mnist.json"),
            Name::Cifar10 => include_str!("../../../datasets/cifar10.json"),
            Name::Mvtec => include_str!("../../../datasets/mvtec.json"),
            Name::Malaria => include_str!("../../../datasets/malaria.json"),
            Name::Synthetic | Name::Folder => return None,
        };
        Some(serde_json::from_str(json).expect("the manifests are valid"))
    }

    /// A data set's folder in the cache.
    pub fn folder(name: Name) -> Result<PathBuf> {
        Ok(cache_folder()?.join(name.to_string()))
    }

    /// Downloads into `folder` whatever is not there yet, verifies every file, and unpacks the archives.
    pub fn fetch(&self, folder: &Path, progress: &dyn Progress) -> Result<()> {
        for Archive { file, download } in &self.files {
            let path = folder.join(file);
            download
                .to(&path, progress)
                .with_context(|| format!("cannot get {file}; if you have it, put it at {}", path.display()))?;
            progress.begin(&format!("unpacking {file}"), 1);
            unpack(&path, folder).with_context(|| format!("cannot unpack {}", path.display()))?;
        }
        Ok(())
    }
}
