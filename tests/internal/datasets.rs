//! Reading each benchmark's format, fetching, and drawing a run's sets.

use std::{collections::HashSet, io::Write};

use sha2::{Digest, Sha256};

use super::samples::{
    Workspace,
    datasets::{colour, gzip, sample, serve, write},
};
use crate::{
    data::benchmarks::{Archive, Dataset, Item, Manifest, Name, Part, Problem},
    experiment::Draw,
    files::Download,
    progress::Silent,
};

fn load(here: &Workspace, name: Name) -> Dataset {
    write(here, name);
    Dataset::load(name, Some(&here.path(name.to_string())), 32, &Silent).unwrap()
}

#[test]
fn each_format_gives_the_problems_that_it_should() {
    let here = Workspace::new();
    let summary = |name| {
        Vec::from_iter(load(&here, name).problems.iter().map(|problem| {
            (problem.normal.len(), problem.anomalies.iter().map(Vec::len).collect::<Vec<_>>(), problem.known)
        }))
    };
    assert_eq!(summary(Name::Mnist), vec![(40, vec![40, 40], 1); 3]);
    assert_eq!(summary(Name::Malaria), [(80, vec![10; 4], 3)]);
    // Of a carpet's four patches, the mask covers half of only the last.
    assert_eq!(summary(Name::Mvtec), vec![(26, vec![10, 10], 1); 2]);
    assert_eq!(load(&here, Name::Cifar10).store.get(1).unwrap().bytes, colour(sample(32, 1)).into_raw());
    let noise = load(&here, Name::Synthetic).store;
    assert!(noise.len() == 1250 && noise.get(0).unwrap().values().any(|value| value < -0.5));
}

#[test]
fn fetching_verifies_unpacks_and_accepts_what_is_there() {
    let here = Workspace::new();
    write(&here, Name::Cifar10);
    let mut tar = tar::Builder::new(Vec::new());
    tar.append_dir_all("set", here.path("cifar10")).unwrap();
    let tar = tar.into_inner().unwrap();
    let mut xz = lzma_rust2::XzWriter::new(Vec::new(), lzma_rust2::XzOptions::with_preset(0)).unwrap();
    xz.write_all(&tar).unwrap();
    let mut zip = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    for entry in std::fs::read_dir(here.path("cifar10/cifar-10-batches-bin")).unwrap().flatten() {
        zip.start_file(format!("set/{}", entry.file_name().display()), zip::write::SimpleFileOptions::default())
            .unwrap();
        zip.write_all(&here.read(entry.path())).unwrap();
    }
    for (file, body) in
        [("a.tar.gz", gzip(&tar)), ("a.tar.xz", xz.finish().unwrap()), ("a.zip", zip.finish().unwrap().into_inner())]
    {
        let (folder, sha256) = (
            here.path(format!("cache-{file}")),
            Sha256::digest(&body).iter().map(|byte| format!("{byte:02x}")).collect::<String>(),
        );
        let manifest = |url| Manifest {
            files: vec![Archive { file: file.into(), download: Download { url, sha256: sha256.clone(), token: None } }],
            ..Manifest::of(Name::Cifar10).unwrap()
        };
        assert!(
            manifest(serve(body[..1000].to_vec(), body.len(), 1)).fetch(&folder, &Silent).is_err()
                && !folder.join(file).exists()
        );
        // The server answers once, so the second fetch has only the file.
        let once = manifest(serve(body.clone(), body.len(), 1));
        (0..2).for_each(|_| once.fetch(&folder, &Silent).unwrap());
        assert_eq!(Dataset::load(Name::Cifar10, Some(&folder), 32, &Silent).unwrap().store.len(), 126);
    }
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
