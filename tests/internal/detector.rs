//! What a detector's steps may see, and what its file records.

use std::collections::HashSet;

use super::samples::{Workspace, part};
use crate::{
    ErrorKind,
    data::{Image, ImageId, ImageStore},
    detector::{Detector, Folders, Framing, Options, Scorer},
    gpu::Gpu,
    methods::{Learner, Phase, Session, Spot},
    nn::{Array, Feed, Init, Network},
    progress::Silent,
    stats::nearest::ABSENT,
};

fn tiny(steps: usize) -> Options {
    Options { width: Some(4), latent: Some(4), batch: Some(16), steps: Some(steps), ..Options::default() }
}

fn folders(here: &Workspace, folder: &str) -> Folders {
    Folders { normal: vec![here.path(folder).join("good")], abnormal: vec![here.path(folder).join("bad")], masks: None }
}

fn train(here: &Workspace, options: &Options) -> Detector {
    Detector::train(&mut Session::new(&Gpu::new().unwrap(), &Silent), &folders(here, ""), options).unwrap()
}

#[test]
fn other_calibration_images_change_only_the_banks_and_the_threshold() {
    for framing in [Framing::Whole, Framing::Patches] {
        let (here, options) = (Workspace::with_parts(32), Options { framing: Some(framing), ..tiny(40) });
        // Blotches of its own keep each image from being another's kin.
        let single = |seed: u64, bad: bool| {
            let (mut image, mut rng) = (part(32, 32, seed, bad), crate::nn::rng(seed, "blotches"));
            let blotches: [u8; 16] = rand::RngExt::random(&mut rng);
            image
                .enumerate_pixels_mut()
                .for_each(|(x, y, pixel)| pixel[0] -= blotches[(y / 8 * 4 + x / 8) as usize] / 8);
            image
        };
        (0..40).for_each(|seed| single(seed, false).save(here.path(format!("good/{seed}.png"))).unwrap());
        let before = train(&here, &options);
        let roles = before.description.training.images.clone().unwrap();
        // Each calibration image gives way to a defective one whose contents take the same role.
        let id_of = |path: &std::path::Path| ImageId::of(&Image::open(path).unwrap());
        let role_of = |id: ImageId| {
            let ids = [&roles.training[..], &roles.calibration[1..], &[id]].concat();
            let dealt = crate::detector::Roles::deal(&ids, &ids, [&Vec::from_iter(0..40), &[]], &options);
            dealt.training.into_iter().map(|image| ids[image]).eq(roles.training.iter().copied())
        };
        let mut seeds = 1000..2000;
        for path in crate::data::find_images(&here.path("good")).unwrap() {
            if roles.calibration.contains(&id_of(&path)) {
                seeds.find(|&seed| single(seed, true).save(&path).is_ok() && role_of(id_of(&path))).unwrap();
            }
        }
        let after = train(&here, &options);
        assert_eq!(after.description.training.images.as_ref().unwrap().training, roles.training);
        assert!(
            after.description.combination == before.description.combination && after.threshold() != before.threshold()
        );
        for (name, array) in before.arrays.iter() {
            assert!(
                after.arrays[name] == *array || name.starts_with("bank.") || name == "calibration",
                "{framing:?}: {name}"
            );
        }
    }
}

