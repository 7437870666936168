pub mod gpu;
pub mod kernels;
pub mod reference;
pub mod tape;
pub mod bench;
pub mod check;
pub mod methods;
pub mod nn;
