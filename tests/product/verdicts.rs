//! What a default model calls abnormal, and what it does not.

use gvae::nn::rng;
use image::{GrayImage, Luma, imageops};
use rand::RngExt;

use crate::support::{TINY, Workspace, part};

/// A threaded bar at any angle on a plain background.
fn bolt(seed: u64, side: u32) -> GrayImage {
    let mut rng = rng(seed, "bolt");
    let (sin, cos) = rng.random_range(0.0..6.3_f32).sin_cos();
    GrayImage::from_fn(side, side, |x, y| {
        let [x, y] = [x, y].map(|at| (at as f32 + 0.5) / side as f32 - 0.5);
        let (along, across) = (x * cos + y * sin, y * cos - x * sin);
        let inside = 1.0 / (1.0 + (150.0 * (along.abs() - 0.33).max(across.abs() - 0.09)).exp());
        Luma([(190.0 * (1.0 - inside) + (80.0 + 40.0 * (60.0 * along).sin()) * inside + rng.random_range(-1.5..1.5))
            as u8])
    })
}

/// A mottled board with pads at these places.
fn board(seed: u64, pads: &[[u32; 2]]) -> GrayImage {
    let mottle = part(104, 104, seed, false);
    let on_pad = |x: u32, y: u32| pads.iter().any(|pad| x.abs_diff(pad[0]).pow(2) + y.abs_diff(pad[1]).pow(2) < 100);
    GrayImage::from_fn(104, 104, |x, y| Luma([mottle[(x, y)][0] / 8 + if on_pad(x, y) { 190 } else { 70 }]))
}

const PADS: [[u32; 2]; 4] = [[28, 28], [28, 76], [76, 28], [76, 76]];

impl Workspace {
    fn save_all(&self, folder: &str, images: impl IntoIterator<Item = GrayImage>) {
        for (index, image) in images.into_iter().enumerate() {
            image.save(self.file(format!("{folder}/{index:03}.png"))).unwrap();
        }
    }

    fn alarms(&self, folder: &str) -> usize {
        self.ok(&format!("score m {folder}")).rows().iter().filter(|row| row[3] == "true").count()
    }
}

#[test]
fn blank_blurred_and_empty_frames_are_abnormal_and_another_crop_is_not() {
    for mode in ["patches", "whole --size 32"] {
        let here = Workspace::new();
        here.save_all("good", (0..40).map(|seed| bolt(seed, 64)));
        here.ok(&format!("train --normal good --mode {mode} --steps 40 {TINY} --out m"));
        let plain = [0, 190, 255].map(|level| GrayImage::from_pixel(64, 64, Luma([level])));
        here.save_all("nothing", plain.into_iter().chain([imageops::blur(&bolt(99, 64), 5.0)]));
        assert_eq!(here.alarms("nothing"), 4, "{mode}");

        here.save_all("larger", (100..120).map(|seed| bolt(seed, 128)));
        here.save_all(
            "cropped",
            (100..120).map(|seed| imageops::crop_imm(&bolt(seed, 128), 0, 2, 128, 124).to_image()),
        );
        assert!(here.alarms("cropped") <= here.alarms("larger") + 4 && here.alarms("larger") <= 6, "{mode}");
        // A part that turns has no fixed view.
        here.save_all("wide", [part(200, 64, 0, false)]);
        here.ok("score m wide");
    }
}

#[test]
fn an_aligned_part_with_a_missing_or_moved_component_is_abnormal_and_a_dimmer_lamp_is_not() {
    let here = Workspace::new();
    here.save_all("good", (0..40).map(|seed| board(seed, &PADS)));
    // An anomaly's shape has no say in the view.
    here.save_all("known", [part(160, 104, 0, true)]);
    here.ok(&format!("train --normal good --abnormal known --steps 20 {TINY} --out m"));
    here.save_all("wrong", [board(50, &PADS[1..]), board(51, &[[28, 28], [28, 76], [76, 28], [52, 52]])]);
    here.save_all("fresh", (60..70).map(|seed| board(seed, &PADS)));
    let metrics = here.ok("eval m --normal fresh --abnormal wrong --json").json();
    assert!(metrics["recall"] == 1.0 && metrics["signals"]["place"] == 1.0, "{metrics}");

    let dim = |seed| {
        let mut image = board(seed, &PADS);
        image.pixels_mut().for_each(|pixel| pixel[0] = (0.95 * f32::from(pixel[0])).round() as u8);
        image
    };
    here.save_all("dim", (60..70).map(dim));
    assert!(here.alarms("dim") <= here.alarms("fresh") + 2);
    here.save_all("half", [imageops::crop_imm(&board(0, &PADS), 0, 0, 104, 52).to_image()]);
    here.fails(
        "score m half",
        1,
        "it is 104 x 52, and the model knows its part only in frames of the shape of 104 x 104",
    );
}

#[test]
fn several_shots_of_each_part_keep_the_false_alarm_rate() {
    let shot = |part: u64, shot: u64| {
        let (mut own, mut noise) = (rng(part, "part"), rng(shot, "shot"));
        let mut image = imageops::resize(
            &GrayImage::from_fn(8, 8, |_, _| Luma([own.random_range(80..180)])),
            32,
            32,
            imageops::Triangle,
        );
        image.pixels_mut().for_each(|pixel| pixel[0] += noise.random_range(0..5));
        image
    };
    let here = Workspace::new();
    here.save_all("good", (0..90).map(|index| shot(index % 30, index)));
    here.save_all("fresh", (100..200).map(|index| shot(index, index)));
    assert!(
        here.ok(&format!("train --normal good --steps 40 {TINY} --out m"))
            .err
            .contains("the 90 are held out as 30 groups")
    );
    assert!(here.alarms("fresh") <= 15);
}

#[test]
fn mistakes_among_the_good_images_are_named_and_set_no_threshold() {
    let here = Workspace::with_parts(32);
    let stained = |seed: u64| {
        let mut image = part(32, 32, 500 + seed, false);
        imageops::replace(
            &mut image,
            &GrayImage::from_pixel(14, 14, Luma([255 * (seed % 2) as u8])),
            9 * seed as i64,
            3,
        );
        image
    };
    here.save_all("good/odd", (0..3).map(stained));
    let told = here.ok(&format!("train --normal good --steps 40 {TINY} --out m")).err;
    assert!(told.contains("3 of the good images look like mistakes") && told.matches("odd").count() == 4, "{told}");
    assert_eq!([here.alarms("new/bad"), here.alarms("good/odd")], [10, 3]);
}

#[test]
fn photographs_get_pretrained_features_unless_told_otherwise() {
    let here = Workspace::with_parts(104);
    let offline = |here: &Workspace, options: &str| {
        let mut command =
            here.command(&format!("train --normal good --steps 10 --width 4 --latent 4 --batch 16 {options} --out m"));
        command.env("HF_HUB_CACHE", here.path("hub")).env("HF_HUB_OFFLINE", "1");
        crate::support::finish(command)
    };
    let refused = offline(&here, "");
    assert!(refused.code == 1 && refused.err.contains("--features none") && refused.err.contains("--features FILE"));
    assert_eq!([offline(&here, "--method ss-gvae").code, offline(&Workspace::with_parts(32), "").code], [0, 0]);
}
