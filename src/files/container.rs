//! A safetensors file of f32 arrays, with a JSON description in its metadata. `docs/model-format.md` specifies it.

use std::{
    collections::HashMap,
    fs,
    io::{Read, Seek},
    path::Path,
};

use anyhow::{Context, Result, anyhow, ensure};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::nn::{Array, Weights};

/// The format that this version writes.
pub const FORMAT_VERSION: u64 = 2;
/// All metadata is under one key: safetensors orders several at random, and equal models must be equal files.
const KEY: &str = "gvae";
/// safetensors' own limit.
const LONGEST_HEADER: u64 = 100_000_000;

/// What a file holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    /// From `gvae train`.
    Detector,
    /// From `gvae concepts fit`.
    Concepts,
    /// An unfinished training.
    Checkpoint,
}

impl std::fmt::Display for Kind {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Detector => "a detector",
            Self::Concepts => "a concepts model",
            Self::Checkpoint => "the checkpoint of an unfinished training",
        })
    }
}

#[derive(Deserialize)]
struct Header {
    #[serde(default, rename = "__metadata__")]
    metadata: HashMap<String, String>,
}

#[derive(Serialize, Deserialize)]
struct Envelope<T> {
    format_version: u64,
    kind: Kind,
    checksum: String,
    description: T,
}

fn checksum(arrays: &Weights) -> String {
    let mut hasher = blake3::Hasher::new();
    arrays.values().for_each(|array| _ = hasher.update(bytemuck::cast_slice(&array.values)));
    hasher.finalize().to_string()
}

/// Writes a file atomically.
pub fn save(path: &Path, kind: Kind, description: &impl Serialize, arrays: &Weights) -> Result<()> {
    let envelope = Envelope { format_version: FORMAT_VERSION, kind, checksum: checksum(arrays), description };
    let metadata = HashMap::from([(KEY.to_owned(), serde_json::to_string(&envelope)?)]);
    let views = arrays.iter().map(|(name, array)| {
        Ok((name, TensorView::new(Dtype::F32, array.shape.clone(), bytemuck::cast_slice(&array.values))?))
    });
    super::replace(path, safetensors::serialize(views.collect::<Result<Vec<_>>>()?, Some(metadata))?)
}

/// The file's envelope as text, read without its arrays.
fn envelope_text(file: &mut fs::File) -> Result<String> {
    // The first bytes refuse a foreign file, however large, without reading the rest.
    let mut bytes = Vec::new();
    file.take(9).read_to_end(&mut bytes)?;
    ensure!(bytes.get(4..) == Some(b"\0\0\0\0{"), "it is not a safetensors file");
    let len = u32::from_le_bytes(bytes[..4].try_into()?);
    file.take(u64::from(len).saturating_sub(1).min(LONGEST_HEADER)).read_to_end(&mut bytes)?;
    let mut header: Header = serde_json::from_slice(&bytes[8..]).map_err(damaged)?;
    header.metadata.remove(KEY).context("it is a safetensors file, but gvae did not write it")
}

fn damaged(error: impl std::fmt::Display) -> anyhow::Error {
    anyhow!("it is truncated or damaged ({error})")
}

fn envelope(file: &mut fs::File) -> Result<Envelope<serde_json::Value>> {
    let text = &envelope_text(file)?;
    let json: serde_json::Value = serde_json::from_str(text).context("its description is damaged")?;
    let version = json["format_version"].as_u64().context("it has no format version")?;
    ensure!(
        version <= FORMAT_VERSION,
        "it is in format {version}, and this gvae reads up to {FORMAT_VERSION}; upgrade gvae"
    );
    serde_json::from_value(json).context("its description is damaged")
}

fn read(path: &Path) -> Result<(Envelope<serde_json::Value>, Weights)> {
    // One handle for both, since another run may replace the file between them.
    let (mut file, mut bytes) = (fs::File::open(path)?, Vec::new());
    let envelope = envelope(&mut file)?;
    file.rewind()?;
    file.read_to_end(&mut bytes)?;
    let array = |(name, view): (String, TensorView<'_>)| {
        ensure!(view.dtype() == Dtype::F32 && !view.shape().is_empty(), "its `{name}` is not an array of f32");
        Ok((name, Array { shape: view.shape().to_vec(), values: bytemuck::pod_collect_to_vec(view.data()) }))
    };
    let arrays =
        SafeTensors::deserialize(&bytes).map_err(damaged)?.tensors().into_iter().map(array).collect::<Result<_>>()?;
    ensure!(checksum(&arrays) == envelope.checksum, "it is damaged: its arrays do not match their checksum");
    Ok((envelope, arrays))
}

fn named<T>(path: &Path, result: Result<T>) -> Result<T> {
    result.with_context(|| format!("cannot load {}", path.display()))
}

/// What a file holds.
pub fn kind_of(path: &Path) -> Result<Kind> {
    named(path, fs::File::open(path).map_err(Into::into).and_then(|mut file| Ok(envelope(&mut file)?.kind)))
}

/// Whether any version of gvae wrote a file, even one that this version cannot load.
pub(super) fn is_ours(path: &Path) -> bool {
    fs::File::open(path).is_ok_and(|mut file| envelope_text(&mut file).is_ok())
}

/// Reads a file of this kind, and lets `validate` refuse what it holds.
pub fn load<T: DeserializeOwned>(
    path: &Path,
    kind: Kind,
    validate: impl FnOnce(&T, &Weights) -> Result<()>,
) -> Result<(T, Weights)> {
    let loaded = read(path).and_then(|(envelope, arrays)| {
        ensure!(envelope.kind == kind, "it is {}, not {kind}", envelope.kind);
        let description = serde_json::from_value(envelope.description).context("its description is damaged")?;
        validate(&description, &arrays).context("its description is damaged")?;
        Ok((description, arrays))
    });
    named(path, loaded)
}
