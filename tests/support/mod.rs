//! A folder to work in, and images to put there.

pub mod datasets;

use std::{
    fs,
    path::{Path, PathBuf},
};

use gvae::nn::rng;
use image::{GrayImage, Luma};
use rand::RngExt;

pub struct Workspace(tempfile::TempDir);

impl Workspace {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// With 40 good and 6 bad images of this side, and fresh ones of each to test on.
    pub fn with_parts(side: u32) -> Self {
        let workspace = Self::new();
        for (folder, seeds, bad) in [
            ("good", 0..40, false),
            ("bad", 100..106, true),
            ("new/good", 200..220, false),
            ("new/bad", 300..310, true),
        ] {
            seeds.for_each(|seed| {
                part(side, side, seed, bad).save(workspace.file(format!("{folder}/{seed}.png"))).unwrap()
            });
        }
        workspace
    }

    pub fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.0.path().join(name)
    }

    /// The path of a file whose folder exists.
    pub fn file(&self, name: impl AsRef<Path>) -> PathBuf {
        fs::create_dir_all(self.path(&name).parent().unwrap()).unwrap();
        self.path(name)
    }

    pub fn write(&self, name: impl AsRef<Path>, contents: impl AsRef<[u8]>) {
        fs::write(self.file(name), contents).unwrap();
    }

    pub fn read(&self, name: impl AsRef<Path>) -> Vec<u8> {
        fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.read(name)).unwrap()
    }
}

/// The side of the square that a bad part has in its bottom right corner.
pub const DEFECT: u32 = 8;

/// Noisy stripes that are brighter towards the top, at a random phase.
pub fn part(width: u32, height: u32, seed: u64, bad: bool) -> GrayImage {
    let mut rng = rng(seed, "part");
    let phase = rng.random_range(0.0..6.3_f32);
    GrayImage::from_fn(width, height, |x, y| {
        let level = 140.0 - 60.0 * y as f32 / height as f32
            + 30.0 * (0.5 * x as f32 + phase).sin()
            + rng.random_range(-6.0..6.0);
        Luma([if bad && x >= width - DEFECT && y >= height - DEFECT { 250 } else { level as u8 }])
    })
}
