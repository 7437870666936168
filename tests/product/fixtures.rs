//! Files that earlier versions saved. Every later version must open them and give their results.
//!
//! A new format version adds a folder to `tests/fixtures`; the files in the others never change.

use std::{collections::HashMap, fs, path::PathBuf};

use gvae::{
    detector::{Detector, Pretrained},
    progress::Silent,
};
use safetensors::SafeTensors;

use crate::support::{TINY, Workspace, finish};

pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

pub fn fixture(name: &str) -> String {
    format!("{FIXTURES}/format-1/{name}.safetensors")
}

#[track_caller]
fn gives_its_results(here: &Workspace, name: &str, model: PathBuf) {
    let mut run = here.command(if name.contains("concepts") { "embed" } else { "score" });
    run.arg(model).arg(format!("{FIXTURES}/format-1/images"));
    let expected = fs::read_to_string(format!("{FIXTURES}/{name}.txt")).unwrap();
    let expected: Vec<f64> = expected.lines().map(|line| line.parse().unwrap()).collect();
    let run = finish(run);
    let found = run.column(1);
    let largest = expected.iter().fold(0.0, |largest, value| value.abs().max(largest));
    let close = found.iter().zip(&expected).all(|(found, expected)| (found - expected).abs() <= 1e-3 * largest);
    assert!(close && found.len() == expected.len(), "{name}: {found:?}, not {expected:?}\n{}", run.err);
}

#[test]
fn saved_models_give_the_results_that_they_gave() {
    let here = Workspace::new();
    for name in ["1/whole", "1/ss-gvae", "1/patches", "1/concepts", "2/whole", "2/patches", "3/whole", "3/patches"] {
        gives_its_results(&here, &format!("format-{name}"), format!("{FIXTURES}/format-{name}.safetensors").into());
    }
}

/// ResNet-18 as it was published.
pub fn resnet_file() -> PathBuf {
    Pretrained::download("resnet18", &Silent).unwrap().remove(0)
}

fn metadata(bytes: &[u8]) -> Option<HashMap<String, String>> {
    SafeTensors::read_metadata(bytes).unwrap().1.metadata().clone()
}

/// These fixtures are kept without ResNet's arrays. With them put back, their checksums show that they are the files that were saved.
#[test]
#[ignore = "downloads ResNet-18"]
fn oracle_saved_models_with_resnet_give_the_results_that_they_gave() {
    let here = Workspace::new();
    here.ok(&format!("concepts fit {FIXTURES}/format-1 --features resnet18 --steps 10 --out donor"));
    let donor = here.read("donor");
    for name in ["format-2/resnet-whole", "format-2/resnet-patches", "format-2/resnet-concepts"] {
        let stripped = fs::read(format!("{FIXTURES}/{name}.safetensors")).unwrap();
        let [own, donor] = [&stripped, &donor].map(|bytes| SafeTensors::deserialize(bytes).unwrap().tensors());
        let had =
            |array: &str| array.starts_with("resnet.") && !(name.ends_with("patches") && array.contains(".layer4."));
        let arrays = own.into_iter().chain(donor.into_iter().filter(|(array, _)| had(array)));
        here.write("m", safetensors::serialize(arrays, metadata(&stripped)).unwrap());
        gives_its_results(&here, name, here.path("m"));
    }
}

#[test]
fn a_saved_checkpoint_is_continued() {
    let here = Workspace::new();
    let saved = fs::read(format!("{FIXTURES}/format-2/concepts-checkpoint.safetensors")).unwrap();
    here.write("m.checkpoint", saved);
    assert!(
        here.ok(&format!("concepts fit {FIXTURES}/format-1 --steps 400 --resume --out m"))
            .err
            .contains("continuing from")
    );
}

#[test]
fn a_saved_checkpoint_of_another_recipe_opens_and_is_trained_again() {
    let here = Workspace::new();
    fs::copy(fixture("checkpoint"), here.path("m.checkpoint")).unwrap();
    let train = format!("train --method ss-gvae --normal {FIXTURES}/format-1/training --steps 100 {TINY}");
    assert!(here.ok(&format!("{train} --resume --out m")).err.contains("from another version of gvae"));
    here.ok(&format!("{train} --out fresh"));
    assert!(Detector::load(&here.path("m")).unwrap() == Detector::load(&here.path("fresh")).unwrap());
}

#[test]
fn a_saved_experiment_opens_with_its_results() {
    let here = Workspace::new();
    here.ok(&format!("experiment --merge {FIXTURES}/format-2/experiment --out merged"));
    assert_eq!(
        here.text("merged/results.csv"),
        fs::read_to_string(format!("{FIXTURES}/format-2/experiment/results.csv")).unwrap()
    );
    assert!(here.text("merged/report.html").contains("a4"));
}

#[test]
fn a_table_counts_a_diverged_run_and_sets_the_paper_only_beside_all_its_classes() {
    let here = Workspace::new();
    let settings = fs::read_to_string(format!("{FIXTURES}/format-2/experiment/settings.json")).unwrap();
    here.write("e/settings.json", settings.replace("synthetic", "mnist"));
    let table = |classes: usize| {
        for class in 0..classes {
            let run = serde_json::json!({
                "method": "ss-gvae", "class": class.to_string(), "gamma": 0.05, "repeat": 0,
                "auc": (class > 0).then_some(0.9), "seconds": 1.0, "adapter": "", "tsne": null,
            });
            here.write(format!("e/runs/{class}.json"), run.to_string());
        }
        here.ok("experiment --merge e --out e").out
    };
    let (two, ten) = (table(2), table(10));
    assert!(
        two.contains("70.0 ±") && !two.contains("(86.5)") && ten.contains("86.0 ±") && ten.contains("(86.5)"),
        "{two}\n{ten}"
    );
}
