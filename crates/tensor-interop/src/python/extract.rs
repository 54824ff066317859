//! Extracting a value under a name. tensor-python compiles this file too, so it stands alone.

use std::format;

use pyo3::exceptions::{PyOverflowError, PyTypeError, PyValueError};
use pyo3::prelude::*;

/// Extracts the argument `name` from `value`.
///
/// # Errors
///
/// `ValueError` for a number that is out of range, where PyO3 raises `OverflowError`, and
/// `TypeError` for any other value that does not convert. Both name the argument.
pub(crate) fn extract<'py, T: FromPyObjectOwned<'py>>(
    name: &str,
    value: &Bound<'py, PyAny>,
) -> PyResult<T> {
    value.extract().map_err(|error: T::Error| {
        let (error, py): (PyErr, _) = (error.into(), value.py());
        let message = format!("invalid {name}: {}", error.value(py));
        if error.is_instance_of::<PyOverflowError>(py) || error.is_instance_of::<PyValueError>(py) {
            PyValueError::new_err(message)
        } else if error.is_instance_of::<PyTypeError>(py) {
            PyTypeError::new_err(message)
        } else {
            error
        }
    })
}
