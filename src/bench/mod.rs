//! Timing steps and kernels, and choosing variants by their times.

mod dump;
mod kernels;
mod precision;
mod product;
mod step;
mod tune;

pub use dump::dump;
pub use kernels::{Ceilings, KernelTime, KernelTimes, time_kernels};
pub use precision::f16_pays;
pub use product::ProductBench;
pub use step::{StepTime, Workload, time_step, trace};
pub use tune::{Tuning, tune};
