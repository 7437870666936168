//! A TIFF's pages, and the kinds that the image crate refuses or rounds down: with a palette, CMYK, and grey with alpha or in other sample types.

use std::io::{self, BufReader, Read, Seek, SeekFrom};

use image::{DynamicImage, ImageBuffer, ImageError, ImageFormat, ImageReader, metadata::Orientation};
use tiff::{
    decoder::{Decoder, DecodingResult, Limits},
    tags::{ByteOrder, IfdPointer, Tag},
};

use super::decode::{self, Decoded, MAX_PIXELS};
use crate::error::{Error, Result, bail, ensure, error};

const GREY: u16 = 1;
const PALETTE: u16 = 3;
const CMYK: u16 = 5;
const PLANES_APART: u16 = 2;
/// The bits of `NewSubfileType` that mark a thumbnail, a level of a pyramid, or a transparency mask.
const NO_PAGE: u32 = 0b101;

fn damaged(error: tiff::TiffError) -> Error {
    error!(Image, "it is truncated or damaged ({error})")
}

/// A file as it would be with a few other bytes.
struct Patched<R> {
    file: R,
    patches: Vec<(u64, u8)>,
}

impl<R: Read + Seek> Read for Patched<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let start = self.file.stream_position()?;
        let count = self.file.read(buffer)?;
        for &(at, byte) in self.patches.iter().filter(|(at, _)| (start..start + count as u64).contains(at)) {
            buffer[(at - start) as usize] = byte;
        }
        Ok(count)
    }
}

impl<R: Seek> Seek for Patched<R> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to)
    }
}

impl<R: Read + Seek> Patched<R> {
    fn rewound(&mut self) -> Result<BufReader<&mut Self>> {
        self.rewind()?;
        Ok(BufReader::new(self))
    }

    /// Makes the header point to another directory, since decoders read only the first.
    fn start_at(&mut self, directory: u64) -> Result<()> {
        let mut header = [0; 4];
        self.rewound()?.read_exact(&mut header)?;
        // A BigTIFF's version is 43, and its pointers are twice as long.
        let len = if header.contains(&43) { 8 } else { 4 };
        let mut pointer = directory.to_le_bytes()[..len].to_vec();
        if header[0] == b'M' {
            pointer.reverse();
        }
        self.patches.extend((len as u64..).zip(pointer));
        Ok(())
    }

    /// The tiff crate does not read a palette image, but it reads the indices once the file calls them grey levels.
    fn relabel_as_grey(&mut self, order: ByteOrder, directory: u64) -> Result<()> {
        let (entry, value_at): ([u8; 10], u64) = match order {
            ByteOrder::LittleEndian => ([6, 1, 3, 0, 1, 0, 0, 0, 3, 0], 8),
            ByteOrder::BigEndian => ([1, 6, 0, 3, 0, 0, 0, 1, 0, 3], 9),
        };
        let mut fields = Vec::new();
        self.seek(SeekFrom::Start(directory + 2))?;
        // Fields are in the order of their tags, and few come before this one.
        self.take(12 * 16).read_to_end(&mut fields)?;
        let place = fields.chunks(12).position(|field| field.starts_with(&entry));
        let place = place.ok_or_else(|| error!(Image, "its palette is not supported; save it as PNG"))?;
        self.patches.push((directory + 2 + 12 * place as u64 + value_at, GREY as u8));
        Ok(())
    }
}

/// Where each page's directory is.
pub(super) fn pages(file: impl Read + Seek) -> Result<Vec<u64>> {
    let mut decoder = Decoder::new(file).map_err(damaged)?;
    let first = decoder.ifd_pointer();
    let (mut next, mut pages, mut seen) = (first, Vec::new(), std::collections::HashSet::new());
    while let Some(pointer @ IfdPointer(at)) = next.filter(|pointer| seen.insert(pointer.0)) {
        let Ok(directory) = decoder.read_directory(pointer) else {
            // It says what is wrong when it is decoded, and the pages before it are not lost.
            pages.push(at);
            break;
        };
        let kind = decoder.read_directory_tags(&directory).find_tag_unsigned::<u32>(Tag::NewSubfileType);
        if kind.map_err(damaged)?.unwrap_or(0) & NO_PAGE == 0 {
            pages.push(at);
        }
        next = directory.next();
    }
    Ok(if pages.is_empty() { Vec::from_iter(first.map(|pointer| pointer.0)) } else { pages })
}

/// The first value of a tag, or 1, which is the default of all that are read here.
fn first(tags: &mut Decoder<impl Read + Seek>, tag: Tag) -> Result<u16> {
    Ok(tags.find_tag_unsigned_vec::<u16>(tag).map_err(damaged)?.and_then(|values| values.first().copied()).unwrap_or(1))
}

/// Decodes the page whose directory is there.
pub(super) fn decode(file: impl Read + Seek, directory: u64) -> Result<Decoded> {
    let mut file = Patched { file, patches: Vec::new() };
    file.start_at(directory)?;
    let colours = first(&mut Decoder::new(file.rewound()?).map_err(damaged)?, Tag::PhotometricInterpretation)?;
    if colours != CMYK {
        let mut reader = ImageReader::with_format(file.rewound()?, ImageFormat::Tiff);
        reader.limits(decode::limits());
        match reader.into_decoder() {
            Err(ImageError::Unsupported(_)) => {}
            decoder => return decode::upright(decoder.map_err(decode::explain)?).map(Decoded::from),
        }
    }
    decode_unusual(file, directory, colours)
}

