//! Adapters, buffers and pipelines, and the [`Plan`] that is replayed each step.

mod adapter;
mod chip;
mod device;
#[cfg(not(target_vendor = "apple"))]
mod memory_model;
mod pipeline;
mod plan;
#[cfg(not(target_vendor = "apple"))]
mod processors;
mod program;
mod receipts;
mod timing;

pub use adapter::{Adapter, Capabilities, Limits, adapters};
pub use chip::Family;
pub use device::{Checks, Gpu};
pub use plan::Plan;
pub use program::{Binding, Dispatch, Handle, Page, Program, Slot};
pub use timing::{Clock, Timings};
