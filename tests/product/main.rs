//! The product as its users meet it: through the command line, on files.

mod commands;
mod concepts;
mod datasets;
mod detector;
mod experiment;
mod fixtures;
mod formats;
mod interruptions;
#[path = "../oracles/mod.rs"]
mod oracles;
mod peers;
mod support;
