//! Flat values: sharing buffers, and the dtypes that Arrow has.

use alloc::string::ToString;
use alloc::sync::Arc;
use core::panic::AssertUnwindSafe;
use core::ptr::NonNull;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, PrimitiveArray, types};
use arrow_buffer::{BooleanBuffer, Buffer};
use tensor_core::{DType, Dynamic, Host, Shape, SharedTensor, Typed, View};

use super::release::Link;
use crate::Error;

/// Shares a buffer as a row-major tensor of any dtype, read-only.
///
/// # Errors
///
/// If the length does not match, a `bool` byte is neither 0 nor 1, or the buffer is misaligned.
/// `Tensor::copy_from_bytes` takes a misaligned one.
pub fn from_buffer(
    buffer: &Buffer,
    dtype: DType,
    shape: impl AsRef<[usize]>,
) -> Result<SharedTensor<Dynamic>, Error> {
    let bytes = buffer.as_slice();
    let layout = View::from_bytes(bytes, dtype, shape)?.layout().clone();
    let base = NonNull::from(bytes).cast();
    // SAFETY: the clone keeps these initialised bytes in place, and Arrow never writes a buffer
    // that has another owner.
    Ok(unsafe {
        let lent = tensor_core::Buffer::from_owner(base, bytes.len(), Link::new(buffer.clone()))?;
        SharedTensor::from_raw_buffer(lent, dtype, layout, Host, ())
    }?)
}

/// The bytes of a tensor of any dtype in row-major order: shared if they lie so, or else copied.
///
/// # Errors
///
/// If a copy can't be allocated.
pub fn to_buffer<T: ?Sized + Typed, D: Shape>(
    tensor: impl Into<SharedTensor<T, D>>,
) -> Result<Buffer, Error> {
    let mut tensor = erase(tensor);
    if tensor.as_bytes().is_none() {
        tensor = tensor.to_contiguous()?.into_shared();
    }
    // Arrow only ever drops the owner, so no panic can show it half changed.
    let owner = Arc::new(AssertUnwindSafe(tensor));
    let bytes = owner.as_bytes().expect("the tensor is contiguous");
    let (base, len) = (NonNull::from(bytes).cast(), bytes.len());
    // SAFETY: the owner keeps these bytes in place, and shared storage is written only through its
    // sole owner, which this one never does.
    Ok(unsafe { Buffer::from_custom_allocation(base, len, owner) })
}

/// Forgets what the type knows, so that the bridge is compiled once.
pub(super) fn erase<T: ?Sized + Typed, D: Shape>(
    tensor: impl Into<SharedTensor<T, D>>,
) -> SharedTensor<Dynamic> {
    tensor.into().into_dynamic().into_dyn()
}

/// How one dtype's buffer goes into an Arrow array and comes out of one.
struct Primitive {
    dtype: DType,
    wrap: fn(Buffer) -> ArrayRef,
    unwrap: fn(&dyn Array) -> Option<&Buffer>,
}

impl Primitive {
    const fn of<P: types::ArrowPrimitiveType>(dtype: DType) -> Self {
        Self {
            dtype,
            wrap: |buffer| Arc::new(PrimitiveArray::<P>::new(buffer.into(), None)),
            unwrap: |array| Some(array.as_primitive_opt::<P>()?.values().inner()),
        }
    }
}

const PRIMITIVES: [Primitive; 11] = [
    Primitive::of::<types::Int8Type>(DType::I8),
    Primitive::of::<types::Int16Type>(DType::I16),
    Primitive::of::<types::Int32Type>(DType::I32),
    Primitive::of::<types::Int64Type>(DType::I64),
    Primitive::of::<types::UInt8Type>(DType::U8),
    Primitive::of::<types::UInt16Type>(DType::U16),
    Primitive::of::<types::UInt32Type>(DType::U32),
    Primitive::of::<types::UInt64Type>(DType::U64),
    Primitive::of::<types::Float16Type>(DType::F16),
    Primitive::of::<types::Float32Type>(DType::F32),
    Primitive::of::<types::Float64Type>(DType::F64),
];

/// The values of a primitive or boolean array, null or not, as a tensor of rank 1.
pub(super) fn from_flat(array: &dyn Array) -> Result<SharedTensor<Dynamic>, Error> {
    if let Some(bools) = array.as_boolean_opt() {
        // Arrow's bitmaps are packed as 1-bit tensors are, lowest bit first.
        let (bits, bytes) = (bools.values(), bools.values().inner());
        let all = View::from_bytes(bytes, DType::U1, [bytes.len() * 8])?;
        let used = all.slice_axis(0, bits.offset()..bits.offset() + bits.len())?;
        return Ok(used.cast_to(DType::Bool)?.into_shared());
    }
    let found = PRIMITIVES
        .iter()
        .find_map(|primitive| Some((primitive.dtype, (primitive.unwrap)(array)?)));
    let (dtype, buffer) = found.ok_or_else(|| Error::ArrowType {
        expected: "integers, floats or booleans, or fixed-size lists of them",
        found: array.data_type().to_string(),
    })?;
    from_buffer(buffer, dtype, [array.len()])
}

/// The elements in row-major order, as a primitive or boolean array.
pub(super) fn to_flat(tensor: SharedTensor<Dynamic>) -> Result<ArrayRef, Error> {
    let dtype = tensor.dtype();
    if dtype == DType::Bool {
        let bits = BooleanBuffer::new(to_buffer(tensor.cast_to(DType::U1)?)?, 0, tensor.len());
        return Ok(Arc::new(BooleanArray::new(bits, None)));
    }
    let primitive = PRIMITIVES.iter().find(|primitive| primitive.dtype == dtype);
    let primitive = primitive.ok_or(Error::NoSuchDType {
        dtype,
        format: "Arrow",
    })?;
    // A host tensor is aligned for its dtype, so Arrow's own check can't panic.
    Ok((primitive.wrap)(to_buffer(tensor)?))
}
