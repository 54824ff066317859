//! The Arrow PyCapsule protocol: tensor columns from and to PyArrow and its like.

use alloc::string::ToString;
use alloc::vec::Vec;
use alloc::{format, vec};
use core::ffi::CStr;
use core::ptr::NonNull;

use arrow_array::ffi::{FFI_ArrowArray, FFI_ArrowSchema, from_ffi_and_data_type};
use arrow_array::ffi_stream::FFI_ArrowArrayStream;
use arrow_array::{ArrayRef, make_array, new_empty_array};
use arrow_schema::{ArrowError, Field};
use pyo3::exceptions::{PyTypeError, PyValueError};
use pyo3::intern;
use pyo3::prelude::*;
use pyo3::sync::critical_section::{with_critical_section, with_critical_section2};
use pyo3::types::PyCapsule;
use tensor_core::{
    Buffer, DType, Dynamic, Foreign, ForeignState, ForeignTensor, Scalar, SharedTensor, Tensor,
};

use super::extract;
use super::release::PythonOwned;
use crate::Error;
use crate::arrow::{Column, Import, from_column, from_variable_column, to_array};

const SCHEMA: &CStr = c"arrow_schema";
const ARRAY: &CStr = c"arrow_array";
const STREAM: &CStr = c"arrow_array_stream";

const CONSUMED: &str = "the capsule was already consumed";

/// What `__arrow_c_array__` returns: the capsules of a schema and of an array.
pub type ArrowCapsules<'py> = (Bound<'py, PyCapsule>, Bound<'py, PyCapsule>);

/// Takes an Arrow array or chunked array as `[rows, logical shape..]`: numbers, booleans, nested
/// fixed-size lists of them, or an `arrow.fixed_shape_tensor` column.
///
/// The memory is shared, read-only. Booleans, misaligned values, several chunks, and nulls that
/// `fill` replaces are copied. The result may be dropped on any thread.
///
/// # Errors
///
/// `TypeError` for any other object or type. `ValueError` for a malformed column, or for a null
/// without `fill`.
pub fn from_arrow(object: &Bound<'_, PyAny>, fill: Option<Scalar>) -> PyResult<ForeignTensor> {
    let (field, mut chunks) = read_chunks(object)?;
    chunks.retain(|chunk| !chunk.is_empty());
    if chunks.is_empty() {
        chunks.push(new_empty_array(field.data_type()));
    }
    let import = |chunk: &ArrayRef| resolve_nulls(from_column(&field, chunk)?, fill);
    let mut parts: Vec<_> = chunks.iter().map(import).collect::<Result<_, _>>()?;
    if parts.len() == 1 {
        return Ok(into_foreign(parts.remove(0))?);
    }
    let joined = object.py().detach(|| Tensor::<Dynamic>::concat(0, &parts));
    Ok(joined.map_err(Error::from)?.into_foreign())
}

/// As [`from_arrow`], for each row of an `arrow.variable_shape_tensor` column. A null row is `None`.
pub fn from_arrow_rows(
    object: &Bound<'_, PyAny>,
    fill: Option<Scalar>,
) -> PyResult<Vec<Option<ForeignTensor>>> {
    let (field, chunks) = read_chunks(object)?;
    let mut rows = Vec::new();
    for chunk in chunks {
        for row in from_variable_column(&field, &chunk)? {
            let import = |row| into_foreign(resolve_nulls(row, fill)?);
            rows.push(row.map(import).transpose()?);
        }
    }
    Ok(rows)
}

/// The body of `__arrow_c_array__`, for a class of your own: a primitive array for rank 1, and above
/// that an `arrow.fixed_shape_tensor` column.
///
/// Aligned, row-major numbers are shared, and the rest is copied.
///
/// # Errors
///
/// `TypeError` if Arrow has no such dtype, `BufferError` if the host can't reach the device, and
/// `ValueError` for rank 0 or a row that is too long.
pub fn arrow_c_array<'py>(py: Python<'py>, tensor: &ForeignTensor) -> PyResult<ArrowCapsules<'py>> {
    let (field, array) = py.detach(|| {
        // SAFETY: Rust refers to the elements only during this call, while the Python program must
        // not write them. Afterwards the tensor is just kept alive, behind the C interface's pointers.
        let freeze = || unsafe { tensor.clone().assume_frozen() }.ok();
        // Foreign bools may be above 1, which only `to_host` accepts.
        let host = match (tensor.dtype() != DType::Bool).then(freeze).flatten() {
            Some(shared) => shared,
            None => tensor.to_host()?.into_shared(),
        };
        if host.rank() != 1 {
            return Column::new("").fixed(host);
        }
        let array = to_array(host)?;
        Ok((Field::new("", array.data_type().clone(), false), array))
    })?;
    // SAFETY: the memory is foreign or a new copy, so Rust is done with it.
    unsafe { ArrowColumn::new((field, array)) }.__arrow_c_array__(py, None)
}

