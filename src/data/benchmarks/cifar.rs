//! CIFAR-10's official binary format: records of a label, then a red, a green and a blue plane.

use std::path::Path;

use super::{Collector, Dataset, Part, SIDE, locate};
use crate::{
    data::Image,
    error::{Context, Result, ensure, error},
    nn::Depth,
};

const CLASSES: [&str; 10] = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"];
const PLANE: usize = SIDE * SIDE;
const RECORD: usize = 1 + 3 * PLANE;

/// The images of a batch file, each with its class.
pub fn parse(bytes: &[u8]) -> Result<Vec<(Image, &'static str)>> {
    ensure!(
        !bytes.is_empty() && bytes.len().is_multiple_of(RECORD),
        Data,
        "it is truncated: {} bytes are not whole records of {RECORD}",
        bytes.len()
    );
    let record = |(index, record): (usize, &[u8])| {
        let class = CLASSES
            .get(usize::from(record[0]))
            .ok_or_else(|| error!(Data, "record {index} has label {}, and the last is 9", record[0]))?;
        let samples: Vec<u8> = (0..3 * PLANE).map(|sample| record[1 + sample % 3 * PLANE + sample / 3]).collect();
        Ok((Image::new([SIDE, SIDE, 3], Depth::U8, &samples), *class))
    };
    bytes.chunks(RECORD).enumerate().map(record).collect()
}

pub(super) fn load(folder: &Path) -> Result<Dataset> {
    let mut collector = Collector::new(SIDE, 3, Depth::U8);
    let training = (1..=5).map(|batch| (format!("data_batch_{batch}.bin"), Part::Train));
    for (name, part) in training.chain([(String::from("test_batch.bin"), Part::Test)]) {
        let bytes = std::fs::read(locate(folder, &[&name]).ok_or_else(|| error!(Data, "there is no {name}"))?)?;
        parse(&bytes)
            .context(name)?
            .into_iter()
            .try_for_each(|(image, class)| collector.add(class, part, None, image))?;
    }
    Ok(collector.one_against_rest())
}
