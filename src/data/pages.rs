//! Files that hold several images: a TIFF's pages, and an animation's frames. `stack.tif#2` names the second.

use std::{
    io::{BufRead, Seek},
    path::{Path, PathBuf},
    sync::{Arc, Mutex},
    time::SystemTime,
};

use image::{
    AnimationDecoder, DynamicImage, Frames, ImageFormat, ImageReader, ImageResult,
    codecs::{png::PngDecoder, webp::WebPDecoder},
};

use super::decode::{MAX_PIXELS, explain};
use crate::error::{Result, ensure};

/// The file that a path means, and its page from 0 if the path names one. A file that is really called so comes first.
pub fn split(path: &Path) -> (PathBuf, Option<usize>) {
    let page = || {
        let (extension, number) = path.extension().or(path.file_name())?.to_str()?.rsplit_once('#')?;
        let file =
            if path.extension().is_some() { path.with_extension(extension) } else { path.with_file_name(extension) };
        let page = number.parse::<usize>().ok()?.checked_sub(1)?;
        (!path.exists() && file.is_file()).then_some((file, Some(page)))
    };
    page().unwrap_or_else(|| (path.to_owned(), None))
}

/// The one name that all spellings of an image's path share.
pub fn real_path(path: &Path) -> std::io::Result<PathBuf> {
    let (file, page) = split(path);
    Ok(page.into_iter().fold(file.canonicalize()?, |file, page| join(&file, page)))
}

fn join(file: &Path, page: usize) -> PathBuf {
    crate::files::with_suffix(file, &format!("#{}", page + 1))
}

/// A path for each image in a file. One that cannot be read stands for itself, and says why when it is opened.
pub fn all(file: &Path) -> Vec<PathBuf> {
    let count = || {
        let reader = ImageReader::open(file).ok()?.with_guessed_format().ok()?;
        match reader.format()? {
            ImageFormat::Tiff => Some(super::tiff::pages(reader.into_inner()).ok()?.len()),
            format => Some(Animation::of(format, reader.into_inner()).ok()??.frames.len()),
        }
    };
    match file.is_file().then(count).flatten() {
        Some(count @ 2..) => (0..count).map(|page| join(file, page)).collect(),
        _ => vec![file.to_owned()],
    }
}

/// Which of `count` pages is meant. Only a file of one can be opened without saying.
pub(super) fn choose(page: Option<usize>, count: usize) -> Result<usize> {
    ensure!(page.is_some() || count == 1, Image, "it has {count} pages; name one by adding #1 to #{count} to its path");
    let page = page.unwrap_or(0);
    ensure!(page < count, Image, "it has no page {}, only {count}", page + 1);
    Ok(page)
}

pub(super) struct Animation {
    pub frames: Vec<DynamicImage>,
}

fn frames<'a>(format: ImageFormat, reader: impl BufRead + Seek + 'a) -> ImageResult<Option<Frames<'a>>> {
    Ok(match format {
        ImageFormat::Png => {
            let decoder = PngDecoder::with_limits(reader, super::decode::limits())?;
            if decoder.is_apng()? { Some(decoder.apng()?.into_frames()) } else { None }
        }
        ImageFormat::WebP => {
            let decoder = WebPDecoder::new(reader)?;
            let (width, height) = image::ImageDecoder::dimensions(&decoder);
            (decoder.has_animation() && u64::from(width) * u64::from(height) <= MAX_PIXELS)
                .then(|| decoder.into_frames())
        }
        _ => None,
    })
}

impl Animation {
    /// None for a still image.
    pub fn of(format: ImageFormat, reader: impl BufRead + Seek) -> Result<Option<Self>> {
        let Some(source) = frames(format, reader).map_err(explain)? else { return Ok(None) };
        let (mut frames, mut pixels) = (Vec::new(), 0);
        for frame in source {
            let frame = frame.map_err(explain)?.into_buffer();
            pixels += u64::from(frame.width()) * u64::from(frame.height());
            ensure!(
                pixels <= MAX_PIXELS,
                Image,
                "its frames are over the limit of {} megapixels in all",
                MAX_PIXELS / 1_000_000
            );
            frames.push(frame.into());
        }
        Ok(Some(Self { frames }))
    }

    /// [`Self::of`] for a file whose frames are asked for one by one. Each is drawn on the one before, so the last file's are kept.
    pub fn kept(file: &Path, format: ImageFormat, reader: impl BufRead + Seek) -> Result<Option<Arc<Self>>> {
        type Version = (PathBuf, SystemTime, u64);
        static LAST: Mutex<Option<(Version, Arc<Animation>)>> = Mutex::new(None);
        let about = file.metadata()?;
        let version = (file.canonicalize()?, about.modified()?, about.len());
        let mut last = LAST.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if last.as_ref().is_none_or(|(kept, _)| *kept != version) {
            *last = Self::of(format, reader)?.map(|animation| (version, Arc::new(animation)));
        }
        Ok(last.as_ref().map(|(_, animation)| animation.clone()))
    }
}
