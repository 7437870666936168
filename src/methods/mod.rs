//! ss-gVAE, its ablations and its baselines, and the training that they share.

mod checkpoint;
mod fit;
mod fitted;
mod method;
mod model;
mod pretrained;
mod session;
pub mod ssad;
mod stream;

pub use checkpoint::Checkpoint;
pub use fit::{Budget, Stages, Trial};
pub use fitted::Fitted;
pub use method::Method;
pub use model::{Architecture, Encoding, ImageTerm, LatentTerm, Loss, Model};
pub use pretrained::{Backbone, Pretrained};
pub use session::{Diverged, Learner, Phase, Session, Spot};
