//! Images: finding, decoding, resizing and storing them, and cutting them into windows.

pub mod benchmarks;
mod cover;
mod decode;
mod folder;
mod image;
mod mask;
mod pages;
mod preprocessing;
mod store;
mod survey;
mod tiff;
mod tiling;

pub(crate) use cover::{Cover, Edges};
pub use folder::find_images;
pub(crate) use folder::{HEAT_MAP_SUFFIX, each_in_order, is_heat_map, list_images};
pub use image::Image;
pub(crate) use mask::{Mask, find_mask};
pub(crate) use pages::real_path;
pub(crate) use preprocessing::{Exposure, Preprocessing, Resize, View};
pub use store::ImageStore;
pub(crate) use survey::{ImageId, Survey};
pub(crate) use tiling::Tiling;
