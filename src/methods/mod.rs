//! ss-gVAE, its ablations and its baselines, and the training that they share.

mod checkpoint;
mod fit;
mod fitted;
mod method;
mod model;
mod phase;
mod session;
pub(crate) mod ssad;
mod stream;

pub(crate) use checkpoint::Checkpoint;
pub(crate) use fit::{Budget, Stages, Trial};
pub(crate) use fitted::Fitted;
pub use method::Method;
pub(crate) use model::{Architecture, Encoding, ImageTerm, LatentTerm, Model};
pub(crate) use phase::{Learner, Loss, Phase, Spot, diverged};
pub use session::Session;
