//! No output replaces an input, or a file of another kind.

use crate::{
    fixtures::fixture,
    support::{TINY, Workspace, finish},
};

fn with_model() -> Workspace {
    let here = Workspace::with_parts(32);
    here.write("m", std::fs::read(fixture("whole")).unwrap());
    here
}

#[test]
fn each_output_refuses_another_kind_of_file_before_any_work() {
    let here = with_model();
    here.write("notes.txt", "<!doctype html>\n<html lang=\"en\">\n<p>A page of the user's own");
    here.write("concepts", std::fs::read(fixture("concepts")).unwrap());
    for (line, other_model) in [
        ("train --normal good --out", "concepts"),
        ("concepts fit good --out", "m"),
        ("export m --onnx", "m"),
        ("eval m --normal good --abnormal bad --report", "m"),
        ("concepts clusters m good --page", "m"),
        ("bench step --trace", "m"),
        ("bench kernels --roofline", "m"),
    ] {
        for victim in ["good/0.png", "notes.txt", other_model] {
            let before = here.read(victim);
            let run = here.fails(&format!("{line} {victim}"), 1, "this would replace it");
            assert!(here.read(victim) == before && !run.err.contains("verifying"), "{line} {victim}: {}", run.err);
        }
        for unwritable in ["good", "models/", "notes.txt/m", &"a".repeat(300)] {
            assert!(
                !here.fails(&format!("{line} {unwritable}"), 1, "cannot write").err.contains("verifying"),
                "{line}"
            );
        }
    }
    here.write("x.checkpoint", "keep");
    here.fails("train --normal good --out x", 1, "this would replace it");
    here.write("e/results.csv", "keep");
    here.fails("experiment --dataset synthetic --out e", 1, "this would replace it");
    (0..20).for_each(|index| here.write(format!("demo/train/normal/ankle-boot-{index:04}.png"), "keep"));
    here.fails("demo --out demo", 1, "this would replace it");
}

#[test]
fn an_output_replaces_its_own_kind() {
    let here = with_model();
    let train = format!("train --normal good --steps 10 {TINY} --out m");
    for line in [&train, "export m --onnx o", "eval m --normal new/good --abnormal new/bad --report r"] {
        (0..2).for_each(|_| _ = here.ok(line));
    }
}

#[test]
fn heat_maps_are_not_scored_and_one_that_cannot_be_written_costs_no_scores() {
    let here = with_model();
    assert_eq!([0; 2].map(|_| here.ok("score m new/bad --heatmaps new/bad/maps").rows().len()), [10, 10]);
    let before = here.read("new/bad/maps/300.png.heat.png");
    here.write("new/bad/maps/300.png", here.read("good/0.png"));
    here.fails(
        "score m new/bad/maps/300.png new/bad/maps/300.png.heat.png --heatmaps new/bad/maps",
        1,
        "among the images",
    );
    assert!(here.read("new/bad/maps/300.png.heat.png") == before);

    here.write(format!("good/{}.png", "0".repeat(248)), here.read("good/0.png"));
    let run = finish(here.command("score m good new/good bad --heatmaps maps"));
    assert!(run.code == 1 && run.rows().len() == 67 && run.err.contains("cannot write"), "{}", run.err);
    assert!(here.path("maps/bad/105.png.heat.png").exists());
}
