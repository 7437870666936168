//! From an image file to plain grey or colour pixels, upright and opaque.

use std::{
    io::{BufRead, Cursor, Seek},
    path::Path,
    sync::Arc,
};

use image::{DynamicImage, ImageBuffer, ImageDecoder, ImageError, ImageFormat, ImageReader};

use super::{
    Image,
    pages::{self, Pages},
    tiff,
};
use crate::{
    error::{Context, Error, Result, bail, ensure, error},
    nn::Depth,
};

/// The most pixels in an image.
pub const MAX_PIXELS: u64 = 100_000_000;
/// The longest side of an image.
pub const MAX_SIDE: u32 = 65_000;
const SUPPORTED: &str = "gvae reads PNG, JPEG, TIFF, BMP and WebP";

/// However it is made, an image whose colours are all grey has one channel, and one in 16 bits whose levels all fit 8 has 8.
impl Image {
    /// Decodes a file by its contents, whatever its name. If it has several pages, `stack.tif#2` is the second.
    pub fn open(path: &Path) -> Result<Self> {
        open(path).and_then(Decoded::flatten).with_context(|| path.display())
    }

    /// Decodes the bytes of a file of one page.
    pub fn decode(bytes: &[u8]) -> Result<Self> {
        read(ImageReader::new(Cursor::new(bytes)), None)?.flatten()
    }

    /// From `[height, width, channels]` samples: grey with 1 channel, or red, green and blue with 3.
    pub fn from_u8(shape: [usize; 3], samples: &[u8]) -> Result<Self> {
        let [height, width] = check_samples(shape, samples.len())?;
        let image = match shape[2] {
            1 => ImageBuffer::from_raw(width, height, samples.to_vec()).map(DynamicImage::ImageLuma8),
            _ => ImageBuffer::from_raw(width, height, samples.to_vec()).map(DynamicImage::ImageRgb8),
        };
        flatten(&image.expect("the samples fill the image"))
    }

    /// [`Self::from_u8`] with 16 bits.
    pub fn from_u16(shape: [usize; 3], samples: &[u16]) -> Result<Self> {
        let [height, width] = check_samples(shape, samples.len())?;
        let image = match shape[2] {
            1 => ImageBuffer::from_raw(width, height, samples.to_vec()).map(DynamicImage::ImageLuma16),
            _ => ImageBuffer::from_raw(width, height, samples.to_vec()).map(DynamicImage::ImageRgb16),
        };
        flatten(&image.expect("the samples fill the image"))
    }
}

/// The height and width, if they are within the limits and so many samples fill them.
fn check_samples(shape @ [height, width, channels]: [usize; 3], samples: usize) -> Result<[u32; 2]> {
    let size = [height, width].map(|side| u32::try_from(side).unwrap_or(u32::MAX));
    check_size(size[1], size[0])?;
    let fits = matches!(channels, 1 | 3) && samples == height * width * channels;
    ensure!(fits, Usage, "{samples} samples are not a grey or colour image of {shape:?}");
    Ok(size)
}

/// An image as its file has it, but upright.
pub(super) struct Decoded {
    pub image: DynamicImage,
    /// Whether its one channel of 16 bits is signed, which the image crate cannot say.
    pub signed: bool,
}

impl From<DynamicImage> for Decoded {
    fn from(image: DynamicImage) -> Self {
        Self { image, signed: false }
    }
}

impl Decoded {
    fn flatten(self) -> Result<Image> {
        match self.image.as_luma16() {
            Some(levels) if self.signed && levels.iter().any(|level| level.cast_signed() < 0) => {
                Ok(Image::new([levels.height() as usize, levels.width() as usize, 1], Depth::I16, levels))
            }
            _ => flatten(&self.image),
        }
    }
}

pub(super) fn open(path: &Path) -> Result<Decoded> {
    let (file, page) = pages::split(path);
    read(ImageReader::open(&file)?, page.map(|page| (file.as_path(), page)))
}

pub(super) fn limits() -> image::Limits {
    let mut limits = image::Limits::default();
    limits.max_alloc = Some(16 * MAX_PIXELS);
    limits
}

pub(super) fn upright(mut decoder: impl ImageDecoder) -> Result<DynamicImage> {
    check_size(decoder.dimensions().0, decoder.dimensions().1)?;
    let orientation = decoder.orientation().map_err(explain)?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(explain)?;
    image.apply_orientation(orientation);
    Ok(image)
}

/// `named` is the file and its page, if one was named.
fn read(reader: ImageReader<impl BufRead + Seek>, named: Option<(&Path, usize)>) -> Result<Decoded> {
    let reader = reader.with_guessed_format()?;
    let format = reader.format().filter(ImageFormat::reading_enabled);
    let mut file = reader.into_inner();
    ensure!(!file.fill_buf()?.is_empty(), Image, "the file is empty");
    let format = format.ok_or_else(|| error!(Image, "its format is not supported; {SUPPORTED}"))?;
    let pages = match named {
        Some((path, _)) => Pages::kept(path, format, &mut file)?,
        None => Arc::new(Pages::of(format, &mut file)?),
    };
    let page = pages.choose(named.map(|(_, page)| page))?;
    file.rewind()?;
    match &*pages {
        Pages::One => still(format, file).map(Decoded::from),
        Pages::Directories(directories) => tiff::decode(file, directories[page]),
        Pages::Frames(frames) => frames[page].clone().map(Decoded::from),
    }
}

