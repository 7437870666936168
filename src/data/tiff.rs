//! The TIFFs that the image crate refuses: with a palette, grey with alpha, and grey in other sample types.

use std::io::Cursor;

use image::{DynamicImage, ImageBuffer, metadata::Orientation};
use tiff::{
    decoder::{Decoder, DecodingResult, Limits},
    tags::{ByteOrder, Tag},
};

use crate::error::{Result, bail, ensure, error};

fn damaged(error: tiff::TiffError) -> crate::Error {
    error!(Image, "{error}")
}

const GREY: u16 = 1;
const PALETTE: u16 = 3;

/// The tiff crate does not read a palette image either, but it reads the indices once the file calls them grey levels.
fn relabel_as_grey(bytes: &mut [u8], order: ByteOrder, directory: usize) -> Option<()> {
    let (entry, value_at): ([u8; 10], usize) = match order {
        ByteOrder::LittleEndian => ([6, 1, 3, 0, 1, 0, 0, 0, 3, 0], 8),
        ByteOrder::BigEndian => ([1, 6, 0, 3, 0, 0, 0, 1, 0, 3], 9),
    };
    bytes
        .get_mut(directory + 2..)?
        .chunks_exact_mut(12)
        .find(|field| field.starts_with(&entry))
        .map(|field| field[value_at] = GREY as u8)
}

pub(super) fn decode(mut bytes: Vec<u8>) -> Result<DynamicImage> {
    let mut tags = Decoder::new(Cursor::new(&bytes)).map_err(damaged)?;
    let (width, height) = tags.dimensions().map_err(damaged)?;
    super::decode::check_size(width, height)?;
    let mut first = |tag| {
        Result::<_>::Ok(
            tags.find_tag_unsigned_vec::<u16>(tag)
                .map_err(damaged)?
                .and_then(|values| values.first().copied())
                .unwrap_or(1),
        )
    };
    let (colours, samples, bits) =
        (first(Tag::PhotometricInterpretation)?, first(Tag::SamplesPerPixel)?, usize::from(first(Tag::BitsPerSample)?));
    let orientation = Orientation::from_exif(first(Tag::Orientation)? as u8).unwrap_or(Orientation::NoTransforms);
    ensure!(
        matches!((colours, samples, first(Tag::PlanarConfiguration)?), (GREY | PALETTE, 1, _) | (GREY, 2, 1)),
        Image,
        "its colour model is not supported; save it as PNG"
    );
    let palette = (colours == PALETTE).then(|| tags.get_tag_u16_vec(Tag::ColorMap)).transpose().map_err(damaged)?;
    let (order, directory) = (tags.byte_order(), tags.ifd_pointer().map_or(0, |pointer| pointer.0 as usize));
    if palette.is_some() {
        relabel_as_grey(&mut bytes, order, directory)
            .ok_or_else(|| error!(Image, "its palette is not supported; save it as PNG"))?;
    }

    let (row, mut limits) = (width as usize * usize::from(samples), Limits::default());
    limits.decoding_buffer_size = 8 * super::decode::MAX_PIXELS as usize;
    let (levels, white): (Vec<u16>, u16) =
        match Decoder::new(Cursor::new(&bytes)).map_err(damaged)?.with_limits(limits).read_image().map_err(damaged)? {
            DecodingResult::U8(packed) if matches!(bits, 1 | 2 | 4 | 8) => {
                let white = (1 << bits) - 1;
                let level =
                    |line: &[u8], nth: usize| u16::from(line[nth * bits / 8] >> (8 - bits - nth * bits % 8)) & white;
                (
                    packed
                        .chunks_exact((row * bits).div_ceil(8))
                        .flat_map(|line| (0..row).map(move |nth| level(line, nth)))
                        .collect(),
                    white,
                )
            }
            DecodingResult::U16(levels) if bits == 16 => (levels, u16::MAX),
            DecodingResult::I16(levels) if levels.iter().all(|&level| level >= 0) => {
                (levels.into_iter().map(i16::cast_unsigned).collect(), u16::MAX)
            }
            DecodingResult::F32(values) if values.iter().all(|value| (0.0..=1.0).contains(value)) => {
                (values.iter().map(|value| (value * 65_535.0 + 0.5) as u16).collect(), u16::MAX)
            }
            _ => {
                bail!(Image, "its samples are negative, over 1 as floats, or of an unusual size; save it with 16 bits")
            }
        };
    let image = if let Some(palette) = palette {
        let entries = usize::from(white) + 1;
        ensure!(palette.len() == 3 * entries, Image, "its palette is damaged");
        let colours = levels
            .iter()
            .flat_map(|&index| [0, 1, 2].map(|channel| (palette[channel * entries + usize::from(index)] >> 8) as u8));
        ImageBuffer::from_raw(width, height, colours.collect()).map(DynamicImage::ImageRgb8)
    } else {
        let full = levels.into_iter().map(|level| level * (u16::MAX / white)).collect();
        if samples == 1 {
            ImageBuffer::from_raw(width, height, full).map(DynamicImage::ImageLuma16)
        } else {
            ImageBuffer::from_raw(width, height, full).map(DynamicImage::ImageLumaA16)
        }
    };
    let mut image = image.ok_or_else(|| error!(Image, "it is truncated"))?;
    image.apply_orientation(orientation);
    Ok(image)
}
