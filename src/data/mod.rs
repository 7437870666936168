//! Images: finding, decoding, resizing and storing them, and cutting them into windows.

pub mod benchmarks;
mod decode;
mod folder;
mod image;
mod preprocessing;
mod store;
mod survey;
mod tiff;
mod tiling;

pub use folder::find_images;
pub(crate) use folder::{each_in_order, find_mask};
pub use image::Image;
pub(crate) use preprocessing::{Preprocessing, Resize};
pub use store::ImageStore;
pub(crate) use survey::{ImageId, Survey};
pub(crate) use tiling::Tiling;
