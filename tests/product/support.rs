//! A folder to run `gvae` in, and images to give it.

use std::{
    fs,
    path::{Path, PathBuf},
    process::Command,
    sync::LazyLock,
};

use gvae::{gpu::Gpu, nn::rng};
use image::{GrayImage, Luma};
use rand::RngExt;

pub static GPU: LazyLock<Gpu> = LazyLock::new(|| Gpu::new().unwrap());

/// Small enough to compile and train in a moment. The tests share these shapes, and so the driver's cache.
pub const TINY: &str = "--width 4 --latent 4 --batch 16";

pub struct Workspace(tempfile::TempDir);

pub struct Run {
    pub code: i32,
    pub out: String,
    pub err: String,
}

impl Run {
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_str(&self.out).unwrap()
    }

    /// The rows of its CSV, without the header.
    pub fn rows(&self) -> Vec<Vec<String>> {
        csv::Reader::from_reader(self.out.as_bytes())
            .records()
            .map(|row| row.unwrap().iter().map(String::from).collect())
            .collect()
    }

    pub fn column(&self, index: usize) -> Vec<f64> {
        self.rows().iter().map(|row| row[index].parse().unwrap()).collect()
    }
}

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

    /// The file in gvae's cache whose name starts so.
    pub fn cached(&self, start: &str) -> Option<PathBuf> {
        let mut files = fs::read_dir(self.path("cache")).into_iter().flatten().map(Result::unwrap);
        files.find(|file| file.file_name().to_string_lossy().starts_with(start)).map(|file| file.path())
    }

    pub fn prepare(&self, mut command: Command, line: &str) -> Command {
        command.args(line.split_whitespace()).current_dir(&self.0).env("GVAE_CACHE", self.path("cache"));
        command
    }

    pub fn command(&self, line: &str) -> Command {
        self.prepare(Command::new(env!("CARGO_BIN_EXE_gvae")), line)
    }

    pub fn run(&self, line: &str) -> Run {
        finish(self.command(line))
    }

    #[track_caller]
    pub fn ok(&self, line: &str) -> Run {
        let run = self.run(line);
        assert!(run.code == 0, "`{line}` exited with {}:\n{}", run.code, run.err);
        run
    }

    #[track_caller]
    pub fn fails(&self, line: &str, code: i32, message: &str) -> Run {
        let run = self.run(line);
        assert!(
            run.code == code && run.err.contains(message),
            "`{line}` exited with {}, and should say {message:?}:\n{}",
            run.code,
            run.err
        );
        run
    }
}

pub fn finish(mut command: Command) -> Run {
    let output = command.output().unwrap();
    let [out, err] = [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    assert!(!err.contains("panicked"), "{err}");
    Run { code: output.status.code().unwrap_or(-1), out, err }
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
