//! Arrow columns as tensors, and tensors of different shapes as a column.

use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use tensor_core::Scalar;
use tensor_interop::arrow::Column;
use tensor_interop::python::{self, ArrowColumn};

use crate::tensor::Tensor;
use crate::{args, raise};

/// Shares an Arrow array or chunked array, read-only, as `[rows, *logical shape]`.
///
/// It takes numbers, booleans, nested fixed-size lists of them, and fixed-shape tensor columns. A
/// null raises `ValueError`, unless `fill` gives the value to cast and put in its place. Booleans,
/// several chunks and filled nulls are copied.
#[pyfunction]
#[pyo3(signature = (obj, /, *, fill = None))]
pub(crate) fn from_arrow(
    obj: &Bound<'_, PyAny>,
    fill: Option<&Bound<'_, PyAny>>,
) -> PyResult<Tensor> {
    python::from_arrow(obj, fill.map(scalar).transpose()?).map(Tensor)
}

/// As `from_arrow`, for each row of a variable-shape tensor column. A null row is `None`.
#[pyfunction]
#[pyo3(signature = (obj, /, *, fill = None))]
pub(crate) fn from_arrow_rows(
    obj: &Bound<'_, PyAny>,
    fill: Option<&Bound<'_, PyAny>>,
) -> PyResult<Vec<Option<Tensor>>> {
    let rows = python::from_arrow_rows(obj, fill.map(scalar).transpose()?)?;
    Ok(rows.into_iter().map(|row| row.map(Tensor)).collect())
}

/// Copies arrays of one dtype and rank into a variable-shape tensor column, for `pyarrow.array`.
#[pyfunction]
#[pyo3(signature = (rows, /))]
pub(crate) fn to_arrow_rows(rows: &Bound<'_, PyAny>) -> PyResult<ArrowColumn> {
    let on_host = |row: PyResult<_>| args::array(&row?, None)?.to_host().map_err(raise);
    let rows: Vec<_> = rows.try_iter()?.map(on_host).collect::<PyResult<_>>()?;
    let Some(first) = rows.first() else {
        let message = "there is no row to take the dtype and the rank from";
        return Err(PyValueError::new_err(message));
    };
    let extents = vec![None; first.rank()];
    let column = Column::new("").variable(first.dtype(), &extents, &rows)?;
    // SAFETY: the column is a new copy of the rows.
    Ok(unsafe { ArrowColumn::new(column) })
}

/// A number, kept exact if it is an integer.
fn scalar(value: &Bound<'_, PyAny>) -> PyResult<Scalar> {
    let signed = value.extract().map(Scalar::I64);
    let integer = signed.or_else(|_| value.extract().map(Scalar::U64));
    integer.or_else(|_| crate::extract::extract("fill", value).map(Scalar::F64))
}
