//! The product as its users meet it: through the command line and the public API.

mod commands;
mod concepts;
mod datasets;
mod detector;
mod experiment;
mod fixtures;
mod formats;
mod interruptions;
mod library;
#[path = "../oracles/mod.rs"]
mod oracles;
mod outputs;
mod peers;
#[path = "../support/mod.rs"]
mod samples;
mod support;
mod verdicts;
