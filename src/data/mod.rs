//! Images: finding, decoding, resizing and storing them, and cutting them into windows.

pub mod benchmarks;
mod decode;
mod folder;
mod image;
mod preprocessing;
mod store;
mod tiff;
mod tiling;

pub use decode::{MAX_PIXELS, MAX_SIDE, decode};
pub use folder::{Survey, each_in_order, find_images, find_mask};
pub use image::Image;
pub use preprocessing::{Preprocessing, Resize};
pub use store::ImageStore;
pub use tiling::Tiling;
