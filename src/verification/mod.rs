//! Holding a device to the f64 reference: any recorded case, and the few that an adapter must pass before its first use.

mod first_use;
mod harness;
pub(crate) mod probes;

pub use first_use::verified;
pub use harness::{Build, Case, Recorded, compare, oracle, tolerance, verify};
