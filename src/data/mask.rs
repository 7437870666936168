//! Masks, which say where in an image its defects are.

use std::path::{Path, PathBuf};

use super::{Image, decode};
use crate::{
    error::{Context, Result, ensure},
    nn::Depth,
};

/// A mask may be at another resolution than its image, and its aspect ratio may then be off by this factor and a pixel.
const SAME_SHAPE: f64 = 1.02;

/// An image's mask: beside it as `NAME_mask`, or at the place under `masks.1` that it has under `masks.0`,
/// or in MVTec's `ground_truth`. A page of a file has the same page of its mask.
pub fn find_mask(image: &Path, masks: Option<(&Path, &Path)>) -> Option<PathBuf> {
    let (image, page) = &super::pages::split(image);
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
    let mask = places.flat_map(names).find(|mask| mask.is_file() && mask != image)?;
    Some(page.map(|page| super::pages::join(&mask, page)).unwrap_or(mask))
}

/// Which pixels of an image are marked.
pub struct Mask(Image);

impl Mask {
    /// The mask for an image of this height and width. Any level over zero marks a pixel. On a transparent layer, so does black paint if there is no other.
    pub fn open(path: &Path, [height, width]: [usize; 2]) -> Result<Self> {
        let attempt = || {
            let pixels = decode::open(path)?.image.into_rgba16();
            let size = [pixels.height() as usize, pixels.width() as usize];
            let fitting = size[0] as f64 * width as f64 / height as f64;
            let slack = (SAME_SHAPE - 1.0) * fitting + (width as f64 / height as f64).max(1.0);
            let alike = (size[1] as f64 - fitting).abs() <= slack;
            ensure!(
                alike,
                Data,
                "the mask is {} x {}, which is another shape than its image's {width} x {height}",
                size[1],
                size[0]
            );

            let is_lit = |pixel: &image::Rgba<u16>| pixel[3] > 0 && pixel.0[..3] != [0; 3];
            let only_black = pixels.pixels().any(|pixel| pixel[3] == 0) && !pixels.pixels().any(is_lit);
            let marked =
                pixels.pixels().map(|pixel| if is_lit(pixel) || (only_black && pixel[3] > 0) { u8::MAX } else { 0 });
            Ok(Self(Image::new([size[0], size[1], 1], Depth::U8, &Vec::from_iter(marked))))
        };
        attempt().with_context(|| path.display())
    }

    /// How much of each cell it covers, when the image is cut into so many rows and columns.
    pub fn coverage(&self, cells: [usize; 2]) -> Vec<f32> {
        self.0.converted(cells, 1, u16::MAX).values().collect()
    }
}

#[cfg(test)]
mod tests {
    use image::{Rgba, RgbaImage};

    use super::*;

    #[test]
    fn a_mask_means_what_was_painted_and_has_its_images_shape() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("mask.png");
        let (clear, clear_white, black, red) = ([0; 4], [255, 255, 255, 0], [0, 0, 0, 255], [1, 0, 0, 255]);
        for (paint, rest) in
            [(red, black), (red, clear), (black, clear), (black, clear_white), ([255, 0, 0, 90], clear_white)]
        {
            RgbaImage::from_fn(4, 2, |x, _| Rgba(if x == 1 { paint } else { rest })).save(&path).unwrap();
            assert_eq!(
                Mask::open(&path, [20, 40]).unwrap().coverage([2, 4]),
                [0.0, 1.0, 0.0, 0.0].repeat(2),
                "{paint:?} on {rest:?}"
            );
        }
        assert!(Mask::open(&path, [40, 20]).err().unwrap().to_string().contains("another shape"));
    }
}
