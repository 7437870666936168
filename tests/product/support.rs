//! Running `gvae` in a workspace.

use std::{fs, path::PathBuf, process::Command, sync::LazyLock};

use gvae::gpu::Gpu;

pub use crate::samples::{DEFECT, Workspace, part};

pub static GPU: LazyLock<Gpu> = LazyLock::new(|| Gpu::new().unwrap());

/// Small enough to compile and train in a moment. The tests share these shapes, and so the driver's cache.
pub const TINY: &str = "--features none --width 4 --latent 4 --batch 16";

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
    /// The file in gvae's cache whose name starts so.
    pub fn cached(&self, start: &str) -> Option<PathBuf> {
        let mut files = fs::read_dir(self.path("cache")).into_iter().flatten().map(Result::unwrap);
        files.find(|file| file.file_name().to_string_lossy().starts_with(start)).map(|file| file.path())
    }

    pub fn prepare(&self, mut command: Command, line: &str) -> Command {
        command.args(line.split_whitespace()).current_dir(self.path("")).env("GVAE_CACHE", self.path("cache"));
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