/// A file's one image, or the first of an animation.
pub(super) fn still(format: ImageFormat, mut file: impl BufRead + Seek) -> Result<DynamicImage> {
    let mut reader = ImageReader::with_format(&mut file, format);
    reader.limits(limits());
    let image = upright(reader.into_decoder().map_err(explain)?);
    if format == ImageFormat::Jpeg {
        let mut bytes = Vec::new();
        file.rewind()?;
        file.read_to_end(&mut bytes)?;
        ensure!(jpeg_is_complete(&bytes), Image, "the JPEG is truncated");
    }
    image
}

pub(super) fn check_size(width: u32, height: u32) -> Result<()> {
    ensure!(width > 0 && height > 0, Image, "it has no pixels");
    ensure!(
        u64::from(width) * u64::from(height) <= MAX_PIXELS && width.max(height) <= MAX_SIDE,
        Image,
        "it is {width} x {height}, over the limit of {} megapixels and {MAX_SIDE} pixels a side",
        MAX_PIXELS / 1_000_000
    );
    Ok(())
}

pub(super) fn explain(error: ImageError) -> Error {
    match error {
        ImageError::Unsupported(error) => error!(Image, "{error}; save it as PNG"),
        other => error!(Image, "it is truncated or damaged ({})", other.to_string().trim()),
    }
}

/// The JPEG decoder fills a missing end with grey and reports nothing, which would pass for a defect.
fn jpeg_is_complete(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xda;
    const END_OF_IMAGE: [u8; 2] = [0xff, 0xd9];
    let mut at = 2;
    // Segments are skipped by their length, since a thumbnail inside one has an end marker of its own.
    while let Some(&[first, marker, high, low]) = bytes.get(at..at + 4) {
        match (first, marker) {
            (0xff, START_OF_SCAN) => return bytes[at..].windows(2).any(|pair| pair == END_OF_IMAGE),
            (0xff, 0xc0..=0xfe) => at += 2 + usize::from(u16::from_be_bytes([high, low])),
            _ => at += 1,
        }
    }
    false
}

/// Lays the image over white: the colour under a transparent pixel is whatever the editor left there.
fn flatten(image: &DynamicImage) -> Result<Image> {
    let (colour, size) = (image.color(), [image.height() as usize, image.width() as usize]);
    let stored = usize::from(colour.channel_count());
    let depth = match usize::from(colour.bytes_per_pixel()) / stored {
        1 => Depth::U8,
        2 => Depth::U16(u16::MAX),
        _ => Depth::F32,
    };
    let mut image =
        Image { height: size[0], width: size[1], channels: stored, depth, bytes: image.as_bytes().to_vec() };
    if depth == Depth::F32 && image.levels().any(|level| !(0.0..=1.0).contains(&level)) {
        bail!(Image, "its floating-point samples go outside 0 to 1; save it with 16 bits");
    }
    let pixels = 0..size[0] * size[1];
    let grey = stored < 3
        || pixels.clone().all(|pixel| (1..3).all(|c| image.level(stored * pixel + c) == image.level(stored * pixel)));
    let channels = if grey { 1 } else { 3 };
    if channels != stored || depth == Depth::F32 {
        let (white, source) = (depth.white() as f32, &image);
        let opacity =
            |pixel: usize| if colour.has_alpha() { source.level(stored * pixel + stored - 1) / white } else { 1.0 };
        let level = |pixel: usize, c: usize| {
            (white + (source.level(stored * pixel + c) - white) * opacity(pixel)) * (65_535.0 / white)
        };
        let samples: Vec<u16> =
            pixels.flat_map(|pixel| (0..channels).map(move |c| (level(pixel, c) + 0.5) as u16)).collect();
        image = Image::new([size[0], size[1], channels], Depth::U16(u16::MAX), &samples);
    }
    if depth == Depth::U8 && image.depth == Depth::U8 {
        return Ok(image);
    }
    if depth == Depth::U8 || image.levels().all(|level| level % 257.0 == 0.0) {
        let samples: Vec<u8> = image.levels().map(|level| (level / 257.0 + 0.5) as u8).collect();
        image = Image::new([size[0], size[1], channels], Depth::U8, &samples);
    } else if depth == Depth::F32 {
        // Floats have their white at 1, whatever the white of a model's 16-bit images.
        image = Image::new([size[0], size[1], channels], Depth::F32, &Vec::from_iter(image.values()));
    }
    Ok(image)
}