/// A column from Rust, such as [`Column`] makes. Pass it to `pyarrow.array` or its like.
#[pyclass(frozen, module = "tensor_interop")]
#[derive(Debug)]
pub struct ArrowColumn {
    field: Field,
    array: ArrayRef,
}

impl ArrowColumn {
    /// Shares a column without a copy. [`PyTensor`](super::PyTensor) is the safe way to return one.
    ///
    /// The field gives the name and the extension type. The data type is always the array's, since
    /// a consumer trusts it to say what the buffers hold.
    ///
    /// ```compile_fail,E0277
    /// # use tensor_interop::{arrow::Column, python::ArrowColumn};
    /// let shared = tensor_core::Tensor::from([[1u8, 2]]).into_shared();
    /// let column: ArrowColumn = Column::new("").fixed(shared.clone()).unwrap().into();
    /// ```
    ///
    /// # Safety
    ///
    /// Nothing else in Rust holds the array's memory, or nobody whom the column reaches writes to
    /// it. PyTorch writes even to Arrow's memory.
    pub unsafe fn new((field, array): (Field, ArrayRef)) -> Self {
        let field = field.with_data_type(array.data_type().clone());
        Self { field, array }
    }
}

#[pymethods]
impl ArrowColumn {
    #[pyo3(signature = (requested_schema = None))]
    fn __arrow_c_array__<'py>(
        &self,
        py: Python<'py>,
        requested_schema: Option<&Bound<'py, PyAny>>,
    ) -> PyResult<ArrowCapsules<'py>> {
        // The protocol lets a producer leave the cast to the consumer.
        let _ = requested_schema;
        // It is the field that is exported, not its type, or the extension type would be lost.
        let schema = FFI_ArrowSchema::try_from(&self.field).map_err(invalid)?;
        let array = FFI_ArrowArray::new(&self.array.to_data());
        // A capsule drops its value, which releases it unless the consumer has moved it out.
        Ok((
            PyCapsule::new_with_value(py, schema, SCHEMA)?,
            PyCapsule::new_with_value(py, array, ARRAY)?,
        ))
    }
}

/// The field and the arrays of an object that has either method of the protocol.
fn read_chunks(object: &Bound<'_, PyAny>) -> PyResult<(Field, Vec<ArrayRef>)> {
    let py = object.py();
    if let Some(method) = object.getattr_opt(intern!(py, "__arrow_c_array__"))? {
        read_array(extract("result of __arrow_c_array__", &method.call0()?)?)
    } else if let Some(method) = object.getattr_opt(intern!(py, "__arrow_c_stream__"))? {
        read_stream(extract("result of __arrow_c_stream__", &method.call0()?)?)
    } else {
        Err(PyTypeError::new_err(format!(
            "expected an array with an __arrow_c_array__ or __arrow_c_stream__ method, but got {}",
            object.get_type().name()?
        )))
    }
}

fn read_array((schema, array): ArrowCapsules<'_>) -> PyResult<(Field, Vec<ArrayRef>)> {
    let (schema_ptr, array_ptr) = (contents(&schema, SCHEMA)?, contents(&array, ARRAY)?);
    // SAFETY: by the protocol, capsules of these names hold these structs, and a consumer may move
    // them out. That leaves released ones behind, and one thread at a time does it.
    let (schema, array) = with_critical_section2(schema.as_any(), array.as_any(), || unsafe {
        (
            FFI_ArrowSchema::from_raw(schema_ptr.as_ptr()),
            FFI_ArrowArray::from_raw(array_ptr.as_ptr()),
        )
    });
    if schema.release().is_none() || array.is_released() {
        return Err(PyValueError::new_err(CONSUMED));
    }
    let field = Field::try_from(&schema).map_err(invalid)?;
    // SAFETY: by the protocol, the schema describes the array.
    let array = unsafe { import_chunk(array, &field) }?;
    Ok((field, vec![array]))
}

