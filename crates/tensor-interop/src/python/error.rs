//! Our errors as Python's exceptions.

use alloc::string::ToString;

use pyo3::exceptions::{PyBufferError, PyIndexError, PyMemoryError, PyTypeError, PyValueError};
use pyo3::prelude::*;
use tensor_core::{Error as Core, LayoutError};

use crate::Error;

impl From<Error> for PyErr {
    /// An index gives `IndexError`, a dtype `TypeError`, an exchange that can't be made
    /// `BufferError`, a failed allocation `MemoryError`, and anything else `ValueError`.
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::Tensor(Core::Alloc(_)) => PyMemoryError::new_err(message),
            Error::Tensor(Core::Layout(LayoutError::IndexOutOfBounds { .. })) => {
                PyIndexError::new_err(message)
            }
            Error::Tensor(Core::DTypeMismatch { .. } | Core::Complex { .. })
            | Error::NoSuchDType { .. }
            | Error::ArrowType { .. } => PyTypeError::new_err(message),
            Error::Tensor(Core::NotOnHost { .. })
            | Error::DlPackVersion { .. }
            | Error::DlPackDType { .. }
            | Error::DlPackDevice { .. }
            | Error::DlPackInvalid { .. }
            | Error::DlPackNeedsCopy { .. }
            | Error::DlPackNotOurs => PyBufferError::new_err(message),
            Error::Handshake(cause) => match cause.downcast::<PyErr>() {
                Ok(raised) => *raised,
                Err(cause) if cause.is::<Core>() => PyValueError::new_err(message),
                Err(_) => PyBufferError::new_err(message),
            },
            _ => PyValueError::new_err(message),
        }
    }
}
