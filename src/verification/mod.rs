//! Holding a device to the f64 reference: any recorded case, and the few that an adapter must pass before its first use.

mod first_use;
mod harness;
pub(crate) mod probes;

pub use first_use::{verified, verified_async};
pub use harness::{Build, Case, Record, Recorded, compare, tolerance, verify};
