//! The paper's protocol.

use gvae::data::benchmarks::Name;

use crate::{samples::datasets::write, support::Workspace};

const METHODS: &str = "ss-gvae,a1,a2,a3,a4,deep-sad,deep-svdd,ssad-hybrid,ocsvm-hybrid,ss-dcae,binclass";
const SMALL: &str = "--steps 10 --width 4 --latent 4 --limit 40";

pub fn without_times(csv: &str) -> String {
    csv.lines().map(|line| format!("{}\n", line.rsplit_once(',').unwrap().0)).collect()
}

fn every_method_runs_on(names: &[Name]) {
    let here = Workspace::new();
    for &name in names {
        write(&here, name);
        here.ok(&format!("experiment --dataset {name} --data {name} --methods {METHODS} --gamma 0.1 --classes 0 {SMALL} --out {name}-out"));
        let csv = here.text(&format!("{name}-out/results.csv"));
        assert!(
            csv.starts_with("dataset,method,normal_class,gamma,pollution,repeat,auc,seconds\n") && !csv.contains(",=")
        );
        let aucs: Vec<f64> = csv.lines().skip(1).map(|line| line.split(',').nth(6).unwrap().parse().unwrap()).collect();
        assert!(aucs.len() == 11 && aucs.iter().all(|auc| (0.0..=1.0).contains(auc)), "{csv}");
        assert_eq!(here.text(&format!("{name}-out/report.html")).matches("<svg").count(), 2 + 11);
    }
}

#[test]
fn every_method_runs_on_the_synthetic_set() {
    every_method_runs_on(&[Name::Synthetic]);
}

#[test]
fn every_method_runs_on_the_colour_formats() {
    every_method_runs_on(&[Name::Cifar10, Name::Folder, Name::Mvtec, Name::Malaria]);
}

#[test]
fn every_method_tells_a_plain_defect() {
    let here = Workspace::new();
    write(&here, Name::Mnist);
    let grid = "--gamma 0.2 --classes 0 --pollution 0 --repeats 4 --steps 150 --width 4 --latent 4";
    here.ok(&format!("experiment --dataset mnist --data mnist --methods default,{METHODS} {grid} --out out"));
    let csv = here.text("out/results.csv");
    let aucs: Vec<f64> = csv.lines().skip(1).map(|line| line.split(',').nth(6).unwrap().parse().unwrap()).collect();
    // Over four test sets of 20 images, chance is within 0.07 of a half.
    assert!(aucs.len() == 4 * 12 && aucs.chunks(4).all(|repeats| repeats.iter().sum::<f64>() / 4.0 > 0.7), "{csv}");
}

#[test]
fn shards_groups_and_resuming_all_give_the_unsplit_result() {
    let here = Workspace::new();
    write(&here, Name::Mnist);
    let run =
        format!("experiment --dataset mnist --data mnist --methods a4,deep-svdd --gamma 0,0.1 --classes 0,1 {SMALL}");
    here.ok(&format!("{run} --together 1 --out whole"));
    here.ok(&format!("{run} --together 2 --out grouped"));
    for part in 0..2 {
        here.ok(&format!("{run} --together 1 --shard {part}/2 --out part{part}"));
    }
    for gamma in ["0.1", "0"] {
        here.ok(&format!("{run} --out by-gamma").replace("0,0.1", gamma));
    }
    here.ok("experiment --merge part0 part1 --out merged");
    assert!(here.ok(&format!("{run} --together 1 --out part0")).err.contains("4 of 8 runs to make"));
    let whole = without_times(&here.text("whole/results.csv"));
    assert_eq!(whole.lines().count(), 1 + 8);
    for other in ["grouped", "by-gamma", "merged", "part0"] {
        assert_eq!(without_times(&here.text(&format!("{other}/results.csv"))), whole, "{other}");
    }
    here.fails(&format!("{run} --pollution 0 --out whole"), 1, "holds runs with pollution 0.2, not 0.0");
    here.write("whole/settings.json", here.text("whole/settings.json").replace("\"version\"", "\"unknown\""));
    here.fails(&format!("{run} --out whole"), 1, "holds runs with version null");
    here.ok("experiment --merge whole --out whole");
    here.fails(
        &format!("{run},cat --out x").replace("--limit 40,cat", "--classes cat"),
        1,
        "there is no class \"cat\"",
    );
}
