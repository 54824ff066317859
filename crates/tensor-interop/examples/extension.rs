//! A Python extension whose function takes any framework's image and returns one that any can take.

use pyo3::prelude::*;
use tensor_core::{ForeignCopy, Tensor};
use tensor_interop::{Error, python::PyTensor};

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

#[pymodule]
fn extension(module: &Bound<'_, PyModule>) -> PyResult<()> {
    module.add_function(wrap_pyfunction!(normalise, module)?)
}
