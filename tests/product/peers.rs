//! Exports in other runtimes, and all that needs a pretrained network.

use gvae::{
    data::{Image, find_images},
    detector::{Detector, Scorer},
    methods::Session,
    progress::Silent,
};
use serde_json::json;

use crate::{
    fixtures::fixture,
    oracles::confirm,
    support::{GPU, TINY, Workspace, part},
};

fn export_agrees(here: &Workspace, model: &str, images: &str) {
    here.ok(&format!("export {model} --onnx m.onnx"));
    let detector = Detector::load(&here.path(model)).unwrap();
    let mut expected = Vec::new();
    let mut scorer = Scorer::new(&Session::new(&GPU, &Silent), &detector).unwrap();
    let record = |path: &std::path::Path, result: gvae::Result<(gvae::detector::Assessment, _)>| {
        let assessment = result?.0;
        let heat = detector.heat(&assessment.map, Image::open(path)?.size())?;
        expected.push(json!({ "path": path, "score": assessment.score, "p_value": assessment.p_value, "abnormal": assessment.abnormal, "heat": heat }));
        gvae::Result::<_>::Ok(())
    };
    scorer.assess_files(&find_images(&here.path(images)).unwrap(), record).unwrap();
    confirm("onnx_export", &json!({ "model": here.path("m.onnx"), "images": expected }));
}

fn with_odd_sizes() -> Workspace {
    let here = Workspace::with_parts(32);
    for (seed, (width, height)) in (0..).zip([(104, 104), (301, 301), (230, 77), (40, 150), (19, 19)]) {
        part(width, height, seed, seed % 2 == 0).save(here.file(format!("new/{seed}.png"))).unwrap();
    }
    here
}

#[test]
#[ignore = "needs Python"]
fn oracle_other_runtimes_agree_with_every_kind_of_detector() {
    let here = with_odd_sizes();
    for name in ["whole", "ss-gvae", "patches"] {
        export_agrees(&here, &fixture(name), "new");
    }
    export_agrees(&here, &fixture("whole").replace("format-1", "format-2"), "new");
    for path in find_images(&here.path("")).unwrap() {
        let mut deep = image::open(&path).unwrap().to_rgb16();
        // Twelve bits, in colour, and with a bright band that makes the parts aligned.
        let tint = |y: u32, [red, green, blue]: [u16; 3]| {
            [red >> 6, green >> 7, blue >> 8].map(|level| level + if y < 8 { 2500 } else { 0 })
        };
        deep.enumerate_pixels_mut().for_each(|(_, y, pixel)| pixel.0 = tint(y, pixel.0));
        deep.save(path).unwrap();
    }
    here.ok(&format!("train --normal good --mode patches --steps 20 {TINY} --out deep"));
    let about = here.ok("info deep").out;
    assert!(["position", "place", "presence"].iter().all(|signal| about.contains(signal)), "{about}");
    // It takes only frames of its own shape.
    (2..4).for_each(|odd| std::fs::remove_file(here.path(format!("new/{odd}.png"))).unwrap());
    image::ImageBuffer::from_pixel(32, 32, image::Rgb([3000_u16, 1, 1])).save(here.path("new/blank.png")).unwrap();
    export_agrees(&here, "deep", "new");
}

#[test]
#[ignore = "needs Python, and downloads DINOv2 and ResNet-18"]
fn oracle_dinov2_trains_and_exports() {
    let here = with_odd_sizes();
    for (network, mode) in [("dinov2", "whole --size 42"), ("dinov2+resnet18", "patches")] {
        here.ok(&format!("train --normal good --abnormal bad --mode {mode} --steps 20 {TINY} --out m")
            .replace("none", network));
        let auc = here.ok("eval m --normal new/good --abnormal new/bad --json").json()["auc"].as_f64();
        assert!(auc > Some(0.95), "{network}: {auc:?}");
        export_agrees(&here, "m", "new");
    }
}

#[test]
#[ignore = "needs Python, and downloads ResNet-18"]
fn oracle_resnet_trains_and_exports() {
    let here = with_odd_sizes();
    for mode in ["whole --size 64", "patches"] {
        here.ok(&format!("train --normal good --abnormal bad --mode {mode} --steps 20 {TINY} --out m")
            .replace("none", "resnet18"));
        assert!(
            here.ok("eval m --normal new/good --abnormal new/bad --json --report r.html").json()["auc"].as_f64()
                > Some(0.95)
        );
        export_agrees(&here, "m", "new");
    }
    here.ok("concepts fit new --features resnet18 --steps 10 --out c");
    assert_eq!(here.ok("concepts find c new/bad --like new/bad/300.png").rows().len(), 10);
    crate::samples::datasets::write(&here, gvae::data::benchmarks::Name::Mnist);
    let grid = "--methods default,ss-gvae --gamma 0.1 --classes 0 --limit 20 --steps 20 --width 4 --latent 4";
    here.ok(&format!("experiment --dataset mnist --data mnist --features resnet18 {grid} --out e"));
    let aucs: Vec<f64> = here
        .text("e/results.csv")
        .lines()
        .skip(1)
        .map(|line| line.split(',').nth(6).unwrap().parse().unwrap())
        .collect();
    assert!(aucs.len() == 2 && aucs[0] > 0.9, "{aucs:?}");

    let mut other = std::fs::read(crate::fixtures::resnet_file()).unwrap();
    let mut arrays = safetensors::SafeTensors::deserialize(&other).unwrap().tensors().into_iter();
    let first =
        arrays.find(|(name, _)| name == "conv1.weight").unwrap().1.data().as_ptr().addr() - other.as_ptr().addr();
    other[first] ^= 1;
    here.write("other", other);
    here.fails(
        &format!("experiment --dataset mnist --data mnist --features other {grid} --out e"),
        1,
        "holds runs with weights",
    );
}