#[test]
fn a_model_knows_its_images_and_who_owns_each_entry() {
    let here = Workspace::with_parts(32);
    let detector = train(&here, &tiny(40));
    let roles = detector.description.training.images.as_ref().unwrap();
    let images = |folder: &str| {
        Vec::from_iter(
            crate::data::find_images(&here.path(folder)).unwrap().iter().map(|path| Image::open(path).unwrap()),
        )
    };
    let ids = |folder: &str| images(folder).iter().map(ImageId::of).collect::<HashSet<_>>();
    let normal = [&roles.training[..], &roles.validation, &roles.calibration].concat();
    assert!(normal.len() == 40 && ids("good") == normal.iter().copied().collect());
    assert_eq!(ids("bad"), roles.abnormal_training.iter().copied().collect());

    // With only one image's entries left in the banks, that image alone is at no distance from them.
    let owner = images("good").remove(7);
    let place = normal.iter().position(|&id| id == ImageId::of(&owner)).unwrap() as f32;
    let mut arrays = (*detector.arrays).clone();
    for bank in ["bank.cells", "bank.images"] {
        let (owners, weight) =
            (&detector.arrays[&format!("{bank}.owners")], &detector.arrays[&format!("{bank}.weight")]);
        let norm = |column: usize| weight.rows().map(|row| (row[column] / 2.0).powi(2)).sum();
        let bias =
            owners.values.iter().enumerate().map(|(column, &owner)| if owner == place { norm(column) } else { ABSENT });
        arrays.insert(format!("{bank}.bias"), Array::vector(bias.collect()));
    }
    let narrowed = Detector::new(detector.description.clone(), arrays).unwrap();
    let mut scorer = Scorer::new(&Session::new(&Gpu::new().unwrap(), &Silent), &narrowed).unwrap();
    let [own, other] = scorer.assess(&[owner, images("good").remove(8)]).unwrap().try_into().unwrap();
    for (index, name) in narrowed.signals().enumerate().filter(|(_, name)| ["features", "layout"].contains(name)) {
        assert!(own.signals[index] < 0.05 * other.signals[index], "{name}: {:?} and {:?}", own.signals, other.signals);
    }
}

#[test]
fn rotation_learns_its_class_for_outliers_in_a_small_batch_too() {
    let here = Workspace::with_parts(32);
    let (detector, gpu) = (train(&here, &tiny(200)), Gpu::new().unwrap());
    let design = &detector.description.design;
    let logits = |network: &mut Network, x| {
        let features = design.model.trunk(network, "rotation", x);
        let logits = network.dense_layer("rotation.heads", features, 5, Init::FanIn);
        vec![network.bias_layer("rotation.heads", logits)]
    };
    for (folder, class) in [("new/good", 0), ("new/bad", 4)] {
        let store =
            design.preprocessing.read_all(&crate::data::find_images(&here.path(folder)).unwrap(), &Silent).unwrap();
        let found = Session::new(&gpu, &Silent)
            .predict(&store, (&Spot::everything(&store), 32), &detector.arrays, logits)
            .unwrap();
        assert!(found[0].rows().all(|row| row.iter().all(|logit| *logit <= row[class])), "{folder}: {found:?}");
    }
}

#[test]
fn one_image_is_scored_at_the_cost_of_one() {
    let detector =
        Detector::load(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures/format-2/whole.safetensors").as_ref())
            .unwrap();
    let mut scorer = Scorer::new(&Session::new(&Gpu::new().unwrap(), &Silent), &detector).unwrap();
    let (one, many) = (scorer.flops(1), scorer.flops(64));
    assert!(one > 0 && one <= many / 64 * 11 / 10, "{one} for one, {many} for 64");
}

#[test]
fn a_collection_over_the_devices_budget_streams() {
    let (here, gpu) = (Workspace::with_parts(32), Gpu::new().unwrap());
    let mut session = Session::new(&gpu, &Silent);
    session.image_budget = 10_000;
    let detector = Detector::train(&mut session, &folders(&here, ""), &tiny(80)).unwrap();
    assert!(detector.evaluate(&session, &folders(&here, "new")).unwrap().metrics.auc > 0.99);
    assert_ne!(detector, train(&here, &tiny(80)));
}

#[test]
fn a_phase_without_inliers_or_without_finite_steps_ends_with_an_error() {
    let store = ImageStore::of_vectors(&Array::matrix(vec![1e30; 16], 4)).unwrap();
    let loss = |network: &mut Network, feed: Feed, _| {
        let y = network.dense_layer("layer", feed.windows, 4, Init::FanIn);
        let squares = network.square(y);
        network.mean(squares)
    };
    let (gpu, phase) = (Gpu::new().unwrap(), Phase::new("overflow", &loss, 1, 20));
    let mut session = Session::new(&gpu, &Silent);
    assert_eq!(session.train(&store, &phase, &mut [Learner::default()]).unwrap_err().kind(), ErrorKind::Data);
    let mut learners = [Learner { inliers: Spot::everything(&store), ..Learner::default() }];
    session.train(&store, &phase, &mut learners).unwrap();
    let error = learners[0].sound().unwrap_err();
    assert!(error.kind() == ErrorKind::Diverged && error.to_string().contains("20 of 20 steps were not finite"));
}
