//! Our results against timm, scikit-learn and SciPy.

use rand::RngExt;
use serde_json::json;

use super::{clusters::blobs, oracles::confirm};
use crate::{
    detector::{
        Framing, Pretrained,
        extractors::{Backbone, Dinov2, Resnet18},
    },
    gpu::Gpu,
    kernels::Target,
    methods::ssad,
    nn::{Mode, Network, Predictor, rng},
    progress::Silent,
    stats::{mean_shift::MeanShift, roc::Roc},
};

#[test]
#[ignore = "needs Python, and downloads ResNet-18"]
fn oracle_resnet_agrees_with_timm() {
    let (gpu, mut rng) = (Gpu::new().unwrap(), rng(0, "pixels"));
    let mut network = Network::new(Mode::Inference);
    let x = network.input([1, 64, 96, 3]);
    let layers = Resnet18::stages(&mut network, x);
    let pixels: Vec<f32> = (0..x.len()).map(|_| rng.random()).collect();
    let weights = Pretrained::from_hub("resnet18", &Silent).unwrap().weights_of(&Resnet18::new(Framing::Whole, 64));
    let features =
        Predictor::new(&gpu, &Target::of(&gpu), &network, x, &layers, &weights).unwrap().run(&pixels).unwrap();
    confirm(
        "resnet",
        &json!({ "shape": x.shape.dims(), "pixels": pixels, "layers": Vec::from_iter(features.iter().map(|layer| &layer.values)) }),
    );
}

#[test]
#[ignore = "needs Python, and downloads DINOv2"]
fn oracle_dinov2_agrees_with_timm_at_any_shape() {
    let (gpu, mut rng) = (Gpu::new().unwrap(), rng(0, "pixels"));
    let published = Pretrained::from_hub("dinov2", &Silent).unwrap();
    let cases =
        [(Dinov2::whole(42), vec![12]), (Dinov2::in_patches([42, 574], 14), vec![4, 6, 8])].map(|(dinov2, blocks)| {
            let ([height, width], mut network) = (dinov2.cover().window(), Network::new(Mode::Inference));
            let x = network.input([2, height, width, 3]);
            let tokens = dinov2.tokens(&mut network, x);
            let pixels: Vec<f32> = (0..x.len()).map(|_| rng.random()).collect();
            let mut predictor =
                Predictor::new(&gpu, &Target::of(&gpu), &network, x, &tokens, &published.weights_of(&dinov2)).unwrap();
            let tokens = Vec::from_iter(predictor.run(&pixels).unwrap().into_iter().map(|tokens| tokens.values));
            json!({ "shape": x.shape.dims(), "pixels": pixels, "blocks": blocks, "tokens": tokens })
        });
    confirm("dinov2", &json!(cases));
}

#[test]
#[ignore = "needs Python"]
fn oracle_metrics_kernel_machines_and_clusters_agree_with_scikit_learn_and_scipy() {
    let mut rng = rng(0, "scores");
    let [normal, abnormal] =
        [0, 8].map(|shift| (0..300).map(|_| f32::from(rng.random_range(0_u8..30) + shift)).collect::<Vec<_>>());
    let (roc, points) = (Roc::new(&normal, &abnormal), blobs(80, 3));
    let machine = |unlabelled: usize, cost: f32| {
        ssad::KernelScore::fit(&points, &crate::stats::pairwise(&points, &points), 0.1, unlabelled, cost)
            .scores(&points)
    };
    let clusters = [(3, 1.1), (40, 2.2)].map(|(dims, bandwidth)| {
        let points = blobs(600, dims);
        let clusters = MeanShift::new(&Gpu::new().unwrap(), &points).unwrap().cluster(&points, bandwidth, &Silent).unwrap();
        json!({ "points": Vec::from_iter(points.rows()), "bandwidth": bandwidth, "labels": clusters.labels, "centres": Vec::from_iter(clusters.centres.rows()) })
    });
    let data = json!({
        "normal": normal, "abnormal": abnormal, "auc": roc.auc(), "average_precision": roc.average_precision(), "clusters": clusters,
        "points": Vec::from_iter(points.rows()), "one_class": machine(80, 1.0 / (0.2 * 80.0)), "ssad": { "78": machine(78, 1.0), "65": machine(65, 1.0) },
    });
    confirm("statistics_peers", &data);
}
