//! Getting a backbone's weights.

use std::{
    env,
    path::{Path, PathBuf},
    sync::Arc,
};

use safetensors::{Dtype, SafeTensors};

use super::{Backbone, Extractor, sources};
use crate::{
    detector::Framing,
    error::{Context, ErrorKind, Result, WithKind, ensure, error},
    files::{self, Download},
    nn::Weights,
    progress::Progress,
};

/// ImageNet's red, green and blue.
pub const MEAN: [f32; 3] = [0.485, 0.456, 0.406];
pub const DEVIATION: [f32; 3] = [0.229, 0.224, 0.225];

/// A network's `model.safetensors` on the Hugging Face hub.
pub struct Release {
    pub repository: &'static str,
    pub revision: &'static str,
    pub sha256: &'static str,
    pub megabytes: usize,
    /// From the arrays of such a file to our variables.
    pub convert: fn(&Published<'_>) -> Result<Weights>,
}

/// What is known of a backbone before any detector has it.
pub struct Source {
    /// What `--features` calls it.
    pub name: &'static str,
    pub releases: &'static [Release],
    /// The side that a whole image is brought to.
    pub whole_side: usize,
    /// A whole image's side is a multiple of this.
    pub multiple: usize,
    /// The side that an image in patches is brought to.
    pub patch_side: usize,
    /// The side of its cells there.
    pub grain: usize,
    /// The most that a small image is enlarged for that.
    pub most_enlarging: f64,
    /// Whether images of nearly the typical shape are stretched to it, which spares them a second window.
    pub stretches: bool,
    /// With today's settings, for working images of this typical height and width.
    pub extractor: fn(Framing, [usize; 2]) -> Extractor,
}

/// A file of weights as its makers published it.
pub struct Published<'a>(SafeTensors<'a>);

impl Published<'_> {
    /// An array that must have this shape.
    pub fn values(&self, name: &str, shape: &[usize]) -> Result<Vec<f32>> {
        let view = self.0.tensor(name).with_kind(ErrorKind::Model)?;
        ensure!(view.dtype() == Dtype::F32 && view.shape() == shape, Model, "`{name}` is not f32 {shape:?}");
        Ok(bytemuck::pod_collect_to_vec(view.data()))
    }
}

/// The weights of a pretrained network.
#[derive(Clone)]
pub struct Pretrained {
    pub(crate) source: &'static Source,
    weights: Arc<Weights>,
}

impl std::fmt::Debug for Pretrained {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.source.name)
    }
}

/// One of the Hugging Face hub's settings. Its own crate needs an async runtime and a second HTTP client, for this one file.
fn setting(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.trim().is_empty())
}

fn hub_cache() -> Result<PathBuf> {
    let folder = |name: &str| {
        let path = PathBuf::from(env::var_os(name).filter(|value| !value.is_empty())?);
        path.strip_prefix("~").map_or(Some(path.clone()), |rest| Some(dirs::home_dir()?.join(rest)))
    };
    let user_cache = || folder("XDG_CACHE_HOME").or_else(|| Some(dirs::home_dir()?.join(".cache")));
    let home = || folder("HF_HOME").or_else(|| Some(user_cache()?.join("huggingface")));
    let cache = folder("HF_HUB_CACHE").or_else(|| Some(home()?.join("hub")));
    cache.ok_or_else(|| error!(Download, "there is no cache folder; set HF_HOME to one"))
}

impl Release {
    fn download(&self, progress: &dyn Progress) -> Result<PathBuf> {
        let Self { repository, revision, sha256, megabytes, .. } = self;
        let folder = hub_cache()?.join(format!("models--{}", repository.replace('/', "--")));
        let path = folder.join("snapshots").join(revision).join("model.safetensors");
        let hub = setting("HF_ENDPOINT").unwrap_or_else(|| String::from("https://huggingface.co"));
        let url = format!("{}/{repository}/resolve/{revision}/model.safetensors", hub.trim_end_matches('/'));
        let download = Download {
            url,
            sha256: (*sha256).to_owned(),
            token: setting("HF_TOKEN").map(|token| token.trim().to_owned()),
        };
        let get = || {
            if !path.exists() {
                let offline = setting("HF_HUB_OFFLINE")
                    .is_some_and(|value| ["1", "on", "yes", "true"].contains(&value.to_lowercase().as_str()));
                ensure!(!offline, Download, "it is not in {}, and HF_HUB_OFFLINE is set", folder.display());
                progress.note(&format!(
                    "downloading {repository} ({megabytes} MB) to {}, which is done once",
                    folder.display()
                ));
            }
            download.to(&path, progress)
        };
        get().with_context(|| format!("cannot get {repository}. Give its model.safetensors as `--features FILE`, or train from scratch with `--features none`"))?;
        Ok(path)
    }
}

impl Pretrained {
    /// The names that [`Self::from_hub`] knows.
    pub fn names() -> impl Iterator<Item = &'static str> {
        sources().map(|source| source.name)
    }

    /// Stands for a network where only its shape counts.
    pub(crate) fn without_weights(name: &str) -> Result<Self> {
        let source = sources().find(|source| source.name == name);
        let unknown =
            || error!(Usage, "there is no network `{name}`, only {}", Vec::from_iter(Self::names()).join(", "));
        Ok(Self { source: source.ok_or_else(unknown)?, weights: Arc::default() })
    }

    /// The network of this name, such as `resnet18`, from [`Self::download`].
    pub fn from_hub(name: &str, progress: &dyn Progress) -> Result<Self> {
        let mut weights = Weights::new();
        for path in Self::download(name, progress)? {
            weights.extend(Arc::unwrap_or_clone(Self::from_file(&path)?.weights));
        }
        Ok(Self { weights: Arc::new(weights), ..Self::without_weights(name)? })
    }

    /// A network's files in the Hugging Face hub's cache, which they are downloaded to if they are not there.
    pub fn download(name: &str, progress: &dyn Progress) -> Result<Vec<PathBuf>> {
        Self::without_weights(name)?.source.releases.iter().map(|release| release.download(progress)).collect()
    }

    /// From a safetensors file of any of those networks, with timm's or torchvision's names.
    pub fn from_file(path: &Path) -> Result<Self> {
        let read = || {
            let bytes = std::fs::read(path)?;
            let file = Published(SafeTensors::deserialize(&bytes).with_kind(ErrorKind::Model)?);
            let mut objections = Vec::new();
            for source in sources() {
                let [release] = source.releases else { continue };
                match (release.convert)(&file) {
                    Ok(weights) => return Ok(Self { source, weights: Arc::new(weights) }),
                    Err(error) => objections.push(format!("it is not {}: {error}", source.name)),
                }
            }
            Err(error!(Model, "{}", objections.join("; ")))
        };
        read().with_context(|| format!("cannot load a pretrained network from {}", path.display()))
    }

    /// A hash of its weights.
    pub(crate) fn fingerprint(&self) -> String {
        files::checksum(&self.weights)
    }

    /// The weights that a backbone needs, which may stop short of the last layers.
    pub(crate) fn weights_of(&self, backbone: &dyn Backbone) -> Weights {
        let recording = backbone.recording(3, true);
        let variables = recording.network.variables_of(&recording.outputs);
        let mut weights = variables
            .into_iter()
            .filter_map(|variable| self.weights.get(&variable.name).cloned().map(|array| (variable.name, array)))
            .collect();
        backbone.adapt(&mut weights);
        weights
    }
}
