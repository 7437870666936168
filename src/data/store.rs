//! A collection of images that may be larger than memory.

use std::{
    io::{Read, Seek, SeekFrom, Write},
    sync::{Arc, Mutex, OnceLock},
};

use tempfile::SpooledTempFile;

use super::Image;
use crate::{
    error::{Context, Result, ensure},
    nn::{Array, Depth},
};

/// A collection larger than this moves to a temporary file.
const IN_MEMORY: usize = 64 << 20;

/// Images of one depth and number of channels, end to end.
#[derive(Clone)]
pub struct ImageStore {
    /// Of every image.
    pub(crate) channels: usize,
    /// Of every image.
    pub(crate) depth: Depth,
    /// Selections from it have the same.
    file: Arc<Mutex<SpooledTempFile>>,
    /// Each image's first byte, and its size.
    entries: Vec<(u64, [usize; 2])>,
    fingerprint: OnceLock<String>,
}

impl ImageStore {
    /// An empty store.
    pub(crate) fn new(channels: usize, depth: Depth) -> Self {
        Self {
            channels,
            depth,
            file: Arc::new(Mutex::new(SpooledTempFile::new(IN_MEMORY))),
            entries: Vec::new(),
            fingerprint: OnceLock::new(),
        }
    }

    /// The rows of a matrix, as images of one pixel.
    pub(crate) fn of_vectors(vectors: &Array) -> Result<Self> {
        let mut store = Self::new(vectors.width(), Depth::F32);
        vectors.rows().try_for_each(|row| store.push(&Image::new([1, 1, row.len()], Depth::F32, row)).map(drop))?;
        Ok(store)
    }

    /// Adds an image and returns its index.
    pub(crate) fn push(&mut self, image: &Image) -> Result<usize> {
        assert!((image.channels, image.depth) == (self.channels, self.depth), "the image is not of the store's kind");
        let mut file = self.file.lock().expect("no reader panics");
        let start = file.seek(SeekFrom::End(0))?;
        file.write_all(&image.bytes)
            .with_context(|| format!("cannot keep the images in {}", std::env::temp_dir().display()))?;
        self.fingerprint.take();
        self.entries.push((start, image.size()));
        Ok(self.entries.len() - 1)
    }

    /// The number of images.
    pub fn len(&self) -> usize {
        self.entries.len()
    }

    /// Whether it has none.
    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// An image's height and width.
    pub(crate) fn size(&self, index: usize) -> [usize; 2] {
        self.entries[index].1
    }

    /// The bytes of an image.
    pub(crate) fn bytes(&self, index: usize) -> usize {
        self.size(index).iter().product::<usize>() * self.channels * self.depth.bytes()
    }

    /// A hash of all its pixels, in order.
    pub(crate) fn fingerprint(&self) -> Result<&str> {
        if let Some(fingerprint) = self.fingerprint.get() {
            return Ok(fingerprint);
        }
        let mut hasher = blake3::Hasher::new();
        for index in 0..self.len() {
            hasher.update(&self.get(index)?.bytes);
        }
        Ok(self.fingerprint.get_or_init(|| hasher.finalize().to_string()))
    }

    /// A store of only these images, in this order. Nothing is copied.
    pub(crate) fn select(&self, images: &[usize]) -> Self {
        let entries = images.iter().map(|&image| self.entries[image]).collect();
        Self { file: self.file.clone(), entries, fingerprint: OnceLock::new(), ..*self }
    }

    /// An image.
    pub fn get(&self, index: usize) -> Result<Image> {
        ensure!(index < self.len(), Usage, "there is no image {index} among {}", self.len());
        let ((start, [height, width]), mut bytes) = (self.entries[index], vec![0; self.bytes(index)]);
        let mut file = self.file.lock().expect("no reader panics");
        file.seek(SeekFrom::Start(start))
            .and_then(|_| file.read_exact(&mut bytes))
            .context("cannot read back a temporary file")?;
        Ok(Image { height, width, channels: self.channels, depth: self.depth, bytes })
    }
}
