//! Adapters, buffers and pipelines, and the [`Plan`] that is replayed each step.

mod adapter;
mod device;
mod plan;
mod program;
mod timing;

pub use adapter::{Adapter, Capabilities, Limits, adapters};
pub use device::{Checks, Gpu};
pub use plan::Plan;
pub use program::{Binding, Dispatch, Handle, Program, Slot};
pub use timing::{Clock, Timings};
