//! Writing ONNX files, and translating a tape into one.

mod builder;
mod proto;
mod translate;

pub use builder::{Builder, Value, int};
pub use proto::{BOOL, DOUBLE, FLOAT, INT64, UINT8, UINT16};
pub use translate::translate;
