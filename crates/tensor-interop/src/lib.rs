//! Bridges between tensors and ndarray, DLPack, Arrow, Python and files.
//!
//! Each bridge is one feature and one module of the same name. The feature `npy` brings `npz` too.
//! `dlpack`, `ndarray`, `npy` and `safetensors` are on by default; `arrow` and `python` are not.
//!
//! ```
//! # #[cfg(all(feature = "dlpack", feature = "ndarray", feature = "npy"))] {
//! use tensor_interop::tensor_core::{SharedTensor, Tensor};
//! use tensor_interop::{dlpack, ndarray, npy};
//!
//! // From a file, through DLPack, to ndarray. Only the read copies.
//! let mut file = Vec::new();
//! npy::write(&mut file, Tensor::from([[1.0f32, 2.0], [3.0, 4.0]]))?;
//! let loaded: Tensor<f32> = npy::read(&file[..])?;
//! let shared: SharedTensor<f32> = dlpack::export(loaded)?.into_host()?;
//! assert_eq!(ndarray::to_view(shared.t())[[0, 1]], 3.0);
//! # }
//! # Ok::<(), tensor_interop::Error>(())
//! ```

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
