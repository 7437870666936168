//! Layers, Adam, and the training loop.

mod adam;
mod feed;
mod network;
mod predictor;
mod relay;
mod trainer;
mod weights;

pub(crate) use adam::Adam;
pub use adam::Schedule;
pub(crate) use feed::{Depth, Feed, FeedShape, PackedSpot, Rows};
pub use network::{Filter, Init, Mode, Network, Variable};
pub use predictor::Predictor;
pub(crate) use predictor::Recording;
pub use trainer::{Counts, Trainer};
pub use weights::{Array, Weights};

/// The generator behind every random choice on the host. Its stream is fixed across platforms and versions.
pub type Rng = rand::rngs::Xoshiro256PlusPlus;

/// A generator for one `purpose`, so that a change to one choice leaves the others as they were.
pub fn rng(seed: u64, purpose: &str) -> Rng {
    let fnv = purpose
        .bytes()
        .fold(0xcbf2_9ce4_8422_2325, |hash: u64, byte| (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3));
    rand::SeedableRng::seed_from_u64(seed ^ fnv)
}
