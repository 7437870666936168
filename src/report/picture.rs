//! Images for people to look at.

use std::{io, io::Cursor};

use base64::Engine;
use image::{DynamicImage, ImageFormat};

use crate::error::Result;

/// Lays a heat map, 0 to 1 for each pixel, over an image: clear, then yellow, then red.
pub fn with_heat(image: &DynamicImage, heat: &[f32]) -> DynamicImage {
    let mut canvas = image.to_rgb8();
    for (pixel, heat) in canvas.pixels_mut().zip(heat) {
        let heat = heat.clamp(0.0, 1.0);
        for (level, colour) in pixel.0.iter_mut().zip([255.0, 220.0 * (1.0 - heat), 0.0]) {
            *level = (f32::from(*level) + 0.7 * heat * (colour - f32::from(*level))).round() as u8;
        }
    }
    canvas.into()
}

/// An image as a PNG file.
pub fn png(image: &DynamicImage) -> Result<Vec<u8>> {
    let mut bytes = Cursor::new(Vec::new());
    image.write_to(&mut bytes, ImageFormat::Png).map_err(io::Error::other)?;
    Ok(bytes.into_inner())
}

/// An image inside a URL, shrunk if need be to fit a square of this side.
pub fn data_url(image: &DynamicImage, side: u32) -> Result<String> {
    let bytes = if image.width().max(image.height()) > side { png(&image.thumbnail(side, side))? } else { png(image)? };
    Ok(format!("data:image/png;base64,{}", base64::engine::general_purpose::STANDARD.encode(bytes)))
}
