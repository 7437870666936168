//! Our results against onnxruntime, scikit-learn, SciPy and timm.

use gvae::{
    data::{decode, find_images},
    detector::{Detector, Scorer},
    methods::{Pretrained, Session, ssad},
    nn::{Predictor, rng},
    progress::Silent,
    stats::{mean_shift::MeanShift, roc::Roc},
};
use rand::RngExt;
use serde_json::json;

use crate::{
    concepts::blobs,
    fixtures::fixture,
    oracles::confirm,
    support::{GPU, TINY, Workspace, part},
};

fn export_agrees(here: &Workspace, model: &str, images: &str) {
    here.ok(&format!("export {model} --onnx m.onnx"));
    let detector = Detector::load(&here.path(model)).unwrap();
    let mut expected = Vec::new();
    let mut scorer = Scorer::new(&Session::new(&GPU, &Silent), &detector).unwrap();
    let record = |path: &std::path::Path, result: anyhow::Result<(gvae::detector::Assessment, _)>| {
        let assessment = result?.0;
        let heat = detector.heat(&assessment.map, decode(path)?.size());
        expected.push(json!({ "path": path, "score": assessment.score, "p_value": assessment.p_value, "abnormal": assessment.abnormal, "heat": heat }));
        Ok(())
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
fn oracle_onnxruntime_agrees_with_every_kind_of_detector() {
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
    assert!(here.ok("info deep").out.contains("position"));
    export_agrees(&here, "deep", "new");
}

#[test]
#[ignore = "needs Python, and downloads ResNet-18"]
fn oracle_resnet_agrees_with_timm_and_exports() {
    let (mut network, mut rng) = (Session::new(&GPU, &Silent).inference(), rng(0, "pixels"));
    let x = network.input([1, 64, 96, 3]);
    let (layers, pixels) =
        (Pretrained::layers(&mut network, x), (0..x.len()).map(|_| rng.random()).collect::<Vec<f32>>());
    let weights = Pretrained::from_hub(&Silent).unwrap().weights(true);
    let features = Predictor::new(&GPU, &network, x, &layers, &weights).unwrap().run(&pixels).unwrap();
    confirm(
        "resnet",
        &json!({ "shape": x.shape.dims(), "pixels": pixels, "layers": Vec::from_iter(features.iter().map(|layer| &layer.values)) }),
    );

    let here = with_odd_sizes();
    for mode in ["whole --size 64", "patches"] {
        here.ok(&format!(
            "train --normal good --abnormal bad --features resnet18 --mode {mode} --steps 20 {TINY} --out m"
        ));
        assert!(
            here.ok("eval m --normal new/good --abnormal new/bad --json --report r.html").json()["auc"].as_f64()
                > Some(0.95)
        );
        export_agrees(&here, "m", "new");
    }
    here.ok("concepts fit new --features resnet18 --steps 10 --out c");
    assert_eq!(here.ok("concepts find c new/bad --like new/bad/300.png").rows().len(), 10);
    crate::datasets::write(&here, gvae::data::benchmarks::Name::Mnist);
    let grid = "--methods default,ss-gvae --gamma 0.1 --classes 0 --limit 20 --steps 20 --width 4 --latent 4";
    here.ok(&format!("experiment --dataset mnist --data mnist --features resnet18 {grid} --out e"));
    let aucs: Vec<f64> = here
        .text("e/results.csv")
        .lines()
        .skip(1)
        .map(|line| line.split(',').nth(6).unwrap().parse().unwrap())
        .collect();
    assert!(aucs.len() == 2 && aucs[0] > 0.9, "{aucs:?}");
}

#[test]
#[ignore = "needs Python"]
fn oracle_metrics_kernel_machines_and_clusters_agree_with_scikit_learn_and_scipy() {
    let mut rng = rng(0, "scores");
    let [normal, abnormal] =
        [0, 8].map(|shift| (0..300).map(|_| f32::from(rng.random_range(0_u8..30) + shift)).collect::<Vec<_>>());
    let (roc, points) = (Roc::new(&normal, &abnormal), blobs(80, 3));
    let machine = |unlabelled: usize, cost: f32| {
        ssad::KernelScore::fit(&points, &gvae::stats::pairwise(&points, &points), 0.1, unlabelled, cost).scores(&points)
    };
    let clusters = [(3, 1.1), (40, 2.2)].map(|(dims, bandwidth)| {
        let points = blobs(600, dims);
        let clusters = MeanShift::new(&GPU, &points).unwrap().cluster(&points, bandwidth, &Silent).unwrap();
        json!({ "points": Vec::from_iter(points.rows()), "bandwidth": bandwidth, "labels": clusters.labels, "centres": Vec::from_iter(clusters.centres.rows()) })
    });
    let data = json!({
        "normal": normal, "abnormal": abnormal, "auc": roc.auc(), "average_precision": roc.average_precision(), "clusters": clusters,
        "points": Vec::from_iter(points.rows()), "one_class": machine(80, 1.0 / (0.2 * 80.0)), "ssad": { "78": machine(78, 1.0), "65": machine(65, 1.0) },
    });
    confirm("statistics_peers", &data);
}
