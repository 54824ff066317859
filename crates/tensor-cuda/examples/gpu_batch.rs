//! The `batch` example on a GPU: the u8 frames are uploaded, and converted on the device.
//!
//! ```text
//! cargo run --release --example gpu_batch -- a.jpg b.png --size 224 --out batch.npy
//! ```
#![forbid(unsafe_code)]

// A link to the file of tensor-interop's example, which a package replaces with a copy.
#[path = "batch/input.rs"]
mod input;

use std::process::ExitCode;

use anyhow::{Result, ensure};
use tensor_core::Tensor;
use tensor_cuda::{Cuda, Stream};
use tensor_interop::npy;

use input::{Args, MEAN, STD};

fn main() -> ExitCode {
    input::run(make_batch)
}

fn make_batch(args: &Args) -> Result<()> {
    let gpu = Cuda::open(0)?;
    let (copies, compute) = (Stream::new(gpu)?, Stream::new(gpu)?);
    let images = args.images()?;
    let (count, size) = (images.len(), args.size);

    // Bytes are a quarter of what floats would be to send. Each crop is one pitched transfer.
    let mut frames = copies.zeros::<u8>([count, size, size, 3])?;
    for (image, slot) in images.zip(frames.axis_iter_mut(0)?) {
        copies.upload_into(slot, image?)?;
    }

    // One kernel writes `(x / 255 - mean) / std` for the whole batch, seen with its channels last.
    let scale = Tensor::from(STD.map(|std| 1.0 / (255.0 * std)));
    let bias = Tensor::from([0, 1, 2].map(|c| -MEAN[c] / STD[c]));
    let coefficients = (copies.upload(&scale)?, copies.upload(&bias)?);
    let mut batch = compute.zeros::<f32>([count, 3, size, size])?;
    let channels_last = batch.view_mut().permute([0, 2, 3, 1])?;
    compute.convert_into(channels_last, &frames, &coefficients.0, &coefficients.1)?;

    // The download waits for the other stream's kernel by itself.
    let batch = copies.download(batch)?;
    let mut expected: Tensor<f32> = Tensor::zeros(frames.shape())?;
    expected.convert_from(copies.download(frames)?, scale, bias)?;
    ensure!(
        batch == expected.permute([0, 3, 1, 2])?,
        "the GPU and the CPU differ"
    );
    println!(
        "batch {:?} on {}: the same values as on the CPU",
        batch.shape(),
        gpu.name()
    );

    if let Some(path) = &args.out {
        npy::save(path, &batch)?;
        println!("saved {}", path.display());
    }
    Ok(())
}
