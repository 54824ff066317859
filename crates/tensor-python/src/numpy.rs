//! Borrows NumPy's arrays for one call, in a fraction of the time that an import takes.
//!
//! It declines whatever is unusual, which DLPack then takes, or refuses with a reason.

use std::ffi::{c_char, c_int};
use std::ptr::NonNull;
use std::slice;

use pyo3::prelude::*;
use pyo3::sync::PyOnceLock;
use pyo3::types::{PyCapsule, PyType};
use pyo3::{ffi, intern};
use tensor_core::{DType, Dyn, Dynamic, Foreign, ForeignState, Layout, View};

/// The leading fields of `PyArrayInterface`, which `__array_struct__` leads to.
#[repr(C)]
struct Interface {
    two: c_int,
    rank: c_int,
    kind: c_char,
    size: c_int,
    flags: c_int,
    shape: *const usize,
    /// In bytes.
    strides: *const isize,
    data: *mut u8,
}

const NOT_SWAPPED: c_int = 0x200;
const WRITEABLE: c_int = 0x400;

/// The most axes of an array that is borrowed.
const MAX_RANK: usize = 8;

/// An array, which the capsule keeps alive.
pub(crate) struct Array<'py> {
    capsule: Bound<'py, PyCapsule>,
    /// Indexed by whether the array is writable.
    states: [ForeignState; 2],
}

impl<'py> Array<'py> {
    /// `object`, if its class is exactly `numpy.ndarray`. A subclass may export something else.
    pub(crate) fn new(object: &Bound<'py, PyAny>) -> Option<Self> {
        let name = intern!(object.py(), "__array_struct__");
        let capsule = is_array(object).then(|| object.getattr(name).ok())??;
        Some(Self {
            capsule: capsule.cast_into().ok()?,
            states: [false, true].map(ForeignState::new),
        })
    }

    /// The elements, if there are some, of a plain dtype and a whole number of them apart.
    pub(crate) fn view(&self) -> Option<View<'_, Dynamic, Dyn, Foreign>> {
        let interface = self.capsule.pointer_checked(None).ok()?;
        // SAFETY: NumPy made the capsule, which owns an interface that nothing changes.
        let interface = unsafe { interface.cast::<Interface>().as_ref() };
        let (rank, size) = (interface.rank as usize, interface.size as isize);
        if interface.two != 2
            || interface.flags & NOT_SWAPPED == 0
            || !(1..=MAX_RANK).contains(&rank)
        {
            return None;
        }
        let dtype = dtype(interface.kind as u8, size)?;
        // SAFETY: it owns an extent, which is not negative, and a stride for each axis.
        let (shape, bytes) = unsafe {
            (
                slice::from_raw_parts(interface.shape, rank),
                slice::from_raw_parts(interface.strides, rank),
            )
        };
        // Every size is a power of two.
        if shape.contains(&0) || bytes.iter().any(|stride| stride & (size - 1) != 0) {
            return None;
        }
        let strides = &mut [0; MAX_RANK][..rank];
        for (stride, bytes) in strides.iter_mut().zip(bytes) {
            *stride = bytes >> size.ilog2();
        }
        let layout = Layout::from_strides(shape, &*strides).ok()?;
        let behind = dtype.byte_len(layout.offset()).ok()?;
        let base = NonNull::new(interface.data.wrapping_sub(behind))?;
        let state = &self.states[usize::from(interface.flags & WRITEABLE != 0)];
        // SAFETY: the layout reaches the array's elements from the lowest. The capsule keeps them,
        // except from `__setstate__` and an unchecked `resize`, which count as writes: the program
        // makes none during a call.
        unsafe { View::from_raw_bytes(base, dtype, layout, Foreign::CPU, state) }.ok()
    }
}

/// Whether the class of `object` is NumPy's. It is learnt from the first array, as NumPy may be absent.
fn is_array(object: &Bound<'_, PyAny>) -> bool {
    static CLASS: PyOnceLock<Py<PyType>> = PyOnceLock::new();
    let (py, class) = (object.py(), object.get_type());
    if let Some(known) = CLASS.get(py) {
        return class.is(known);
    }
    // SAFETY: this is a class, and we are attached.
    let flags = unsafe { ffi::PyType_GetFlags(class.as_type_ptr()) };
    // A class written in Python can take any name, but is never immutable.
    flags & ffi::Py_TPFLAGS_IMMUTABLETYPE != 0
        && (class.fully_qualified_name()).is_ok_and(|name| name == "numpy.ndarray")
        && class.is(CLASS.get_or_init(py, || class.clone().unbind()))
}

fn dtype(kind: u8, size: isize) -> Option<DType> {
    use DType::*;
    Some(match (kind, size) {
        (b'b', 1) => Bool,
        (b'i', 1) => I8,
        (b'i', 2) => I16,
        (b'i', 4) => I32,
        (b'i', 8) => I64,
        (b'u', 1) => U8,
        (b'u', 2) => U16,
        (b'u', 4) => U32,
        (b'u', 8) => U64,
        (b'f', 2) => F16,
        (b'f', 4) => F32,
        (b'f', 8) => F64,
        (b'c', 8) => Complex64,
        (b'c', 16) => Complex128,
        _ => return None,
    })
}
