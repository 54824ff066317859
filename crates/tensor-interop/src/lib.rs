//! Bridges between tensors and ndarray, DLPack, Arrow, Python and files.
//!
//! Each bridge is one feature and one module of the same name. The feature `npy` brings `npz` too.

#![no_std]

extern crate alloc;
#[cfg(any(feature = "std", test))]
extern crate std;

#[cfg(feature = "arrow")]
pub mod arrow;
#[cfg(feature = "dlpack")]
pub mod dlpack;
mod error;
#[cfg(any(feature = "npy", feature = "safetensors"))]
pub mod file;
#[cfg(feature = "ndarray")]
pub mod ndarray;
#[cfg(feature = "npy")]
pub mod npy;
#[cfg(feature = "npy")]
pub mod npz;
#[cfg(feature = "python")]
pub mod python;
#[cfg(feature = "safetensors")]
pub mod safetensors;

pub use error::Error;
pub use tensor_core;
