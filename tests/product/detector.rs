//! Training, scoring and evaluating.

use gvae::{
    detector::{Detector, Folders, Options, Parts},
    methods::Session,
    progress::Silent,
};
use image::{GrayImage, ImageBuffer, Luma};

use crate::support::{DEFECT, GPU, TINY, Workspace, part};

#[test]
fn whole_images_from_training_to_report() {
    let here = Workspace::with_parts(32);
    let train = format!("train --normal good --abnormal bad --steps 40 {TINY}");
    let trained = here.ok(&format!("{train} --out m"));
    assert!(trained.err.contains(" for training, 0 for validation, ") && trained.err.contains("adapter: "));
    assert_eq!(trained.err.contains("software adapter"), GPU.adapter().is_software());
    assert!(!here.path("m.checkpoint").exists());
    here.ok(&format!("{train} --out again"));
    here.ok(&format!("{train} --out other --seed 1"));
    assert!(here.read("m") == here.read("again") && here.read("m") != here.read("other"));

    let metrics = here.ok("eval m --normal new/good --abnormal new/bad --json --report r.html").json();
    assert!(metrics["auc"].as_f64() > Some(0.99) && metrics["recall"] == 1.0, "{metrics}");
    let flagged = here.ok("score m new/good").rows().iter().filter(|row| row[3] == "true").count();
    assert_eq!(metrics["false_alarm_rate"], flagged as f64 / 20.0);
    assert!(here.text("r.html").matches("<svg").count() >= 6 && !here.text("r.html").contains("src=\"http"));

    let (all, alone) = (here.ok("score m new"), here.ok("score m new/good/207.png"));
    assert!(all.out.starts_with("path,score,p_value,abnormal\n") && all.rows().len() == 30);
    assert!(all.rows().iter().any(|row| row[1..] == alone.rows()[0][1..] && row[0].ends_with("207.png")));
    let about = here.ok("info m --json").json();
    let [threshold, rate] = ["threshold", "false_alarm_rate"].map(|field| about[field].as_f64().unwrap());
    for ((row, score), p_value) in all.rows().iter().zip(all.column(1)).zip(all.column(2)) {
        assert!((row[3] == "true") == (score > threshold) && (score <= threshold || p_value <= rate), "{row:?}");
    }
    assert!(here.ok("embed m new/bad").out.starts_with("path,z1,z2,z3,z4\n"));
    here.ok("score m new good --heatmaps maps");
    let maps_in = |folder: &str| std::fs::read_dir(here.path("maps").join(folder)).unwrap().count();
    assert_eq!(["good", "new/good", "new/bad"].map(maps_in), [40, 20, 10]);
    let about = here.ok("info m").out;
    assert!(about.contains(&format!("at most {:.1}% of new", 100.0 * rate)) && about.contains("contrast"), "{about}");
}

#[test]
fn false_alarms_come_at_about_the_promised_rate() {
    let here = Workspace::with_parts(32);
    for seed in 1000..2460 {
        let folder = if seed < 1460 { "good" } else { "fresh" };
        part(32, 32, seed, false).save(here.file(format!("{folder}/{seed}.png"))).unwrap();
    }
    let trained = here.ok(&format!("train --normal good --steps 40 {TINY} --false-alarm-rate 0.1 --out m"));
    assert!(trained.err.contains("99 for calibration"), "{}", trained.err);
    // From 99 calibration images the rate is Beta(10, 90), which is within these bounds 99 times in 100.
    let rate = here.ok("eval m --normal fresh --abnormal bad --json").json()["false_alarm_rate"].as_f64().unwrap();
    assert!((0.035..0.195).contains(&rate), "{rate}");
}

#[test]
fn the_papers_method_chooses_eta_on_validation_data_and_labels_leave_its_rate_alone() {
    let here = Workspace::with_parts(32);
    (40..110).for_each(|seed| part(32, 32, 1000 + seed, false).save(here.file(format!("good/{seed}.png"))).unwrap());
    (0..40).for_each(|seed| part(32, 32, 2000 + seed, true).save(here.file(format!("bad/{seed}.png"))).unwrap());
    here.ok(&format!("train --method ss-gvae --normal good --abnormal bad --steps 150 {TINY} --out m"));
    let about = here.ok("info m --json").json();
    assert!(
        about["training"]["eta"].is_number()
            && about["training"]["abnormal"][1] == 11
            && about["combination"]["terms"].as_array().unwrap().len() == 1
            && about["combination"]["terms"][0]["signal"] == "latent"
    );
    assert_eq!(about["false_alarm_rate"], 0.05);
    assert_eq!(here.ok("info m").out.matches("last stage, η").count(), 1);
    let (scores, means) = (here.ok("score m new/bad").column(1), here.ok("embed m new/bad").rows());
    for (score, mean) in scores.iter().zip(means) {
        assert!((score - mean[1..].iter().map(|z| z.parse::<f64>().unwrap().powi(2)).sum::<f64>().sqrt()).abs() < 1e-4);
    }
    assert!(here.ok("eval m --normal new/good --abnormal new/bad --json").json()["auc"].as_f64() > Some(0.95));
}