/// A page's samples from 0 to `white`, with each pixel's together.
fn unpacked(samples: DecodingResult, bits: usize, row: usize) -> Result<(Vec<u16>, u16)> {
    Ok(match samples {
        DecodingResult::U8(packed) if matches!(bits, 1 | 2 | 4 | 8) => {
            let white = (1 << bits) - 1;
            let level =
                |line: &[u8], nth: usize| u16::from(line[nth * bits / 8] >> (8 - bits - nth * bits % 8)) & white;
            let lines = packed.chunks_exact((row * bits).div_ceil(8));
            (lines.flat_map(|line| (0..row).map(move |nth| level(line, nth))).collect(), white)
        }
        DecodingResult::U16(levels) if bits == 16 => (levels, u16::MAX),
        _ => bail!(Image, "its samples are of an unusual size; save it with 16 bits"),
    })
}

fn decode_unusual(mut file: Patched<impl Read + Seek>, directory: u64, colours: u16) -> Result<Decoded> {
    let mut tags = Decoder::new(file.rewound()?).map_err(damaged)?;
    let (width, height) = tags.dimensions().map_err(damaged)?;
    decode::check_size(width, height)?;
    let samples = usize::from(first(&mut tags, Tag::SamplesPerPixel)?);
    let bits = usize::from(first(&mut tags, Tag::BitsPerSample)?);
    let apart = first(&mut tags, Tag::PlanarConfiguration)? == PLANES_APART;
    let orientation =
        Orientation::from_exif(first(&mut tags, Tag::Orientation)? as u8).unwrap_or(Orientation::NoTransforms);
    ensure!(
        matches!((colours, samples), (GREY, 1 | 2) | (PALETTE, 1) | (CMYK, 4)),
        Image,
        "its colour model is not supported; save it as PNG"
    );
    let palette = (colours == PALETTE).then(|| tags.get_tag_u16_vec(Tag::ColorMap)).transpose().map_err(damaged)?;
    if palette.is_some() {
        let order = tags.byte_order();
        drop(tags);
        file.relabel_as_grey(order, directory)?;
    } else {
        drop(tags);
    }

    let mut limits = Limits::default();
    limits.decoding_buffer_size = 8 * MAX_PIXELS as usize;
    let mut stored = DecodingResult::U8(Vec::new());
    Decoder::new(file.rewound()?)
        .map_err(damaged)?
        .with_limits(limits)
        .read_image_to_buffer(&mut stored)
        .map_err(damaged)?;
    let signed = matches!(stored, DecodingResult::I16(_));
    let image = match stored {
        DecodingResult::I16(levels) if samples == 1 => {
            ImageBuffer::from_raw(width, height, bytemuck::cast_vec(levels)).map(DynamicImage::ImageLuma16)
        }
        DecodingResult::F32(values) if samples == 1 => {
            ImageBuffer::from_raw(width, height, values.into_iter().flat_map(|value| [value; 3]).collect())
                .map(DynamicImage::ImageRgb32F)
        }
        stored => {
            let (mut levels, white) = unpacked(stored, bits, width as usize * if apart { 1 } else { samples })?;
            if apart {
                let plane = levels.len() / samples;
                levels = (0..plane * samples).map(|at| levels[at % samples * plane + at / samples]).collect();
            }
            coloured([width, height], levels, white, samples, palette)?
        }
    };
    let mut image = image.ok_or_else(|| error!(Image, "it is truncated"))?;
    image.apply_orientation(orientation);
    Ok(Decoded { image, signed })
}

/// The image that levels stand for, if they fill it.
fn coloured(
    [width, height]: [u32; 2],
    levels: Vec<u16>,
    white: u16,
    samples: usize,
    palette: Option<Vec<u16>>,
) -> Result<Option<DynamicImage>> {
    if let Some(palette) = palette {
        let entries = usize::from(white) + 1;
        ensure!(palette.len() == 3 * entries, Image, "its palette is damaged");
        let colour =
            |&index: &u16| [0, 1, 2].map(|channel| (palette[channel * entries + usize::from(index)] >> 8) as u8);
        return Ok(
            ImageBuffer::from_raw(width, height, levels.iter().flat_map(colour).collect()).map(DynamicImage::ImageRgb8)
        );
    }
    let widen = |level: u16| level * (u16::MAX / white);
    Ok(match samples {
        1 => {
            ImageBuffer::from_raw(width, height, levels.into_iter().map(widen).collect()).map(DynamicImage::ImageLuma16)
        }
        2 => ImageBuffer::from_raw(width, height, levels.into_iter().map(widen).collect())
            .map(DynamicImage::ImageLumaA16),
        _ => {
            let light = |ink: u16| u32::from(white - ink);
            let through = |ink: u16, black: u16| ((light(ink) * light(black) + light(0) / 2) / light(0)) as u16;
            let colours =
                levels.chunks_exact(4).flat_map(|inks| [0, 1, 2].map(|ink| widen(through(inks[ink], inks[3]))));
            ImageBuffer::from_raw(width, height, colours.collect()).map(DynamicImage::ImageRgb16)
        }
    })
}
