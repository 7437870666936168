//! ResNet-18 with ImageNet weights, on the engine's own kernels.

use std::{
    env,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::{Context, Result, ensure};
use safetensors::{Dtype, SafeTensors};

use super::{Session, Spot};
use crate::{
    data::{Image, ImageStore, Tiling},
    files::Download,
    nn::{Array, Depth, Init, Mode, Network, Predictor, Weights},
    progress::Progress,
    reference::{batch_norm::EPSILON, indices, pool::Window},
    tape::Tensor,
};

const REPOSITORY: &str = "timm/resnet18.a1_in1k";
const REVISION: &str = "491b427b45c94c7fb0e78b5474cc919aff584bbf";
const SHA256: &str = "80c49dee3da4822c009c5a7fe591e9223c5a2cfcf95a4067ca4dfb5a7b89c612";
const PREFIX: &str = "resnet";
/// ImageNet's mean and deviation for red, green and blue.
const COLOURS: [[f32; 3]; 2] = [[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]];
/// A window's margin, so that the cells at its edge see real neighbours.
const MARGIN: usize = 32;

/// The weights of ResNet-18.
#[derive(Clone, Default)]
pub struct Pretrained(Arc<Weights>);

impl std::fmt::Debug for Pretrained {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("resnet18")
    }
}

fn conv_and_norm(
    network: &mut Network,
    x: Tensor,
    [conv, norm]: [&str; 2],
    kernel: [usize; 2],
    outputs: usize,
) -> Tensor {
    let y = network.conv_layer(&format!("{PREFIX}.{conv}"), x, kernel, outputs, Init::FanIn);
    network.norm_layer(&format!("{PREFIX}.{norm}"), y, true)
}

fn block(network: &mut Network, name: &str, x: Tensor, stride: usize) -> Tensor {
    let mut layer = |x, names: [&str; 2], kernel| {
        let [conv, norm] = names.map(|part| format!("{name}.{part}"));
        conv_and_norm(network, x, [&conv, &norm], kernel, x.channels() * kernel[1])
    };
    let shortcut = if stride == 1 { x } else { layer(x, ["downsample.0", "downsample.1"], [1, stride]) };
    let y = layer(x, ["conv1", "bn1"], [3, stride]);
    let y = network.leaky_relu(y, 0.0);
    let y = conv_and_norm(network, y, [&format!("{name}.conv2"), &format!("{name}.bn2")], [3, 1], y.channels());
    let sum = network.add(y, shortcut);
    network.leaky_relu(sum, 0.0)
}

impl Pretrained {
    /// The side that a whole image is brought to.
    pub const WHOLE_SIDE: usize = 128;
    /// The side that a large image is brought to.
    pub const PATCH_SIDE: usize = 384;

    /// From the Hugging Face hub's cache, which it is downloaded to if it is not there.
    pub fn from_hub(progress: &dyn Progress) -> Result<Self> {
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

    /// The outputs of the four stages, for grey or colour images from 0 to 1.
    pub fn layers(network: &mut Network, x: Tensor) -> [Tensor; 4] {
        let colour = if x.channels() == 1 { network.spread(x, x.shape.with_channels(3)) } else { x };
        let x = network.norm_layer(&format!("{PREFIX}.input"), colour, true);
        let x = conv_and_norm(network, x, ["conv1", "bn1"], [7, 2], 64);
        let x = network.leaky_relu(x, 0.0);
        let mut x = network.max_pool(x, Window { size: 3, stride: 2, padding: 1 });
        [1, 2, 3, 4].map(|layer| {
            x = block(network, &format!("layer{layer}.0"), x, layer.min(2));
            x = block(network, &format!("layer{layer}.1"), x, 1);
            x
        })
    }

    /// The features of the middle of each window. A whole image gets the last stage, which knows
    /// objects. Patches get the two before it, which still know where things are.
    pub fn features(network: &mut Network, tiling: Tiling, x: Tensor) -> Tensor {
        let [_, second, third, last] = Self::layers(network, x);
        if tiling.margin() == 0 {
            return last;
        }
        let [second, third] = [second, third].map(|layer| network.mean_pool(layer, Window::same(3)));
        let third = network.upsample(third);
        let both = network.concatenate(second, third);
        tiling.middle(network, both)
    }

    /// The channels of [`Self::features`].
    pub fn channels(whole: bool) -> usize {
        if whole { 512 } else { 128 + 256 }
    }

    /// How the network covers working images whose long side is typically `side`.
    pub fn tiling(side: usize, whole: bool) -> Tiling {
        let stride = side.div_ceil(side.div_ceil(512)).next_multiple_of(16);
        if whole {
            Tiling { window: side, stride: side, cell: 32 }
        } else {
            Tiling { window: stride + 2 * MARGIN, stride, cell: 8 }
        }
    }

    /// One vector for each whole image: the direction of its mean features, with components of size about 1.
    pub fn summarise(network: &mut Network, features: Tensor) -> Tensor {
        let [_, side, _, channels] = features.image();
        let mean = network.mean_pool(features, Window { size: side, stride: side, padding: 0 }).flatten();
        let squares = network.squared_norms(mean);
        let mean_squares = network.affine(squares, 1.0 / channels as f64, 0.0);
        let gains = network.power(mean_squares, -0.5);
        let gains = network.spread(gains, mean.shape);
        network.multiply(mean, gains)
    }

    /// [`Self::summarise`] for a store of whole images' features.
    pub fn summaries(session: &Session<'_>, maps: &ImageStore) -> Result<Array> {
        let spots = Spot::everything(maps);
        Ok(session
            .predict(maps, (&spots, maps.size(0)[0]), &Weights::new(), |network, x| vec![Self::summarise(network, x)])?
            .remove(0))
    }
}

/// The pretrained network on a device. It turns images into smaller images of features.
pub struct Backbone {
    predictor: Predictor,
    tiling: Tiling,
}

impl Backbone {
    /// For working images with this many channels.
    pub fn new(session: &Session<'_>, tiling: Tiling, channels: usize, weights: &Weights) -> Result<Self> {
        let mut network = session.inference();
        let x = network.input([(512 / tiling.window).pow(2).max(1), tiling.window, tiling.window, channels]);
        let features = Pretrained::features(&mut network, tiling, x);
        Ok(Self { predictor: Predictor::new(session.gpu, &network, x, &[features], weights)?, tiling })
    }

    /// The features of working images.
    pub fn features(&mut self, images: &[Image]) -> Result<Vec<Image>> {
        let maps = self.tiling.run(&mut self.predictor, &[self.tiling.cell], images)?.into_iter().flatten();
        Ok(maps.map(|map| Image::new([map.shape[0], map.shape[1], map.shape[2]], Depth::F32, &map.values)).collect())
    }

    /// The features of every image of a store, brought to its working size by `prepare`.
    pub fn store(
        &mut self,
        images: &ImageStore,
        prepare: impl Fn(Image) -> Image,
        progress: &dyn Progress,
    ) -> Result<ImageStore> {
        let mut store = ImageStore::new(Pretrained::channels(self.tiling.margin() == 0), Depth::F32);
        progress.begin("pretrained features", images.len());
        for group in Vec::from_iter(0..images.len()).chunks(self.predictor.batch()) {
            for features in
                self.features(&group.iter().map(|&image| images.get(image).map(&prepare)).collect::<Result<Vec<_>>>()?)?
            {
                store.push(&features)?;
            }
            progress.advance(store.len())?;
        }
        Ok(store)
    }
}