#[test]
fn patches_find_a_corner_defect_in_mvtecs_layout_and_at_any_shape() {
    let here = Workspace::new();
    let mask = GrayImage::from_fn(104, 104, |x, y| Luma([if x.min(y) >= 104 - DEFECT { 255 } else { 0 }]));
    for (folder, seeds) in [("train/good", 0..30), ("test/good", 30..36), ("test/spot", 36..40)] {
        for seed in seeds {
            part(104, 104, seed, folder == "test/spot").save(here.file(format!("part/{folder}/{seed}.png"))).unwrap();
            mask.save(here.file(format!("part/ground_truth/spot/{seed}_mask.png"))).unwrap();
        }
    }
    part(104, 104, 50, true).save(here.file("unmasked/50.png")).unwrap();
    let trained =
        here.ok(&format!("train --normal part --abnormal part/test/spot/36.png unmasked --steps 60 {TINY} --out m"));
    assert!(
        trained.err.contains("in patches") && trained.err.contains("1 of the 2 abnormal training images have masks")
    );
    let metrics = here.ok("eval m --normal part --abnormal part --json").json();
    assert!(
        metrics["auc"] == 1.0
            && metrics["pixel_auc"].as_f64() > Some(0.98)
            && metrics["normal"] == 6
            && metrics["abnormal"] == 3
            && metrics["left_out"] == 1,
        "{metrics}"
    );

    here.fails("eval m --normal part --abnormal unmasked", 1, "every one of these abnormal images");
    part(104, 104, 51, true).save(here.file("unmasked/50.png")).unwrap();
    mask.save(here.file("unmasked/50_mask.png")).unwrap();
    let beside = here.ok("eval m --normal part --abnormal unmasked --json").json();
    assert!(beside["abnormal"] == 1 && beside["pixel_auc"].is_number(), "{beside}");

    part(333, 104, 60, true).save(here.file("odd/a/x.png")).unwrap();
    part(104, 104, 61, false).save(here.file("odd/b/x.png")).unwrap();
    part(9, 9, 62, false).save(here.file("odd/b/tiny.png")).unwrap();
    assert_eq!(here.ok("score m odd --heatmaps maps").rows()[0][3], "true");
    let [wide, calm] =
        ["a", "b"].map(|folder| image::open(here.path(format!("maps/{folder}/x.png.heat.png"))).unwrap().to_rgb8());
    let redness = |pixel: &image::Rgb<u8>| pixel[0].saturating_sub(pixel[2]);
    assert!(wide.dimensions() == (333, 104) && redness(wide.get_pixel(330, 101)) > 100);
    assert!(calm.pixels().filter(|pixel| redness(pixel) > 40).count() < 104 * 104 / 20);
}

#[test]
fn aligned_parts_notice_an_ordinary_colour_in_the_wrong_place() {
    let here = Workspace::new();
    for (seed, folder) in (0..32).map(|seed| (seed, ["good", "new/good", "new/bad"][seed.max(29) as usize - 29])) {
        let noise = part(104, 104, seed, false);
        let level = |x: u32, y: u32| noise[(x, y)][0] / 8 + if (x < 52) == (folder == "new/bad") { 40 } else { 180 };
        GrayImage::from_fn(104, 104, |x, y| Luma([level(x, y)]))
            .save(here.file(format!("{folder}/{seed}.png")))
            .unwrap();
    }
    here.ok(&format!("train --normal good --steps 20 {TINY} --out m"));
    let metrics = here.ok("eval m --normal new/good --abnormal new/bad --json").json();
    assert!(metrics["signals"]["position"] == 1.0 && metrics["recall"] == 1.0, "{metrics}");
}

#[test]
fn polluting_images_are_not_learned_as_good() {
    let here = Workspace::with_parts(32);
    for seed in 0..200 {
        let mut image = part(32, 32, 1000 + seed, false);
        if seed % 25 == 0 || seed >= 190 {
            image = image::imageops::rotate90(&image);
        }
        let folder = if seed < 190 { "good" } else { "turned" };
        image.save(here.file(format!("{folder}/{}.png", 1000 + seed))).unwrap();
    }
    // With these, the odd images are too many to be taken for mistakes and simply dropped.
    for seed in 0..24 {
        let mut rng = gvae::nn::rng(seed, "junk");
        GrayImage::from_fn(32, 32, |_, _| Luma([rand::RngExt::random(&mut rng)]))
            .save(here.file(format!("good/junk-{seed}.png")))
            .unwrap();
    }
    let folders = |normal: &str, abnormal| Folders { normal: vec![here.path(normal)], abnormal, masks: None };
    let [guarded, unguarded] = [vec![], vec![Parts::Discount, Parts::SettingAside]].map(|without| {
        let options = Options {
            width: Some(4),
            latent: Some(4),
            batch: Some(16),
            steps: Some(100),
            without,
            ..Options::default()
        };
        let mut session = Session::new(&GPU, &Silent);
        let detector = Detector::train(&mut session, &folders("good", vec![]), &options).unwrap();
        detector.evaluate(&session, &folders("new/good", vec![here.path("turned")])).unwrap().metrics.signals
    });
    assert!(guarded["layout"] == 1.0 && guarded["rotation"] == 1.0, "{guarded:?}");
    assert!(unguarded["layout"] < 1.0, "{unguarded:?}");
}

