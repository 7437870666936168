//! Finding the images in folders, and reading them on all cores.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
    sync::mpsc,
};

use image::{ImageFormat, ImageReader};
use rayon::prelude::*;
use walkdir::{DirEntry, WalkDir};

use super::pages;
use crate::{
    error::{Context, Error, Result, ensure},
    progress::{Progress, Silent},
};

/// Photographs in these formats are reported as unreadable, not passed over as if they were notes.
const OTHER_IMAGE_EXTENSIONS: [&str; 7] = ["heic", "heif", "jxl", "jp2", "dng", "cr2", "nef"];

/// What a heat map's name adds to its image's.
pub const HEAT_MAP_SUFFIX: &str = ".heat.png";
/// Of each kind of file that is passed over.
const NAMES_SHOWN: usize = 3;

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
        || by_contents().unwrap_or(path.is_file())
}

/// Whether a file is named as a heat map.
pub fn is_heat_map(path: &Path) -> bool {
    path.as_os_str().as_encoded_bytes().ends_with(HEAT_MAP_SUFFIX.as_bytes())
}

/// Why an entry of a folder is left out, if it is.
fn objection(entry: &DirEntry) -> Option<String> {
    let path = entry.path();
    if entry.depth() > 0 && entry.file_name().as_encoded_bytes().starts_with(b".") {
        Some(String::from("hidden"))
    } else if entry.file_type().is_dir() {
        None
    } else if is_heat_map(path) {
        Some(String::from("heat maps"))
    } else if entry.file_type().is_file() && is_image(path) {
        None
    } else {
        Some(path.extension().map_or(String::from("no image"), |extension| format!(".{}", extension.display())))
    }
}

/// The images under a folder in order of their names, without hidden files and heat maps. A file stands for itself.
/// One with several pages gives a path for each, from `stack.tif#1`, which [`Image::open`](super::Image::open) takes.
pub fn find_images(path: &Path) -> Result<Vec<PathBuf>> {
    list_images(path, &Silent)
}

/// [`find_images`], with a note of all that it passes over.
pub fn list_images(path: &Path, progress: &dyn Progress) -> Result<Vec<PathBuf>> {
    if !pages::split(path).0.metadata().with_context(|| format!("cannot read {}", path.display()))?.is_dir() {
        return Ok(pages::all(path));
    }
    let mut files = Vec::new();
    let mut passed_over = BTreeMap::<String, Vec<PathBuf>>::new();
    let mut walk = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter();
    while let Some(entry) = walk.next() {
        let (path, objection) = match entry {
            Ok(entry) => {
                let objection = objection(&entry);
                match (entry.file_type().is_dir(), &objection) {
                    (true, None) => continue,
                    (true, Some(_)) => walk.skip_current_dir(),
                    (false, _) => {}
                }
                (entry.into_path(), objection)
            }
            // What cannot be read is reported with the broken images, unless it is a link that is not named like one.
            Err(error) => {
                let path = error.path().unwrap_or(path).to_owned();
                let is_stray_link = path.is_symlink() && !is_image(&path);
                (path, is_stray_link.then(|| String::from("links that lead nowhere or in a circle")))
            }
        };
        objection.map_or(&mut files, |objection| passed_over.entry(objection).or_default()).push(path);
    }
    for (objection, paths) in passed_over {
        let shown = paths.iter().take(NAMES_SHOWN).map(|path| path.display().to_string());
        let more = if paths.len() > NAMES_SHOWN { ", ..." } else { "" };
        progress.note(&format!(
            "passed over {} ({objection}): {}{more}",
            paths.len(),
            Vec::from_iter(shown).join(", ")
        ));
    }
    ensure!(!files.is_empty(), Data, "there are no images in {}", path.display());
    Ok(files.par_iter().flat_map_iter(|file| pages::all(file)).collect())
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
