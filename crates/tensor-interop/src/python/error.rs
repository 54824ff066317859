//! Our errors as Python's exceptions.

use alloc::string::{String, ToString};
use std::io;

use pyo3::exceptions::{
    PyBufferError, PyIndexError, PyMemoryError, PyOSError, PyTypeError, PyValueError,
};
use pyo3::prelude::*;
use tensor_core::{Error as Core, LayoutError};

use crate::Error;

impl From<PyErr> for Error {
    fn from(raised: PyErr) -> Self {
        Self::Python(raised.into())
    }
}

impl From<Error> for PyErr {
    /// An index gives `IndexError`, a dtype `TypeError`, an exchange that can't be made
    /// `BufferError`, a failed allocation `MemoryError`, and anything else `ValueError`. With a
    /// file, a failure of the system or of memory gives `OSError`, and anything else `ValueError`.
    fn from(error: Error) -> Self {
        let error = match error {
            Error::Python(cause) => match cause.downcast::<PyErr>() {
                Ok(raised) => return *raised,
                Err(cause) => Error::Python(cause),
            },
            other => other,
        };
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
            Error::Read {
                origin: file,
                cause,
                ..
            }
            | Error::Write {
                target: file,
                cause,
            } => file_error(file, &*cause, message),
            _ => PyValueError::new_err(message),
        }
    }
}

fn file_error(file: String, cause: &(dyn core::error::Error + 'static), message: String) -> PyErr {
    let system = cause.downcast_ref::<io::Error>();
    if let Some((error, code)) = system.zip(system.and_then(io::Error::raw_os_error)) {
        let text = error.to_string();
        let text = text.split(" (os error").next().map(String::from);
        // From these Python picks the subclass, such as `FileNotFoundError`.
        return match cfg!(windows) {
            true => PyOSError::new_err((0, text, file, code)),
            false => PyOSError::new_err((code, text, file)),
        };
    }
    // A path with a NUL is invalid input, for which `open` raises `ValueError` too.
    let is_system = system.is_some_and(|error| error.kind() != io::ErrorKind::InvalidInput);
    if is_system || matches!(cause.downcast_ref(), Some(Core::Alloc(_))) {
        PyOSError::new_err(message)
    } else {
        PyValueError::new_err(message)
    }
}
