//! ResNet-18 with ImageNet weights, on the engine's own kernels. This file gets the weights.

mod backbone;
mod resnet;

use std::{
    env,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
pub use backbone::Backbone;
use safetensors::{Dtype, SafeTensors};

use crate::{
    files::Download,
    nn::{Array, Mode, Network, Weights},
    progress::Progress,
    reference::{batch_norm::EPSILON, indices},
};

const REPOSITORY: &str = "timm/resnet18.a1_in1k";
const REVISION: &str = "491b427b45c94c7fb0e78b5474cc919aff584bbf";
const SHA256: &str = "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612";
const PREFIX: &str = "resnet";
/// ImageNet's mean and deviation for red, green and blue.
const COLOURS: [[f32; 3]; 2] = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]];

/// The weights of ResNet-18.
#[derive(Clone, Default)]
pub struct Pretrained(Arc<Weights>);

impl std::fmt::Debug for Pretrained {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("resnet18")
    }
}

impl Pretrained {
    /// From the Hugging Face hub's cache, which it is downloaded to if it is not there.
    pub fn from_hub(progress: &dyn Progress) -> Result<Self> {
        // The hub's own crate needs an async runtime and a second HTTP client, for this one file.
        let variable = |name: &str| env::var_os(name).map(PathBuf::from);
        let user_cache = || variable("XDG_CACHE_HOME").or_else(|| Some(dirs::home_dir()?.join(".cache")));
        let cache = variable("HF_HUB_CACHE")
            .or_else(|| Some(variable("HF_HOME").or_else(|| Some(user_cache()?.join("huggingface")))?.join("hub")));
        let folder = cache
            .context("there is no cache folder; set HF_HOME to one")?
            .join(format!("models--{}", REPOSITORY.replace('/', "--")));
        let path = folder.join("snapshots").join(REVISION).join("model.safetensors");
        let hub = env::var("HF_ENDPOINT").unwrap_or_else(|_| String::from("https://huggingface.co"));
        let download = Download {
            url: format!("{hub}/{REPOSITORY}/resolve/{REVISION}/model.safetensors"),
            sha256: SHA256.to_owned(),
        };
        download
            .to(&path, progress)
            .with_context(|| format!("cannot get {REPOSITORY}; its model.safetensors can also be given as a file"))?;
        Self::from_file(&path)
    }

    /// From a safetensors file with timm's or torchvision's names.
    pub fn from_file(path: &Path) -> Result<Self> {
        let read = || -> Result<Weights> {
            let bytes = std::fs::read(path)?;
            let (file, mut network) =
                (SafeTensors::deserialize(&bytes)?, Network::new(&crate::kernels::Target::webgpu(), Mode::Inference));
            let x = network.input([1, 32, 32, 3]);
            Self::layers(&mut network, x);
            let values = |name: String, shape: &[usize]| {
                let view = file.tensor(&name)?;
                ensure!(view.dtype() == Dtype::F32 && view.shape() == shape, "`{name}` is not f32 {shape:?}");
                Ok(bytemuck::pod_collect_to_vec::<u8, f32>(view.data()))
            };
            let convert = |variable: &crate::nn::Variable| {
                let (layer, kind) =
                    variable.name[PREFIX.len() + 1..].rsplit_once('.').context("a variable's name has a dot")?;
                let pair = |names: [&str; 2]| {
                    anyhow::Ok(
                        names
                            .map(|name| values(format!("{layer}.{name}"), &[variable.tensor.channels()]))
                            .into_iter()
                            .collect::<Result<Vec<_>>>()?
                            .concat(),
                    )
                };
                let values = match (layer, kind) {
                    ("input", "affine") => variable.initial(0).values,
                    ("input", _) => {
                        [COLOURS[0], COLOURS[1].map(|deviation| deviation * deviation - EPSILON as f32)].concat()
                    }
                    (_, "affine") => pair(["weight", "bias"])?,
                    (_, "running") => pair(["running_mean", "running_var"])?,
                    _ => {
                        let filter @ [size, _, inputs, outputs] = variable.tensor.image();
                        let theirs = values(format!("{layer}.weight"), &[outputs, inputs, size, size])?;
                        indices(filter).map(|[y, x, i, o]| theirs[((o * inputs + i) * size + y) * size + x]).collect()
                    }
                };
                Ok((variable.name.clone(), Array { shape: variable.tensor.shape.dims().to_vec(), values }))
            };
            network.variables().iter().map(convert).collect()
        };
        Ok(Self(Arc::new(read().with_context(|| format!("cannot load ResNet-18 from {}", path.display()))?)))
    }

    /// The weights that [`Self::features`] needs.
    pub fn weights(&self, whole: bool) -> Weights {
        self.0
            .iter()
            .filter(|(name, _)| whole || !name.contains(".layer4."))
            .map(|(name, array)| (name.clone(), array.clone()))
            .collect()
    }
}
