//! An image in memory.

use image::{DynamicImage, ImageBuffer, Luma, Pixel, Rgb, imageops};

use crate::nn::{Array, Depth};

/// Rows of pixels, channels last.
#[derive(Clone, Debug, PartialEq)]
pub struct Image {
    /// Rows.
    pub(crate) height: usize,
    /// Columns.
    pub(crate) width: usize,
    /// Samples in a pixel.
    pub(crate) channels: usize,
    /// How a sample is stored.
    pub(crate) depth: Depth,
    /// The samples, in the machine's byte order.
    pub(crate) bytes: Vec<u8>,
}

fn resize<P: Pixel<Subpixel = u16> + 'static>(samples: Vec<u16>, from: [usize; 2], to: [usize; 2]) -> Vec<u16> {
    let buffer =
        ImageBuffer::<P, _>::from_raw(from[1] as u32, from[0] as u32, samples).expect("the samples fill the image");
    imageops::resize(&buffer, to[1] as u32, to[0] as u32, imageops::FilterType::Triangle).into_raw()
}

impl Image {
    /// From samples of the type that `depth` names.
    pub(crate) fn new<T: bytemuck::Pod>([height, width, channels]: [usize; 3], depth: Depth, samples: &[T]) -> Self {
        assert!(
            size_of::<T>() == depth.bytes() && samples.len() == height * width * channels,
            "the samples do not fit the image"
        );
        Self { height, width, channels, depth, bytes: bytemuck::cast_slice(samples).to_vec() }
    }

    /// From a map `[rows, columns, channels]`.
    pub(crate) fn from_array(map: &Array) -> Self {
        Self::new([map.shape[0], map.shape[1], map.shape[2]], Depth::F32, &map.values)
    }

    pub(crate) fn to_array(&self) -> Array {
        Array { shape: vec![self.height, self.width, self.channels], values: self.values().collect() }
    }

    /// The mean of its values.
    pub(crate) fn mean(&self) -> f32 {
        (self.values().map(f64::from).sum::<f64>() / (self.height * self.width * self.channels) as f64) as f32
    }

    /// Height and width.
    pub fn size(&self) -> [usize; 2] {
        [self.height, self.width]
    }

    /// Samples in a pixel.
    pub fn channels(&self) -> usize {
        self.channels
    }

    /// A sample as it is stored.
    pub(crate) fn level(&self, index: usize) -> f32 {
        match self.depth {
            Depth::U8 => self.bytes[index].into(),
            Depth::U16(_) => bytemuck::pod_read_unaligned::<u16>(&self.bytes[2 * index..][..2]).into(),
            Depth::I16 => bytemuck::pod_read_unaligned::<i16>(&self.bytes[2 * index..][..2]).into(),
            Depth::F32 => bytemuck::pod_read_unaligned(&self.bytes[4 * index..][..4]),
        }
    }

    /// Every sample as it is stored.
    pub(crate) fn levels(&self) -> impl Iterator<Item = f32> {
        (0..self.height * self.width * self.channels).map(|index| self.level(index))
    }

    /// Every sample, with white as 1.
    pub fn values(&self) -> impl Iterator<Item = f32> {
        self.levels().map(|level| level / self.depth.white() as f32)
    }

    /// Appends a square of values. Past an edge the last pixel repeats, as it does on the device.
    pub(crate) fn append_window(&self, corner: [isize; 2], side: usize, out: &mut Vec<f32>) {
        let [rows, columns] = [0, 1].map(|axis| {
            let last = self.size()[axis] as isize - 1;
            Vec::from_iter((corner[axis]..corner[axis] + side as isize).map(|at| at.clamp(0, last) as usize))
        });
        self.append_pixels(&rows, &columns, out);
    }

    /// Appends the values in these columns of each of these rows.
    pub(crate) fn append_pixels(&self, rows: &[usize], columns: &[usize], out: &mut Vec<f32>) {
        for y in rows {
            for first in columns.iter().map(|x| (y * self.width + x) * self.channels) {
                out.extend((first..first + self.channels).map(|index| self.level(index) / self.depth.white() as f32));
            }
        }
    }

    /// A square of it, at its own depth.
    pub(crate) fn crop(&self, [top, left]: [usize; 2], side: usize) -> Self {
        let pixel = self.channels * self.depth.bytes();
        let bytes = (top..top + side)
            .flat_map(|y| &self.bytes[(y * self.width + left) * pixel..][..side * pixel])
            .copied()
            .collect();
        Self { height: side, width: side, bytes, ..*self }
    }

    /// A grey or colour image at another size, in 16 bits where `white` stands for 1. The filter
    /// is a triangle, widened when shrinking so that every source pixel counts.
    pub(crate) fn converted(&self, size: [usize; 2], channels: usize, white: u16) -> Self {
        let gain = f32::from(white) / self.depth.white() as f32;
        let sample = |pixel: usize, channel: usize| match (self.channels, channels) {
            (3, 1) => (0..3).map(|channel| self.level(3 * pixel + channel)).sum::<f32>() / 3.0,
            (own, _) => self.level(own * pixel + channel % own),
        };
        let samples = (0..self.height * self.width)
            .flat_map(|pixel| (0..channels).map(move |channel| (gain * sample(pixel, channel) + 0.5) as u16));
        let resize = if channels == 1 { resize::<Luma<u16>> } else { resize::<Rgb<u16>> };
        Self::new([size[0], size[1], channels], Depth::U16(white), &resize(samples.collect(), self.size(), size))
    }

    /// Each level, changed and rounded to 16 bits.
    pub(crate) fn relevelled(&self, white: u16, change: impl Fn(f32) -> f32) -> Self {
        let levels = Vec::from_iter(self.levels().map(|level| (change(level) + 0.5) as u16));
        Self::new([self.height, self.width, self.channels], Depth::U16(white), &levels)
    }

    /// The lowest and the highest level, but for the few pixels that a sensor may have wrong.
    pub(crate) fn sound_range(&self) -> [f32; 2] {
        let mut levels = Vec::from_iter(self.levels());
        let faulty = (self.channels * (self.height * self.width / 10_000).max(2)).min((levels.len() - 1) / 2);
        [faulty, levels.len() - 1 - faulty].map(|rank| *levels.select_nth_unstable_by(rank, f32::total_cmp).1)
    }

    /// In 8 bits.
    pub(crate) fn rounded(&self) -> Self {
        Self { depth: Depth::U8, bytes: self.values().map(|value| (255.0 * value + 0.5) as u8).collect(), ..*self }
    }

    /// In 8 bits, for people to look at.
    pub(crate) fn to_display(&self) -> DynamicImage {
        let (width, height, bytes) = (self.width as u32, self.height as u32, self.rounded().bytes);
        let display = match self.channels {
            1 => ImageBuffer::from_raw(width, height, bytes).map(DynamicImage::ImageLuma8),
            _ => ImageBuffer::from_raw(width, height, bytes).map(DynamicImage::ImageRgb8),
        };
        display.expect("the samples fill the image")
    }
}
