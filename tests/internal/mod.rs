//! The parts above the engine that no user calls directly. `tests/product` has the rest.

mod clusters;
mod datasets;
mod detector;
#[path = "../oracles/mod.rs"]
pub mod oracles;
mod parsers;
mod peers;
#[path = "../support/mod.rs"]
#[expect(dead_code, reason = "`tests/product` uses the rest")]
mod samples;