#[test]
fn rotation_is_left_out_where_it_cannot_be_learned() {
    let here = Workspace::new();
    for seed in 0..60 {
        let mut rng = gvae::nn::rng(seed, "noise");
        GrayImage::from_fn(32, 32, |_, _| Luma([rand::RngExt::random(&mut rng)]))
            .save(here.file(format!("noise/{seed}.png")))
            .unwrap();
    }
    here.ok(&format!("train --normal noise --steps 100 {TINY} --out m"));
    let signals = here.ok("info m --json").json()["combination"]["terms"].to_string();
    assert!(signals.contains("layout") && !signals.contains("rotation"), "{signals}");
}

#[test]
fn twelve_bits_in_a_sixteen_bit_file_train_as_well_as_eight() {
    let here = Workspace::with_parts(32);
    for path in gvae::data::find_images(&here.path("")).unwrap() {
        let eight = image::open(&path).unwrap().to_luma8();
        ImageBuffer::from_fn(32, 32, |x, y| Luma([u16::from(eight[(x, y)][0]) * 16])).save(path).unwrap();
    }
    here.ok(&format!("train --normal good --steps 40 {TINY} --out m"));
    assert!(here.ok("info m").out.contains("16 bits with white at 4095"));
    assert_eq!(here.ok("eval m --normal new/good --abnormal new/bad --json").json()["auc"], 1.0);
    let mut finer = image::open(here.path("new/good/200.png")).unwrap().to_luma16();
    finer.pixels_mut().step_by(2).for_each(|pixel| pixel[0] += 3);
    finer.save(here.file("finer.png")).unwrap();
    let scores = here.ok("score m new/good/200.png finer.png").column(1);
    assert_ne!(scores[0], scores[1]);
}

#[test]
fn few_images_train_and_say_what_rate_they_can_promise() {
    let here = Workspace::with_parts(32);
    let trained = here.ok(&format!("train --normal new/bad --steps 10 {TINY} --false-alarm-rate 0.01 --out m"));
    assert!(trained.err.contains("can be promised is 14.3%; 1% needs 149 normal images"), "{}", trained.err);
    here.fails(
        "train --normal good/1.png good/2.png --out m",
        1,
        "at least 5 different normal images, and there are 2",
    );
}

#[test]
fn odd_data_trains_and_a_wild_rate_is_an_error() {
    let here = Workspace::with_parts(32);
    for index in 0..12 {
        GrayImage::from_pixel(32, 32, Luma([20 * index])).save(here.file(format!("constant/{index}.png"))).unwrap();
        here.write(format!("identical/{index}.png"), here.read("good/0.png"));
        let mut nearly = GrayImage::new(64, 64);
        nearly.put_pixel(u32::from(index), 0, Luma([1]));
        nearly.save(here.file(format!("nearly/{index}.png"))).unwrap();
    }
    here.fails("train --normal identical --out m", 1, "11 images are copies");
    for arguments in ["--normal constant", "--normal nearly --size 32", "--normal good --learning-rate 0.2"] {
        here.ok(&format!("train {arguments} --steps 40 {TINY} --out m"));
        assert!(here.ok("score m new constant").column(1).iter().all(|score| score.is_finite()), "{arguments}");
    }
    here.fails(
        &format!("train --normal good --learning-rate 0.99 --steps 40 {TINY} --out wild"),
        1,
        "diverged or collapsed",
    );
    assert!(!here.path("wild").exists());
    here.fails(
        "train --normal good --features none --mode whole --size 1024 --width 256 --batch 1024 --out m",
        1,
        "too large",
    );
}

#[test]
#[ignore = "slow"]
fn stress_fifty_seeds_all_give_sound_models() {
    let here = Workspace::with_parts(32);
    for seed in 0..50 {
        here.ok(&format!("train --normal good --steps 20 {TINY} --seed {seed} --out m"));
        assert!(
            here.ok("eval m --normal new/good --abnormal new/bad --json").json()["auc"].as_f64() > Some(0.9),
            "seed {seed}"
        );
    }
}
