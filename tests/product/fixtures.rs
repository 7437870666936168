//! Files that earlier versions saved. Every later version must open them and give their results.
//!
//! A new format version adds a folder to `tests/fixtures`; the files in the others never change.

use gvae::{
    detector::Detector,
    files::{self, Kind},
};

use crate::support::{TINY, Workspace};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

pub fn fixture(name: &str) -> String {
    format!("{FIXTURES}/format-1/{name}.safetensors")
}

#[test]
fn saved_models_give_the_results_that_they_gave() {
    let here = Workspace::new();
    for (name, command) in [
        ("format-1/whole", "score"),
        ("format-1/ss-gvae", "score"),
        ("format-1/patches", "score"),
        ("format-1/concepts", "embed"),
        ("format-2/whole", "score"),
    ] {
        let mut run = here.command(command);
        run.args([format!("{FIXTURES}/{name}.safetensors"), format!("{FIXTURES}/format-1/images")]);
        let expected = std::fs::read_to_string(format!("{FIXTURES}/{name}.txt")).unwrap();
        let expected: Vec<f64> = expected.lines().map(|line| line.parse().unwrap()).collect();
        let found = crate::support::finish(run).column(1);
        gvae::check::compare(&[found], &[expected], 1e-3).unwrap_or_else(|error| panic!("{name}: {error}"));
    }
}

#[test]
fn a_saved_checkpoint_is_continued() {
    let here = Workspace::new();
    std::fs::copy(fixture("checkpoint"), here.path("m.checkpoint")).unwrap();
    let ((), arrays) = files::load(&here.path("m.checkpoint"), Kind::Checkpoint, |_, _| Ok(())).unwrap();
    let train =
        format!("train --method ss-gvae --normal {FIXTURES}/format-1/training --steps 100 {TINY} --resume --out m");
    assert!(here.ok(&train).err.contains("continuing from"));
    let detector = Detector::load(&here.path("m")).unwrap();
    let first_losses = detector.losses().next().unwrap().1;
    assert!(arrays.iter().any(|(name, saved)| name.ends_with("/losses") && saved.values == first_losses));
}
