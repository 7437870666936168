//! Finding the images in folders, and reading them on all cores.

use std::{
    path::{Path, PathBuf},
    sync::mpsc,
};

use image::{ImageFormat, ImageReader};
use rayon::prelude::*;
use walkdir::WalkDir;

use crate::error::{Context, Error, Result, ensure};

/// Photographs in these formats are reported as unreadable, not passed over as if they were notes.
const OTHER_IMAGE_EXTENSIONS: [&str; 7] = ["heic", "heif", "jxl", "jp2", "dng", "cr2", "nef"];

fn is_image(path: &Path) -> bool {
    let extension = path.extension().map(|extension| extension.to_string_lossy().to_lowercase()).unwrap_or_default();
    let by_contents = || -> Result<bool> {
        let reader = ImageReader::open(path)?.with_guessed_format()?;
        // BMP's signature is two letters, which a text can start with too.
        Ok(match reader.format().filter(ImageFormat::reading_enabled) {
            Some(ImageFormat::Bmp) => reader.into_dimensions().is_ok(),
            format => format.is_some(),
        })
    };
    ImageFormat::from_extension(&extension).is_some()
        || OTHER_IMAGE_EXTENSIONS.contains(&extension.as_str())
        || by_contents().unwrap_or(false)
}

/// The images under a folder in order of their names, without hidden files. A file stands for itself.
pub fn find_images(path: &Path) -> Result<Vec<PathBuf>> {
    if !path.metadata().with_context(|| format!("cannot read {}", path.display()))?.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    let mut images = Vec::new();
    for entry in
        walk.filter_entry(|entry| entry.depth() == 0 || !entry.file_name().as_encoded_bytes().starts_with(b"."))
    {
        match entry {
            Ok(entry) => {
                images.extend(entry.file_type().is_file().then(|| entry.into_path()).filter(|path| is_image(path)))
            }
            // A dangling link is reported with the broken images if it is named like one.
            Err(error) if error.path().is_some_and(|path| path.is_symlink()) => {
                images.extend(error.path().filter(|path| is_image(path)).map(Path::to_owned))
            }
            Err(error) => {
                return Err(std::io::Error::from(error)).with_context(|| format!("cannot read {}", path.display()));
            }
        }
    }
    ensure!(!images.is_empty(), Data, "there are no images in {}", path.display());
    Ok(images)
}

/// An image's mask: beside it as `NAME_mask`, or at the place under `masks.1` that it has under `masks.0`,
/// or in MVTec's `ground_truth`.
pub fn find_mask(image: &Path, masks: Option<(&Path, &Path)>) -> Option<PathBuf> {
    let (own, name) = (image.parent()?, image.file_stem()?);
    let in_mvtec =
        || Some(std::path::absolute(image).ok()?.ancestors().nth(3)?.join("ground_truth").join(own.file_name()?));
    let apart =
        masks.map(|(images, masks)| masks.join(own.strip_prefix(images).unwrap_or(Path::new("")))).or_else(in_mvtec);
    let places = apart.iter().flat_map(|folder| [(folder.as_path(), "_mask"), (folder, "")]).chain([(own, "_mask")]);
    let names = |(folder, suffix): (&Path, &str)| {
        ["png", "PNG", "bmp", "tif", "tiff"]
            .map(|extension| crate::files::with_suffix(&folder.join(name), &format!("{suffix}.{extension}")))
    };
    places.flat_map(names).find(|mask| mask.is_file() && mask != image)
}

/// Applies `make` to the items on all cores, a few ahead of `take`, which gets the results in order.
pub fn each_in_order<I: Sync, T: Send, E: From<Error>>(
    items: &[I],
    make: impl Fn(&I) -> T + Sync,
    mut take: impl FnMut(usize, T) -> Result<(), E>,
) -> Result<(), E> {
    let ahead = 4 * rayon::current_num_threads();
    let (sender, results) = mpsc::sync_channel(1);
    std::thread::scope(|scope| {
        let make = &make;
        std::thread::Builder::new()
            .spawn_scoped(scope, move || {
                items
                    .chunks(ahead)
                    .try_for_each(|chunk| sender.send(chunk.par_iter().map(make).collect::<Vec<_>>()))
                    .is_ok()
            })
            .map_err(Error::from)?;
        results.into_iter().flatten().enumerate().try_for_each(|(index, result)| take(index, result))
    })
}
