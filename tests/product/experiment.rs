//! The paper's protocol.

use std::collections::HashSet;

use gvae::{
    data::benchmarks::{Dataset, Item, Name, Part, Problem},
    experiment::Draw,
    progress::Silent,
};

use crate::{datasets::write, support::Workspace};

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
        assert!(
            aucs.len() == 11 && aucs.iter().all(|auc| (0.0..=1.0).contains(auc)) && aucs.iter().any(|&auc| auc > 0.7),
            "{csv}"
        );
        assert_eq!(here.text(&format!("{name}-out/report.html")).matches("<svg").count(), 2 + 11);
    }
}

#[test]
fn every_method_runs_on_idx_files_and_the_synthetic_set() {
    every_method_runs_on(&[Name::Mnist, Name::Synthetic]);
}

#[test]
fn every_method_runs_on_the_colour_formats() {
    every_method_runs_on(&[Name::Cifar10, Name::Folder, Name::Mvtec, Name::Malaria]);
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

#[test]
fn a_draw_has_the_stated_shares_and_no_leak() {
    let class = |class: usize| {
        (0..3000)
            .map(|nth| Item {
                image: 3000 * class + nth,
                source: 3000 * class + nth,
                part: if nth < 2500 { Part::Train } else { Part::Test },
            })
            .collect()
    };
    let problem =
        Problem { name: String::from("0"), normal: class(0), anomalies: (1..10).map(class).collect(), known: 1 };
    let classes = |images: &[usize]| images.iter().map(|image| image / 3000).collect::<HashSet<_>>();
    let draw = Draw::new(&problem, 0.05, 0.2, false, 1).unwrap();
    let (unlabelled, labelled) = (draw.unlabelled.len() as f64, draw.labelled.len() as f64);
    assert!((draw.unlabelled.iter().filter(|&&image| image >= 3000).count() as f64 / unlabelled - 0.2).abs() < 1e-3);
    assert!((labelled / (labelled + unlabelled) - 0.05).abs() < 1e-3);
    assert!(classes(&draw.labelled).len() == 1 && classes(&draw.labelled) == classes(&draw.validation[1]));
    assert!(
        draw.test[0].len() == draw.test[1].len()
            && classes(&draw.test[1]).len() == 9
            && draw.test.concat().iter().all(|image| image % 3000 >= 2500)
    );
    let all = [draw.unlabelled.clone(), draw.labelled.clone(), draw.validation.concat(), draw.test.concat()].concat();
    assert_eq!(all.iter().collect::<HashSet<_>>().len(), all.len());
    assert_eq!(Draw::new(&problem, 0.0, 0.2, false, 1).unwrap(), Draw { labelled: Vec::new(), ..draw });
    assert!(Draw::new(&problem, 0.05, 0.2, true, 1).unwrap().test.concat().iter().all(|image| image % 3000 < 2500));
}

#[test]
fn patches_of_one_smear_stay_on_one_side() {
    let here = Workspace::new();
    write(&here, Name::Malaria);
    let problem = Dataset::load(Name::Malaria, Some(&here.path("malaria")), 32, &Silent).unwrap().problems.remove(0);
    let draw = Draw::new(&problem, 0.2, 0.1, false, 0).unwrap();
    let smears = |images: Vec<usize>| {
        problem
            .anomalies
            .iter()
            .flatten()
            .chain(&problem.normal)
            .filter(|item| images.contains(&item.image))
            .map(|item| item.source)
            .collect::<HashSet<_>>()
    };
    let [train, validation, test] =
        [[draw.unlabelled, draw.labelled], draw.validation, draw.test].map(|lists| smears(lists.concat()));
    assert!(train.is_disjoint(&test) && train.is_disjoint(&validation) && validation.is_disjoint(&test));
}
