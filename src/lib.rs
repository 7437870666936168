pub mod bench;
pub mod check;
pub mod gpu;
pub mod kernels;
pub mod methods;
pub mod nn;
pub mod reference;
pub mod tape;
