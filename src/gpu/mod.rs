//! Adapters and devices, and the [`Plan`] that is replayed each step.
//!
//! Each call that waits for the device has an `_async` twin, which is the only form that works in a browser.

mod adapter;
mod chip;
mod device;
mod faults;
#[cfg(not(any(target_vendor = "apple", target_family = "wasm")))]
mod memory_model;
mod pipeline;
mod plan;
#[cfg(not(any(target_vendor = "apple", target_family = "wasm")))]
mod processors;
mod program;
mod receipts;
mod timing;
mod transfer;
mod waiting;

pub use adapter::{Adapter, adapters};
pub(crate) use adapter::{Capabilities, Limits};
pub(crate) use chip::Family;
pub use device::Gpu;
pub use plan::Plan;
pub use program::Program;
pub(crate) use program::{Binding, Dispatch, Page, Slot};
pub(crate) use timing::{Clock, Timings};
pub(crate) use transfer::Stretch;
pub(crate) use waiting::block;
