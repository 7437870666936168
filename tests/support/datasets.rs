//! Small data sets in each benchmark's format, and a server to fetch them from.

use std::{
    io::{BufRead, BufReader, Write},
    net::TcpListener,
};

use gvae::data::benchmarks::Name;
use image::{DynamicImage, GrayImage, Luma};
use serde_json::json;

use super::{Workspace, part};

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Of three classes, the first is good parts and the others have a defect in one corner or another.
pub fn sample(side: u32, index: u32) -> GrayImage {
    let image = part(side, side, index.into(), !index.is_multiple_of(3));
    if index % 3 == 2 { image::imageops::flip_horizontal(&image) } else { image }
}

pub fn colour(image: GrayImage) -> image::RgbImage {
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

/// Answers this many requests on the loopback with `body`, claiming `length` bytes.
pub fn serve(body: Vec<u8>, length: usize, requests: usize) -> String {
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
