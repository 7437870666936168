//! Files that earlier versions saved. Every later version must open them and give their results.
//!
//! A new format version adds a folder to `tests/fixtures`; the files in the others never change.

use crate::support::Workspace;

pub fn fixture(name: &str) -> String {
    format!("{}/tests/fixtures/format-1/{name}.safetensors", env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn saved_models_give_the_results_that_they_gave() {
    let (here, folder) = (Workspace::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-1"));
    for (name, command) in [("whole", "score"), ("ss-gvae", "score"), ("patches", "score"), ("concepts", "embed")] {
        let found = here.ok(&format!("{command} {} {folder}/images", fixture(name))).column(1);
        let expected = std::fs::read_to_string(format!("{folder}/{name}.txt")).unwrap();
        let expected: Vec<f64> = expected.lines().map(|line| line.parse().unwrap()).collect();
        gvae::check::compare(&[found], &[expected], 1e-3).unwrap_or_else(|error| panic!("{name}: {error}"));
    }
}
