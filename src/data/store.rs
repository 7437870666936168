//! A collection of images that may be larger than memory.

use std::{
    io::{Read, Seek, SeekFrom, Write},
    sync::Mutex,
};

use anyhow::{Context, Result};
use tempfile::SpooledTempFile;

use super::Image;
use crate::nn::{Array, Depth};

/// A collection larger than this moves to a temporary file.
const IN_MEMORY: usize = 64 << 20;

/// Images of one depth and number of channels, end to end.
pub struct ImageStore {
    /// Of every image.
    pub channels: usize,
    /// Of every image.
    pub depth: Depth,
    file: Mutex<SpooledTempFile>,
    /// Each image's first byte, and its size.
    entries: Vec<(u64, [usize; 2])>,
    hasher: blake3::Hasher,
}

impl ImageStore {
    /// An empty store.
    pub fn new(channels: usize, depth: Depth) -> Self {
        Self {
            channels,
            depth,
            file: Mutex::new(SpooledTempFile::new(IN_MEMORY)),
            entries: Vec::new(),
            hasher: blake3::Hasher::new(),
        }
    }

    /// The rows of a matrix, as images of one pixel.
    pub fn of_vectors(vectors: &Array) -> Result<Self> {
        let mut store = Self::new(vectors.width(), Depth::F32);
        vectors.rows().try_for_each(|row| store.push(&Image::new([1, 1, row.len()], Depth::F32, row)).map(drop))?;
        Ok(store)
    }

    /// Adds an image and returns its index.
    pub fn push(&mut self, image: &Image) -> Result<usize> {
        assert!((image.channels, image.depth) == (self.channels, self.depth), "the image is not of the store's kind");
        let file = self.file.get_mut().expect("no reader panics");
        let start = file.seek(SeekFrom::End(0))?;
        file.write_all(&image.bytes)
            .with_context(|| format!("cannot keep the images in {}", std::env::temp_dir().display()))?;
        self.hasher.update(&image.bytes);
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
    pub fn size(&self, index: usize) -> [usize; 2] {
        self.entries[index].1
    }

    /// The bytes of an image.
    pub fn bytes(&self, index: usize) -> usize {
        self.size(index).iter().product::<usize>() * self.channels * self.depth.bytes()
    }

    /// A hash of all its pixels, in order.
    pub fn fingerprint(&self) -> String {
        self.hasher.finalize().to_string()
    }

    /// An image.
    pub fn get(&self, index: usize) -> Result<Image> {
        let ((start, [height, width]), mut bytes) = (self.entries[index], vec![0; self.bytes(index)]);
        let mut file = self.file.lock().expect("no reader panics");
        file.seek(SeekFrom::Start(start))
            .and_then(|_| file.read_exact(&mut bytes))
            .context("cannot read back a temporary file")?;
        Ok(Image { height, width, channels: self.channels, depth: self.depth, bytes })
    }
}
