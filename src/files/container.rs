//! A safetensors file of f32 arrays, with a JSON description in its metadata. `docs/model-format.md` specifies it.

use std::{
    collections::HashMap,
    fs,
    io::{Read, Seek},
    path::Path,
};

use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::value::RawValue;

use crate::{
    error::{Context, Error, ErrorKind, Result, WithKind, ensure, error},
    nn::{Array, Weights},
};

/// The format that this version writes.
pub const FORMAT_VERSION: u64 = 3;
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
struct Envelope {
    format_version: u64,
    kind: Kind,
    checksum: String,
    /// As text, since the checksum is of that.
    description: Box<RawValue>,
}

/// A hash of the arrays' bytes, in the order of their names.
pub fn checksum(arrays: &Weights) -> String {
    let mut hasher = blake3::Hasher::new();
    arrays.values().for_each(|array| _ = hasher.update(bytemuck::cast_slice(&array.values)));
    hasher.finalize().to_string()
}

impl Envelope {
    /// The checksum that it should have. That of formats 1 and 2 left out the description, the names and the shapes.
    fn checksum_with(&self, arrays: &Weights) -> String {
        if self.format_version < 3 {
            return checksum(arrays);
        }
        let mut text = format!("{}\n{}\n", self.description, checksum(arrays));
        text.extend(arrays.iter().map(|(name, array)| format!("{name} {:?}\n", array.shape)));
        blake3::hash(text.as_bytes()).to_string()
    }
}

/// A file's bytes.
fn serialise(kind: Kind, description: &impl Serialize, arrays: &Weights) -> Result<Vec<u8>> {
    let description = serde_json::value::to_raw_value(description).with_kind(ErrorKind::Model)?;
    let mut envelope = Envelope { format_version: FORMAT_VERSION, kind, checksum: String::new(), description };
    envelope.checksum = envelope.checksum_with(arrays);
    let metadata = HashMap::from([(KEY.to_owned(), serde_json::to_string(&envelope).with_kind(ErrorKind::Model)?)]);
    let views = arrays.iter().map(|(name, array)| {
        TensorView::new(Dtype::F32, array.shape.clone(), bytemuck::cast_slice(&array.values)).map(|view| (name, view))
    });
    views
        .collect::<Result<Vec<_>, _>>()
        .and_then(|views| safetensors::serialize(views, Some(metadata)))
        .with_kind(ErrorKind::Model)
}

/// Writes a file atomically.
pub fn save(path: &Path, kind: Kind, description: &impl Serialize, arrays: &Weights) -> Result<()> {
    super::Output::Model(kind).write(path, serialise(kind, description, arrays)?)
}

/// The file's envelope as text, read without its arrays.
fn envelope_text(file: &mut impl Read) -> Result<String> {
    // The first bytes refuse a foreign file, however large, without reading the rest.
    let mut bytes = Vec::new();
    file.take(9).read_to_end(&mut bytes)?;
    ensure!(bytes.get(4..) == Some(b"\0\0\0\0{"), Model, "it is not a safetensors file");
    let len = u32::from_le_bytes([bytes[0], bytes[1], bytes[2], bytes[3]]);
    file.take(u64::from(len).saturating_sub(1).min(LONGEST_HEADER)).read_to_end(&mut bytes)?;
    let mut header: Header = serde_json::from_slice(&bytes[8..]).map_err(damaged)?;
    header.metadata.remove(KEY).ok_or_else(|| error!(Model, "it is a safetensors file, but gvae did not write it"))
}

fn damaged(error: impl std::fmt::Display) -> Error {
    error!(Model, "it is truncated or damaged ({error})")
}

/// The error for a description that cannot be right.
pub fn inconsistent(cause: impl std::fmt::Display) -> Error {
    error!(Model, "its description is damaged: {cause}")
}

fn envelope(file: &mut impl Read) -> Result<Envelope> {
    let text = &envelope_text(file)?;
    let json: serde_json::Value = serde_json::from_str(text).map_err(inconsistent)?;
    let version = json["format_version"].as_u64().ok_or_else(|| error!(Model, "it has no format version"))?;
    ensure!(
        version <= FORMAT_VERSION,
        Model,
        "it is in format {version}, and this gvae reads up to {FORMAT_VERSION}; upgrade gvae"
    );
    serde_json::from_str(text).map_err(inconsistent)
}

/// What a file holds, with its description still as the JSON of its format.
pub struct Contents {
    pub format_version: u64,
    pub description: serde_json::Value,
    pub arrays: Weights,
}

impl Contents {
    pub fn described<T: DeserializeOwned>(self) -> Result<(T, Weights)> {
        Ok((serde_json::from_value(self.description).map_err(inconsistent)?, self.arrays))
    }
}

/// Reads the bytes of a file of this kind.
pub fn parse(bytes: &[u8], kind: Kind) -> Result<Contents> {
    let envelope = envelope(&mut &bytes[..])?;
    let array = |(name, view): (String, TensorView<'_>)| {
        ensure!(view.dtype() == Dtype::F32 && !view.shape().is_empty(), Model, "its `{name}` is not an array of f32");
        Ok((name, Array { shape: view.shape().to_vec(), values: bytemuck::pod_collect_to_vec(view.data()) }))
    };
    let arrays =
        SafeTensors::deserialize(bytes).map_err(damaged)?.tensors().into_iter().map(array).collect::<Result<_>>()?;
    ensure!(
        envelope.checksum_with(&arrays) == envelope.checksum,
        Model,
        "it is damaged: its contents do not match their checksum"
    );
    ensure!(envelope.kind == kind, Model, "it is {}, not {kind}", envelope.kind);
    let description = serde_json::from_str(envelope.description.get()).map_err(inconsistent)?;
    Ok(Contents { format_version: envelope.format_version, description, arrays })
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

/// What `read` makes of a file's bytes. An error names the file.
pub fn load<T>(path: &Path, read: impl FnOnce(&[u8]) -> Result<T>) -> Result<T> {
    let attempt = || {
        // One handle for both, since another run may replace the file between them.
        let mut file = fs::File::open(path)?;
        envelope(&mut file)?;
        file.rewind()?;
        let mut bytes = Vec::new();
        file.read_to_end(&mut bytes)?;
        read(&bytes)
    };
    named(path, attempt())
}
