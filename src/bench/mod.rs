//! Timing steps and kernels, and choosing variants by their times.

mod dump;
mod kernels;
mod ladder;
mod precision;
mod product;
mod step;
mod tune;

pub(crate) use dump::dump;
pub(crate) use kernels::{KernelTimes, time_kernels};
pub use ladder::ladder;
pub(crate) use precision::f16_pays;
pub(crate) use product::ProductBench;
pub(crate) use step::{Workload, time_step, trace};
pub(crate) use tune::{Tuning, tune};
