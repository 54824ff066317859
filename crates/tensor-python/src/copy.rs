//! The function `copy`.

use pyo3::intern;
use pyo3::prelude::*;
use pyo3::types::{PyCapsule, PyList, PyTuple};
use tensor_core::{Dyn, Dynamic, Foreign, ForeignCopy, Tensor, View};

use crate::extract::extract;
use crate::threads::{self, ThreadCount};
use crate::{args, device, numpy, raise};

/// A copy of up to this many elements takes microseconds, and keeps the GIL: to get it back from
/// another thread would take milliseconds.
const BRIEF: usize = 1 << 12;

/// The engine shares no copy of fewer bytes, so it is not worth a trip to the pool.
const SHARED: usize = 2 << 20;

/// Writes `src`, or `src * scale + bias`, to `dst` in one pass. All but tiny copies release the GIL.
///
/// `src` is broadcast and cast to `dst`, and may overlap it. `scale` and `bias` are numbers, lists
/// or arrays, and are broadcast too; with either, an integer `dst` is rounded to nearest even and
/// saturated. A large copy uses up to `threads` threads.
///
/// Raises `ValueError` if `dst` is read-only or may reach an element twice.
#[pyfunction]
#[pyo3(
    signature = (dst, src, scale = None, bias = None, threads = ThreadCount::ONE),
    text_signature = "(dst, src, scale=None, bias=None, threads=1)"
)]
pub(crate) fn copy(
    dst: &Bound<'_, PyAny>,
    src: &Bound<'_, PyAny>,
    scale: Option<&Bound<'_, PyAny>>,
    bias: Option<&Bound<'_, PyAny>>,
    threads: ThreadCount,
) -> PyResult<()> {
    let py = dst.py();
    // These come first: reading one can run Python code, which could free an array's elements.
    let affine = match (scale, bias) {
        (None, None) => None,
        // Adding -0 changes no number, not even a zero's sign.
        _ => Some([
            coefficient("scale", scale, 1.0)?,
            coefficient("bias", bias, -0.0)?,
        ]),
    };
    if let Some(dst) = numpy::Array::new(dst)
        && let Some(src) = numpy::Array::new(src)
        && let (Some(dst), Some(src)) = (dst.view(), src.view())
        && src.rank() <= dst.rank()
    {
        return on_host(py, &dst, &src, affine.as_ref(), threads);
    }

    let dst = args::array(dst, Some(false))?;
    let mut src = args::array(src, None)?;
    // As in NumPy, the source may have more axes, of extent 1.
    while src.rank() > dst.rank() && src.shape()[0] == 1 {
        src = src.squeeze(0).map_err(raise)?;
    }
    if device::is_cuda(&dst) {
        return py.detach(|| device::cuda::write(&dst, &src, affine.as_ref()));
    }
    if device::is_cuda(&src) {
        src = py.detach(|| device::to_host(&src))?.into_foreign();
    }
    on_host(py, &dst.view(), &src.view(), affine.as_ref(), threads)
}

fn on_host(
    py: Python<'_>,
    dst: &View<'_, Dynamic, Dyn, Foreign>,
    src: &View<'_, Dynamic, Dyn, Foreign>,
    affine: Option<&[Tensor<Dynamic>; 2]>,
    threads: ThreadCount,
) -> PyResult<()> {
    let run = |is_parallel: bool| {
        let mut copy = ForeignCopy::new(src);
        if let Some([scale, bias]) = affine {
            copy = copy.convert(scale, bias)?;
        }
        if is_parallel {
            copy = copy.parallel();
        }
        // SAFETY: this module lends no references to elements, and its docs pass the duty to keep
        // other threads away on to the Python program, as NumPy's do.
        unsafe { copy.write_to_foreign(dst) }
    };
    let size = dst.dtype().bits().max(src.dtype().bits()).div_ceil(8);
    let is_large = dst.len().saturating_mul(size) >= SHARED;
    let result = match threads::pool(if is_large { threads } else { ThreadCount::ONE })? {
        Some(pool) => py.detach(|| pool.install(|| run(true))),
        None if dst.len() <= BRIEF => run(false),
        None => py.detach(|| run(false)),
    };
    result.map_err(raise)
}

/// A scale or a bias in memory of our own, where the destination can't overlap it.
fn coefficient(
    name: &str,
    value: Option<&Bound<'_, PyAny>>,
    default: f64,
) -> PyResult<Tensor<Dynamic>> {
    let (numbers, shape) = match value {
        None => (vec![default], vec![]),
        Some(list) if list.is_instance_of::<PyList>() || list.is_instance_of::<PyTuple>() => {
            let numbers: Vec<f64> = extract(name, list)?;
            let shape = vec![numbers.len()];
            (numbers, shape)
        }
        Some(array)
            if array.is_instance_of::<PyCapsule>()
                || array.hasattr(intern!(array.py(), "__dlpack__"))? =>
        {
            let tensor = args::array(array, None)?;
            return array.py().detach(|| device::to_host(&tensor));
        }
        Some(number) => (vec![extract(name, number)?], vec![]),
    };
    let tensor = Tensor::from_vec(numbers, shape).map_err(|refused| raise(refused.into()))?;
    Ok(tensor.into_dynamic())
}
