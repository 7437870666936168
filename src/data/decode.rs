//! From an image file to plain grey or colour pixels, upright and opaque.

use std::{fs, path::Path};

use anyhow::{Context, Result, bail, ensure};
use image::{DynamicImage, ImageDecoder, ImageError, ImageFormat, ImageReader};

use super::Image;
use crate::nn::Depth;

/// The most pixels in an image.
pub const MAX_PIXELS: u64 = 100_000_000;
/// The longest side of an image.
pub const MAX_SIDE: u32 = 65_000;
const SUPPORTED: &str = "gvae reads PNG, JPEG, TIFF, BMP and WebP";

/// Decodes a file by its contents, whatever its name. An image whose colours are all grey comes
/// back with one channel, and one in 16 bits whose levels all fit 8 comes back in 8.
pub fn decode(path: &Path) -> Result<Image> {
    read(path).with_context(|| path.display().to_string())
}

fn read(path: &Path) -> Result<Image> {
    let mut reader = ImageReader::open(path)?.with_guessed_format()?;
    ensure!(fs::metadata(path)?.len() > 0, "the file is empty");
    let format = reader
        .format()
        .filter(ImageFormat::reading_enabled)
        .with_context(|| format!("its format is not supported; {SUPPORTED}"))?;
    let mut limits = image::Limits::default();
    limits.max_alloc = Some(16 * MAX_PIXELS);
    reader.limits(limits);
    let mut decoder = match reader.into_decoder() {
        Err(ImageError::Unsupported(_)) if format == ImageFormat::Tiff => {
            return flatten(&super::tiff::decode(fs::read(path)?)?);
        }
        decoder => decoder.map_err(explain)?,
    };
    check_size(decoder.dimensions().0, decoder.dimensions().1)?;
    ensure!(format != ImageFormat::Jpeg || jpeg_is_complete(&fs::read(path)?), "the JPEG is truncated");
    let orientation = decoder.orientation().map_err(explain)?;
    let mut image = DynamicImage::from_decoder(decoder).map_err(explain)?;
    image.apply_orientation(orientation);
    flatten(&image)
}

pub(super) fn check_size(width: u32, height: u32) -> Result<()> {
    ensure!(width > 0 && height > 0, "it has no pixels");
    ensure!(
        u64::from(width) * u64::from(height) <= MAX_PIXELS && width.max(height) <= MAX_SIDE,
        "it is {width} x {height}, over the limit of {} megapixels and {MAX_SIDE} pixels a side",
        MAX_PIXELS / 1_000_000
    );
    Ok(())
}

fn explain(error: ImageError) -> anyhow::Error {
    match error {
        ImageError::Unsupported(error) => anyhow::anyhow!("{error}; save it as PNG"),
        other => anyhow::anyhow!("it is truncated or damaged ({})", other.to_string().trim()),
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
        bail!("its floating-point samples go outside 0 to 1; save it with 16 bits");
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
    }
    Ok(image)
}
