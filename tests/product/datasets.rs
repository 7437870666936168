//! Small data sets in each benchmark's format, and fetching.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
};

use gvae::{
    data::benchmarks::{Archive, Dataset, Manifest, Name},
    files::Download,
    progress::Silent,
};
use image::{DynamicImage, GrayImage, Luma};
use serde_json::json;
use sha2::{Digest, Sha256};

use crate::support::{Workspace, part};

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Of three classes, the first is good parts and the others have a defect in one corner or another.
fn sample(side: u32, index: u32) -> GrayImage {
    let image = part(side, side, index.into(), !index.is_multiple_of(3));
    if index % 3 == 2 { image::imageops::flip_horizontal(&image) } else { image }
}

fn colour(image: GrayImage) -> image::RgbImage {
    let mut colour = DynamicImage::from(image).to_rgb8();
    colour.pixels_mut().for_each(|pixel| pixel[2] /= 2);
    colour
}

/// Writes a small data set under its name.
pub fn write(here: &Workspace, name: Name) {
    match name {
        Name::Mnist | Name::FashionMnist => {
            for (prefix, images) in [("train", 0..90_u32), ("t10k", 90..120)] {
                let header = |dims: &[u32]| {
                    [0x800 + dims.len() as u32]
                        .iter()
                        .chain(dims)
                        .flat_map(|word| word.to_be_bytes())
                        .collect::<Vec<u8>>()
                };
                let (count, pixels) =
                    (images.len() as u32, images.clone().flat_map(|index| sample(28, index).into_raw()));
                here.write(
                    format!("{name}/{prefix}-images-idx3-ubyte.gz"),
                    gzip(&[header(&[count, 28, 28]), pixels.collect()].concat()),
                );
                here.write(
                    format!("{name}/{prefix}-labels-idx1-ubyte"),
                    [header(&[count]), images.map(|index| index as u8 % 3).collect()].concat(),
                );
            }
        }
        Name::Cifar10 => {
            for (batch, file) in
                (0..).zip((1..=5).map(|batch| format!("data_batch_{batch}")).chain([String::from("test_batch")]))
            {
                let record = |index| {
                    [
                        vec![index as u8 % 3],
                        sample(32, index).repeat(2),
                        sample(32, index).iter().map(|level| level / 2).collect(),
                    ]
                    .concat()
                };
                here.write(
                    format!("{name}/cifar-10-batches-bin/{file}.bin"),
                    (21 * batch..21 * batch + 21).flat_map(record).collect::<Vec<_>>(),
                );
            }
        }
        Name::Folder => (0..90).for_each(|index| {
            colour(sample(32, index))
                .save(here.file(format!("{name}/{}/{index}.png", ["=a", "b", "c"][index as usize % 3])))
                .unwrap()
        }),
        Name::Mvtec => {
            let folders = [("train/good", 0..20), ("test/good", 20..26), ("test/cut", 26..36), ("test/hole", 36..46)];
            for (category, (folder, images)) in
                ["carpet", "nut"].into_iter().flat_map(|category| folders.clone().map(|folder| (category, folder)))
            {
                for index in images {
                    part(96, 96, index, index >= 26)
                        .save(here.file(format!("{name}/{category}/{folder}/{index}.png")))
                        .unwrap();
                    let mask = here.file(format!(
                        "{name}/{category}/{}/{index}_mask.png",
                        folder.replace("test", "ground_truth").replace("train", "unused")
                    ));
                    GrayImage::from_fn(96, 96, |x, y| Luma([u8::from(x.min(y) >= 48)])).save(mask).unwrap();
                }
            }
        }
        Name::Malaria => {
            let cell = |category: &str, r: u32, c: u32| json!({ "category": category, "bounding_box": { "minimum": { "r": r, "c": c }, "maximum": { "r": r + 40, "c": c + 40 } } });
            let smear = |index: u32| {
                part(240, 200, index.into(), true).save(here.file(format!("{name}/images/{index}.png"))).unwrap();
                let cells = [
                    cell("red blood cell", 0, 0),
                    cell("red blood cell", 150, 0),
                    cell(["ring", "schizont", "trophozoite", "gametocyte"][index as usize % 4], 160, 200),
                ];
                json!({ "image": { "pathname": format!("/images/{index}.png") }, "objects": cells })
            };
            for (file, smears) in [("training", 0..32), ("test", 32..40)] {
                here.write(format!("{name}/{file}.json"), json!(smears.map(smear).collect::<Vec<_>>()).to_string());
            }
        }
        Name::Synthetic => {}
    }
}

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
fn truncated_files_and_lying_headers_are_clear_errors() {
    let here = Workspace::new();
    for (name, file, kept, message) in [
        (Name::Mnist, "train-images-idx3-ubyte.gz", 3000, "truncated"),
        (Name::Mnist, "t10k-labels-idx1-ubyte", 20, "its header claims [30] bytes, and it holds fewer"),
        (Name::Cifar10, "cifar-10-batches-bin/data_batch_3.bin", 5000, "data_batch_3.bin: it is truncated"),
        (Name::Malaria, "test.json", 100, "test.json: EOF"),
    ] {
        write(&here, name);
        here.write(format!("{name}/{file}"), &here.read(format!("{name}/{file}"))[..kept]);
        here.fails(&format!("experiment --dataset {name} --data {name} --out out"), 1, message);
    }
    here.fails("experiment --dataset cifar10 --out out", 1, "run `gvae data fetch cifar10`");
}

/// Answers this many requests on the loopback with `body`, claiming `length` bytes.
fn serve(body: Vec<u8>, length: usize, requests: usize) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    std::thread::spawn(move || {
        for mut stream in listener.incoming().take(requests).flatten() {
            BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
            _ = stream.write_all(
                &[
                    format!("HTTP/1.1 200 OK\r\nContent-Length: {length}\r\nConnection: close\r\n\r\n").as_bytes(),
                    &body,
                ]
                .concat(),
            );
        }
    });
    url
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
            files: vec![Archive { file: file.into(), download: Download { url, sha256: sha256.clone() } }],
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
    here.fails(&format!("data fetch mnist --mirror {}", serve(b"not MNIST".to_vec(), 9, 1)), 1, "its SHA-256 is");
    assert_eq!(here.ok("data list").out.matches("not yet in").count(), 5);
}

#[test]
fn a_failed_download_of_pretrained_weights_is_a_clear_error() {
    let here = Workspace::with_parts(32);
    let mut command = here.command("train --normal good --features resnet18 --out m");
    command.env("HF_HUB_CACHE", here.path("hub")).env("HF_ENDPOINT", serve(b"an error page".to_vec(), 13, 1));
    let run = crate::support::finish(command);
    assert!(run.code == 1 && run.err.contains("can also be given as a file"), "{}", run.err);
}
