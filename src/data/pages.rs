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
use crate::error::{Result, ensure, error};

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

pub(super) fn join(file: &Path, page: usize) -> PathBuf {
    crate::files::with_suffix(file, &format!("#{}", page + 1))
}

/// A path for each image in a file. One that cannot be read stands for itself, and says why when it is opened.
pub fn all(file: &Path) -> Vec<PathBuf> {
    let count = || {
        let reader = ImageReader::open(file).ok()?.with_guessed_format().ok()?;
        Some(Pages::of(reader.format()?, reader.into_inner()).ok()?.count())
    };
    match file.is_file().then(count).flatten() {
        Some(count @ 2..) => (0..count).map(|page| join(file, page)).collect(),
        _ => vec![file.to_owned()],
    }
}

/// What a file holds.
pub(super) enum Pages {
    One,
    /// Where each directory of a TIFF is.
    Directories(Vec<u64>),
    /// An animation's, up to the first that cannot be read.
    Frames(Vec<Result<DynamicImage>>),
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

impl Pages {
    pub fn of(format: ImageFormat, mut reader: impl BufRead + Seek) -> Result<Self> {
        if format == ImageFormat::Tiff {
            return super::tiff::pages(reader).map(Self::Directories);
        }
        let Some(source) = frames(format, &mut reader).map_err(explain)? else { return Ok(Self::One) };
        let (mut frames, mut pixels) = (Vec::new(), 0);
        for frame in source {
            pixels += frame
                .as_ref()
                .map_or(0, |frame| u64::from(frame.buffer().width()) * u64::from(frame.buffer().height()));
            ensure!(
                pixels <= MAX_PIXELS,
                Image,
                "its frames are over the limit of {} megapixels in all",
                MAX_PIXELS / 1_000_000
            );
            let lost = |cause| {
                error!(Image, "this and any later frames cannot be read ({cause}); save them as files, or as a TIFF")
            };
            frames.push(frame.map(|frame| frame.into_buffer().into()).map_err(lost));
            if frames.last().is_some_and(Result::is_err) {
                break;
            }
        }
        // The image crate reads no frames of 16 bits, but it does read the still image that comes first.
        if matches!(frames[..], [Err(_)]) {
            reader.rewind()?;
            frames.insert(0, super::decode::still(format, reader));
        }
        Ok(Self::Frames(frames))
    }

    /// [`Self::of`] for a file whose pages are asked for one by one. Each is found from the one before, so those of the last two files, an image's and its mask's, are kept.
    pub fn kept(file: &Path, format: ImageFormat, reader: impl BufRead + Seek) -> Result<Arc<Self>> {
        type Version = (PathBuf, SystemTime, u64);
        static LAST: Mutex<Vec<(Version, Arc<Pages>)>> = Mutex::new(Vec::new());
        let about = file.metadata()?;
        let version = (file.canonicalize()?, about.modified()?, about.len());
        let mut last = LAST.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
        if let Some((_, pages)) = last.iter().find(|(kept, _)| *kept == version) {
            return Ok(pages.clone());
        }
        last.truncate(1);
        let pages = Arc::new(Self::of(format, reader)?);
        last.insert(0, (version, pages.clone()));
        Ok(pages)
    }

    fn count(&self) -> usize {
        match self {
            Self::One => 1,
            Self::Directories(directories) => directories.len(),
            Self::Frames(frames) => frames.len(),
        }
    }

    /// Which page is meant. Only a file of one can be opened without saying.
    pub fn choose(&self, page: Option<usize>) -> Result<usize> {
        let count = self.count();
        ensure!(
            page.is_some() || count <= 1,
            Image,
            "it has {count} pages; name one by adding #1 to #{count} to its path"
        );
        let page = page.unwrap_or(0);
        ensure!(page < count, Image, "it has no page {}, only {count}", page + 1);
        Ok(page)
    }
}
