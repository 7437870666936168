//! ss-gVAE, its ablations and its baselines, and the training that they share.

mod checkpoint;
mod fit;
mod model;
mod pretrained;
mod session;
pub mod ssad;
mod stream;

pub use checkpoint::Checkpoint;
pub use fit::{Budget, Fitted, Method, Trial, fit};
pub use model::{Architecture, Encoding, ImageTerm, LatentTerm, Loss, Model};
pub use pretrained::{Backbone, Pretrained};
pub use session::{Diverged, Learner, Phase, Session, Spot};
