//! A GPU training engine in Rust and WGSL, and the image anomaly detector built on it.
//!
//! The engine needs no cargo feature. A [`tape::Tape`] records operations and their gradients,
//! and lowers them to a program that a [`gpu::Plan`] replays:
//!
//! ```
//! use gvae::{gpu::{Gpu, Plan}, kernels::Target, tape::Tape};
//!
//! let gpu = Gpu::new()?;
//! let mut tape = Tape::new(&Target::of(&gpu));
//! let x = tape.input([3]);
//! let y = tape.square(x);
//! let dx = tape.gradients(y, &[x])[0];
//!
//! let mut plan = Plan::new(&gpu, tape.lower(&[dx], 1)?)?;
//! plan.write(x, 0, &[1.0_f32, 2.0, 3.0]);
//! plan.run(1)?;
//! assert_eq!(plan.read::<f32>(dx, 0)?, [2.0, 4.0, 6.0]);
//! # anyhow::Ok(())
//! ```
//!
//! [`nn`] adds layers, Adam and a training loop. The `detector` feature adds everything that
//! reads images, and `cli` adds the `gvae` command. Each module uses only those declared before it.
#![warn(missing_docs)]

pub mod gpu;

pub mod reference;

pub mod kernels;

pub mod tape;

pub mod nn;

#[cfg(feature = "detector")]
pub mod progress;

#[cfg(feature = "detector")]
pub mod files;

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
pub mod concepts;

#[cfg(feature = "detector")]
pub mod experiment;

#[cfg(feature = "detector")]
pub mod check;

#[cfg(feature = "detector")]
pub mod bench;

#[cfg(feature = "detector")]
pub mod report;
