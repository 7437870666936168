//! The IDX files of MNIST and Fashion-MNIST.

use std::{fs::File, io::Read, path::Path};

use flate2::read::GzDecoder;
use rayon::prelude::*;

use super::{Collector, Dataset, Part, SIDE, locate};
use crate::{
    data::Image,
    error::{Context, Result, ensure, error},
    nn::Depth,
};

const MOST_BYTES: usize = 1 << 30;
const UNSIGNED_BYTES: u8 = 8;

/// The dimensions and the bytes of an array. Memory follows what the file holds, never what its header claims.
pub fn parse<const RANK: usize>(mut reader: impl Read) -> Result<([usize; RANK], Vec<u8>)> {
    let mut word = || {
        let mut bytes = [0; 4];
        reader.read_exact(&mut bytes).context("it ends inside its header").map(|()| bytes)
    };
    ensure!(word()? == [0, 0, UNSIGNED_BYTES, RANK as u8], Data, "it is not an IDX file of bytes in {RANK} dimensions");
    let mut dims = [0; RANK];
    for dim in &mut dims {
        *dim = u32::from_be_bytes(word()?) as usize;
    }
    let len = dims.iter().fold(1_usize, |len, &dim| len.saturating_mul(dim));
    ensure!((1..=MOST_BYTES).contains(&len), Data, "its header claims {dims:?} bytes, and the limit is 1 GiB");
    let mut bytes = Vec::new();
    reader.take(len as u64 + 1).read_to_end(&mut bytes).context("it is truncated or damaged")?;
    ensure!(
        bytes.len() == len,
        Data,
        "its header claims {dims:?} bytes, and it holds {}",
        if bytes.len() < len { "fewer" } else { "more" }
    );
    Ok((dims, bytes))
}

/// The images of one IDX file, each with its label from another.
pub fn labelled(images: impl Read, labels: impl Read) -> Result<impl Iterator<Item = (Image, u8)>> {
    let ([count, height, width], pixels) = parse(images).context("in the images")?;
    let ([labelled], labels) = parse(labels).context("in the labels")?;
    ensure!(count == labelled, Data, "there are {count} images and {labelled} labels");
    let image = move |index: usize| {
        Image::new([height, width, 1], Depth::U8, &pixels[index * height * width..][..height * width])
    };
    Ok((0..count).map(image).zip(labels))
}

fn open(folder: &Path, name: &str) -> Result<Box<dyn Read>> {
    let path = locate(folder, &[name, &format!("{name}.gz"), &name.replace("-idx", ".idx")])
        .ok_or_else(|| error!(Data, "there is no {name} or {name}.gz"))?;
    let file = File::open(&path)?;
    Ok(if path.extension().is_some_and(|extension| extension == "gz") {
        Box::new(GzDecoder::new(file))
    } else {
        Box::new(file)
    })
}

pub(super) fn load(folder: &Path) -> Result<Dataset> {
    let mut collector = Collector::new(SIDE, 1, Depth::U8);
    for (prefix, part) in [("train", Part::Train), ("t10k", Part::Test)] {
        let [images, labels] =
            ["images-idx3", "labels-idx1"].map(|kind| open(folder, &format!("{prefix}-{kind}-ubyte")));
        let mut images = labelled(images?, labels?).with_context(|| format!("in the {prefix} files"))?;
        while let batch = Vec::from_iter(images.by_ref().take(4096))
            && !batch.is_empty()
        {
            let resized: Vec<_> =
                batch.par_iter().map(|(image, _)| image.converted([SIDE; 2], 1, u16::MAX).rounded()).collect();
            for (image, (_, label)) in resized.into_iter().zip(batch) {
                collector.add(&label.to_string(), part, None, image)?;
            }
        }
    }
    Ok(collector.one_against_rest())
}
