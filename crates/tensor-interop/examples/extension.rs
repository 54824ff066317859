//! A Python extension whose function takes any framework's image and returns one that any can take.

use pyo3::{exceptions::PyValueError, prelude::*};
use tensor_interop::Error;
use tensor_interop::python::{PyTensor, from_dlpack};
use tensor_interop::tensor_core::{ForeignCopy, Tensor};

/// Turns an [H, W, 3] image of any dtype into a float32 [3, H, W] one: `(x / 255 - mean) / std`.
#[pyfunction]
fn normalise(
    py: Python<'_>,
    image: PyTensor,
    mean: [f32; 3],
    std: [f32; 3],
) -> Result<PyTensor, Error> {
    let [height, width, _] = image.extents()?;
    let scale = std.map(|std| 1.0 / (255.0 * std));
    let bias = [0, 1, 2].map(|channel| -mean[channel] / std[channel]);
    py.detach(|| {
        let mut chw: Tensor<f32> = Tensor::zeros([3, height, width])?;
        let hwc = chw.view_mut().permute([1, 2, 0])?;
        ForeignCopy::new(&image)
            .convert(&scale, &bias)?
            .write_to(hwc)?;
        Ok(chw.into())
    })
}

/// Writes `x * factor` to `out`, which may be `x`.
#[pyfunction]
fn scale(x: PyTensor, factor: f32, out: &Bound<'_, PyAny>) -> Result<(), Error> {
    if !factor.is_finite() {
        return Err(PyValueError::new_err("the factor must be finite").into());
    }
    let out = from_dlpack(out, Some(false))?; // a write to a copy would be lost
    let scaled = ForeignCopy::new(&x).convert(&factor, &0.0)?;
    // SAFETY: as with NumPy's `out`, the caller keeps other threads off the array meanwhile.
    Ok(unsafe { scaled.write_to_foreign(&out) }?)
}

#[pymodule]
fn extension(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(normalise, module)?)?;
    module.add_function(wrap_pyfunction!(scale, module)?)
}
