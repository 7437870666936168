//! A GPU training engine in Rust and WGSL, and the image anomaly detector built on it.
//!
//! The engine needs no cargo feature. A [`tape::Tape`] records operations and their gradients,
//! and lowers them to a program that a [`gpu::Plan`] replays:
//!
//! ```
//! use gvae::{gpu::{Gpu, Plan}, kernels::Target, tape::Tape};
//!
//! let mut tape = Tape::new();
//! let x = tape.input([3]);
//! let y = tape.square(x);
//! let dx = tape.gradients(y, &[x])[0];
//!
//! let gpu = Gpu::new()?;
//! let mut plan = Plan::new(&gpu, tape.lower(&Target::of(&gpu), &[dx], 1)?)?;
//! plan.write(x, 0, &[1.0, 2.0, 3.0])?;
//! plan.run(1)?;
//! assert_eq!(plan.read(dx, 0)?, [2.0, 4.0, 6.0]);
//! # Ok::<_, gvae::Error>(())
//! ```
//!
//! [`nn`] adds layers, Adam and a training loop. The `detector` feature adds everything that
//! reads images, and `cli` adds the `gvae` command. Each module uses only those declared before it.
//!
//! Whatever waits for the device has a twin whose name ends in `_async`, which a browser needs. Every
//! failure is an [`Error`], whose [`ErrorKind`] says what can be done about it.
#![warn(missing_docs)]
// Much of the engine's private side is there for the features that are off.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

mod error;

mod reference;

mod shader;

pub mod tape;

pub mod gpu;

pub mod kernels;

mod lower;

pub mod nn;

#[cfg(feature = "detector")]
pub mod progress;

#[cfg(feature = "detector")]
mod files;

#[cfg(feature = "detector")]
mod onnx;

#[cfg(feature = "detector")]
pub mod verification;

#[cfg(feature = "detector")]
pub mod data;

#[cfg(feature = "detector")]
pub mod stats;

#[cfg(feature = "detector")]
pub mod methods;

#[cfg(feature = "detector")]
pub mod detector;

#[cfg(feature = "detector")]
pub mod check;

#[cfg(feature = "cli")]
mod concepts;

#[cfg(feature = "cli")]
mod experiment;

#[cfg(feature = "cli")]
pub mod bench;

#[cfg(feature = "cli")]
mod report;

#[cfg(feature = "cli")]
pub mod cli;

// These tests reach past the public API, so they are part of the crate.
#[cfg(all(test, feature = "cli"))]
#[path = "../kernels-tests/mod.rs"]
mod kernels_tests;

#[cfg(all(test, feature = "cli"))]
#[path = "../tests/internal/mod.rs"]
mod internal_tests;

#[cfg(test)]
extern crate self as gvae;

pub use error::{Error, ErrorKind, Result};
