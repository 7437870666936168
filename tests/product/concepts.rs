//! Clusters and concepts.

use crate::{
    fixtures::fixture,
    support::{Workspace, part},
};

#[test]
fn a_collection_from_fitting_to_finding() {
    let here = Workspace::new();
    for index in 0..48 {
        let stripes = part(64, 64, index, false);
        let (class, image) = match index % 4 {
            0 => ("upright", stripes),
            1 => ("lying", image::imageops::rotate90(&stripes)),
            2 => ("blurred", image::imageops::blur(&stripes, 6.0)),
            _ => ("dark", image::imageops::brighten(&stripes, -90)),
        };
        image.save(here.file(format!("all/{class}/{index}.png"))).unwrap();
    }
    assert!(here.ok("concepts study all --steps 30 --out study").err.contains("principal axes"));
    let study: serde_json::Value = serde_json::from_slice(&here.read("study/study.json")).unwrap();
    assert!(
        study["learning"].as_array().unwrap().last().unwrap()["mean"]["balanced"].as_f64() > Some(0.95)
            && here.text("study/study.html").contains("Table 3")
    );
    assert!(study["generation"][0]["correlation"].as_f64() > study["generation"][1]["correlation"].as_f64());
    here.ok("concepts fit all --steps 30 --out m");
    assert!(here.read("m") == here.read("study/model.safetensors"));

    for space in ["latent", "code"] {
        let clusters = here.ok(&format!("concepts clusters m all --space {space} --page p.html"));
        assert!(
            clusters.out.starts_with("path,cluster,z1,z2,z3\n")
                && clusters.rows().len() == 48
                && clusters.column(1).contains(&3.0)
        );
    }
    here.write("outside.png", here.read("all/lying/1.png"));
    let matches = |options: &str| {
        here.ok(&format!("concepts find m all {options}"))
            .rows()
            .into_iter()
            .filter(|row| row[2] == "true")
            .map(|row| row[0].clone())
            .collect::<Vec<_>>()
    };
    let found = matches("--like outside.png ./all/lying/5.png");
    assert!(found.len() >= 11 && found.iter().all(|path| path.contains("lying")), "{found:?}");
    assert!(matches("--like all/dark/3.png --landscape").iter().all(|path| path.contains("dark")));
    let wrong = matches("--like all/lying/1.png --share 0.6").into_iter().find(|path| !path.contains("lying")).unwrap();
    let refined = matches(&format!("--like all/lying/1.png --share 0.6 --unlike {wrong}"));
    assert!((12..25).contains(&refined.len()) && !refined.contains(&wrong), "{refined:?}");
    here.fails(
        "concepts find m all --like all/dark/3.png --unlike all/dark/3.png",
        1,
        "both an example and a counter-example",
    );
}

#[test]
fn a_detectors_anomalies_can_be_clustered() {
    let here = Workspace::with_parts(32);
    let flagged =
        here.ok(&format!("score {} new", fixture("whole"))).rows().iter().filter(|row| row[3] == "true").count();
    let clusters = here.ok(&format!("concepts clusters {} new --only-abnormal --page p.html", fixture("whole")));
    assert!(flagged >= 10 && clusters.rows().len() == flagged && here.text("p.html").contains("<canvas"));
}
