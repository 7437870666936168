mod step;
pub use step::*;