fn read_stream(capsule: Bound<'_, PyCapsule>) -> PyResult<(Field, Vec<ArrayRef>)> {
    let stream = contents(&capsule, STREAM)?;
    // SAFETY: as in `read_array`.
    let stream = with_critical_section(capsule.as_any(), || unsafe {
        FFI_ArrowArrayStream::from_raw(stream.as_ptr())
    });
    // A producer may wait for threads of its own that need the interpreter.
    capsule.py().detach(|| drain(stream))
}

/// The field and every chunk of a stream. Arrow's own reader would leave the chunks unchecked.
fn drain(mut stream: FFI_ArrowArrayStream) -> PyResult<(Field, Vec<ArrayRef>)> {
    let (Some(_), Some(get_schema), Some(get_next)) =
        (stream.release(), stream.get_schema(), stream.get_next())
    else {
        return Err(PyValueError::new_err(CONSUMED));
    };
    let (get_last_error, stream) = (stream.get_last_error(), &raw mut stream);
    let check = |code| {
        if code == 0 {
            return Ok(());
        }
        // SAFETY: after a failure, the stream gives null or a string that lasts until its next call.
        let cause = get_last_error.and_then(|get| unsafe {
            let text = get(stream);
            (!text.is_null()).then(|| CStr::from_ptr(text).to_string_lossy())
        });
        let cause = cause.as_deref().unwrap_or("it gives no cause");
        let message = format!("the stream failed with code {code}: {cause}");
        Err(PyValueError::new_err(message))
    };
    let (mut schema, mut chunks) = (FFI_ArrowSchema::empty(), Vec::new());
    // SAFETY: the stream is ours and not released, and there is no schema yet to overwrite.
    check(unsafe { get_schema(stream, &mut schema) })?;
    let field = Field::try_from(&schema).map_err(invalid)?;
    loop {
        let mut array = FFI_ArrowArray::empty();
        // SAFETY: as above, and no call has failed.
        check(unsafe { get_next(stream, &mut array) })?;
        if array.is_released() {
            return Ok((field, chunks));
        }
        // SAFETY: by the protocol, the schema describes every chunk.
        chunks.push(unsafe { import_chunk(array, &field) }?);
    }
}

/// # Safety
///
/// `array` is not released, and its buffers hold what its own fields and `field` say.
unsafe fn import_chunk(array: FFI_ArrowArray, field: &Field) -> PyResult<ArrayRef> {
    // SAFETY: the caller's promise.
    let data = unsafe { from_ffi_and_data_type(array, field.data_type().clone()) };
    // Arrow panics on lengths that disagree, unless it is asked first.
    let data = data.and_then(|data| data.validate().map(|()| data));
    data.map(make_array).map_err(invalid)
}

fn contents<T>(capsule: &Bound<'_, PyCapsule>, name: &CStr) -> PyResult<NonNull<T>> {
    let pointer = capsule.pointer_checked(Some(name)).map(NonNull::cast);
    pointer.map_err(|_| PyTypeError::new_err(format!("expected a capsule named {name:?}")))
}

fn invalid(error: ArrowError) -> PyErr {
    PyValueError::new_err(error.to_string())
}

fn resolve_nulls(import: Import, fill: Option<Scalar>) -> Result<SharedTensor<Dynamic>, Error> {
    match fill {
        Some(value) => import.into_filled(value),
        None => import.into_tensor(),
    }
}

/// A copy that the import made becomes writable, and the producer's own memory read-only.
fn into_foreign(tensor: SharedTensor<Dynamic>) -> Result<ForeignTensor, Error> {
    let tensor = match tensor.into_unique() {
        Ok(copy) => return Ok(copy.into_foreign()),
        Err(lent) => lent.into_inner(),
    };
    let (base, dtype, layout) = (tensor.base_ptr(), tensor.dtype(), tensor.layout().clone());
    let (len, state) = (dtype.byte_len(layout.span().end)?, ForeignState::new(false));
    // SAFETY: the tensor keeps its span of initialised bytes alive, and is never read again. The
    // module's docs pass the duty not to race with our calls on to the Python program.
    Ok(unsafe {
        let buffer = Buffer::from_owner(base, len, PythonOwned::new(tensor))?;
        ForeignTensor::from_raw_buffer(buffer, dtype, layout, Foreign::CPU, state)
    }?)
}
