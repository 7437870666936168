//! The sample of Fashion-MNIST inside the binary. `datasets/README.md` has its credit and licence.

use std::path::{Path, PathBuf};

use flate2::read::GzDecoder;

use super::idx;
use crate::{
    data::Image,
    error::{Context, Result, ensure},
};

const CLASSES: [&str; 10] =
    ["t-shirt", "trouser", "pullover", "dress", "coat", "sandal", "shirt", "sneaker", "bag", "ankle-boot"];
const NORMAL: u8 = 9;

/// Writes `train` and `test` folders of PNGs. Ankle boots are normal; the abnormal training images
/// are bags, and the abnormal test images are of all nine other classes. Returns each part's normal and abnormal folder.
pub fn unpack(folder: &Path) -> Result<[[PathBuf; 2]; 2]> {
    let parts: [(&str, &[u8], &[u8]); 2] = [
        (
            "train",
            include_bytes!("../../../datasets/demo/train-images.gz"),
            include_bytes!("../../../datasets/demo/train-labels.gz"),
        ),
        (
            "test",
            include_bytes!("../../../datasets/demo/test-images.gz"),
            include_bytes!("../../../datasets/demo/test-labels.gz"),
        ),
    ];
    let folders = parts.map(|(part, ..)| ["normal", "abnormal"].map(|class| folder.join(part).join(class)));
    for ((_, images, labels), folders) in parts.into_iter().zip(&folders) {
        folders.iter().try_for_each(|folder| {
            std::fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))
        })?;
        for (index, (image, label)) in idx::labelled(GzDecoder::new(images), GzDecoder::new(labels))?.enumerate() {
            let path =
                folders[usize::from(label != NORMAL)].join(format!("{}-{index:04}.png", CLASSES[usize::from(label)]));
            if path.exists() {
                ensure!(
                    Image::open(&path).is_ok_and(|there| there == image),
                    Data,
                    "{} is another file, and this would replace it",
                    path.display()
                );
                continue;
            }
            image
                .to_display()
                .save(&path)
                .map_err(std::io::Error::other)
                .with_context(|| format!("cannot write {}", path.display()))?;
        }
    }
    Ok(folders)
}
