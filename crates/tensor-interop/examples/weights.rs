//! Maps a safetensors model, lists its tensors, and writes a converted copy one tensor at a time.
//!
//! ```text
//! cargo run --release --example weights -- model.safetensors
//! cargo run --release --example weights -- model.safetensors --dtype bf16 --out bf16.safetensors
//! ```

use std::io::{self, BufWriter, ErrorKind, Write};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use clap::Parser;
use indicatif::{DecimalBytes, ProgressBar, ProgressFinish, ProgressStyle};
use rayon::prelude::*;
use tensor_core::{DType, Dynamic, SharedTensor, Tensor};
use tensor_interop::file::{Archive, Entry};
use tensor_interop::safetensors::{self, Sink};

/// The dtypes that are cast, and can be cast to, with the other names that people have for them.
const FLOATS: [(DType, &[&str]); 7] = [
    (DType::BF16, &["bf16"]),
    (DType::F16, &["f16", "fp16", "half"]),
    (DType::F32, &["f32", "fp32", "float"]),
    (DType::F64, &["f64", "fp64", "double"]),
    (DType::F8E4M3Fn, &["f8_e4m3", "fp8_e4m3", "f8e4m3fn"]),
    (DType::F8E5M2, &["f8_e5m2", "fp8_e5m2", "f8e5m2"]),
    (DType::F4E2M1, &["f4", "fp4", "f4e2m1"]),
];

/// About how many elements a thread converts at a time.
const BLOCK_LEN: usize = 1 << 19;

/// Lists the tensors of a safetensors model, and writes a converted copy.
#[derive(Parser)]
#[command(name = "weights", arg_required_else_help = true)]
struct Args {
    /// The safetensors file to read
    model: PathBuf,
    /// Write a copy to this file, which may be the model itself
    #[arg(long, short, value_name = "FILE")]
    out: Option<PathBuf>,
    /// Cast the float tensors to this dtype, such as bf16 or float16. Integer, bool and complex
    /// tensors stay as they are
    #[arg(long, requires = "out", value_parser = parse_float)]
    dtype: Option<DType>,
    /// Transpose each tensor of rank 2
    #[arg(long, requires = "out")]
    transpose: bool,
    /// Cast on this many threads [default: one a core]
    #[arg(long, requires = "out", value_name = "COUNT")]
    threads: Option<NonZero<u16>>,
}

fn main() -> ExitCode {
    let result = run(&Args::parse());
    if let Err(error) = &result {
        let _ = writeln!(io::stderr(), "error: {error:#}");
    }
    ExitCode::from(u8::from(result.is_err()))
}

fn run(args: &Args) -> Result<()> {
    // SAFETY: as for any program that maps its input, its user leaves the file alone meanwhile.
    // Our own output replaces a file by a rename, which a mapping does not see.
    let model = unsafe { safetensors::map(&args.model) }?;
    print(|stdout| list(stdout, &model))?;
    if let Some(out) = &args.out {
        let threads = args.threads.map_or(0, |count| count.get().into());
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(threads)
            .build()?;
        pool.install(|| convert(&model, args, out))?;
        print(|stdout| writeln!(stdout, "saved {}", out.display()))?;
    }
    Ok(())
}

fn list(out: &mut dyn Write, model: &Archive) -> io::Result<()> {
    let entries = model.entries();
    for entry in entries {
        let dtype = entry.dtype().map_or("unsupported", DType::name);
        let shape = format!("{:?}", entry.shape());
        writeln!(out, "{dtype:13} {shape:22} {}", entry.name().escape_debug())?;
    }
    for (key, value) in model.metadata() {
        writeln!(out, "metadata {key:?}: {value:?}")?;
    }
    let bytes = DecimalBytes(entries.iter().map(byte_len).sum());
    writeln!(out, "{} tensors, {bytes}", entries.len())
}

fn convert(model: &Archive, args: &Args, out: &Path) -> Result<()> {
    let entries = model.entries();
    let is_transposed = |shape: &[usize]| args.transpose && shape.len() == 2;
    // Token ids, masks and the like would not survive a cast.
    let cast = |dtype| match args.dtype {
        Some(float) if FLOATS.iter().any(|pair| pair.0 == dtype) => float,
        _ => dtype,
    };

    let mut declared = Vec::new();
    for entry in entries {
        let dtype = match entry.dtype() {
            Some(dtype) => dtype,
            // Asking for the tensor gives the reason.
            None => model.get::<Dynamic>(entry.name())?.dtype(),
        };
        let mut shape = entry.shape().to_vec();
        if is_transposed(&shape) {
            shape.reverse();
        }
        declared.push((entry.name(), cast(dtype), shape));
    }

    let bar = ProgressBar::new(entries.iter().map(byte_len).sum())
        .with_finish(ProgressFinish::AndClear)
        .with_style(ProgressStyle::with_template(
            "{bar:30} {decimal_bytes} of {decimal_total_bytes}, {eta} left  {wide_msg}",
        )?);
    safetensors::save_with(out, declared, Some(model.metadata()), |index, sink| {
        let entry = &entries[index];
        bar.set_message(entry.name().escape_debug().to_string());
        write(model, entry, cast, is_transposed(entry.shape()), sink)?;
        bar.inc(byte_len(entry));
        Ok(())
    })
}

/// Converts a block of rows on each thread, and writes the blocks while they are still in the cache.
fn write(
    model: &Archive,
    entry: &Entry,
    cast: impl Fn(DType) -> DType + Sync,
    is_transposed: bool,
    sink: &mut Sink<'_>,
) -> Result<()> {
    let convert = |tensor: SharedTensor<Dynamic>| match cast(tensor.dtype()) {
        dtype if dtype == tensor.dtype() => Ok(tensor),
        dtype => tensor.cast_to(dtype).map(Tensor::into_shared),
    };
    let whole = || -> Result<_> {
        let tensor = model.get(entry.name())?;
        Ok(if is_transposed {
            tensor.transpose()
        } else {
            tensor
        })
    };
    let len: usize = entry.shape().iter().product();
    if len <= BLOCK_LEN {
        return Ok(sink.write(convert(whole()?)?)?);
    }

    let transposed = is_transposed.then(whole).transpose()?;
    let rows = entry.shape()[usize::from(is_transposed)];
    // Two rows fill whole bytes of any dtype, and 32 columns use whole cache lines of the source.
    let step = BLOCK_LEN
        .div_ceil(len / rows)
        .next_multiple_of(if is_transposed { 32 } else { 2 });
    let block = |&start: &usize| -> Result<_> {
        let range = start..rows.min(start + step);
        Ok(convert(match &transposed {
            Some(tensor) => tensor.clone().slice_axis(0, range)?,
            // In many models the data is misaligned, so `get` would copy all of it.
            None => model.get_rows(entry.name(), range)?,
        })?)
    };
    for starts in Vec::from_iter((0..rows).step_by(step)).chunks(rayon::current_num_threads()) {
        let blocks: Result<Vec<_>> = starts.par_iter().map(block).collect();
        blocks?.iter().try_for_each(|block| sink.write(block))?;
    }
    Ok(())
}

/// The size of a tensor's data, or 0 if its dtype is unsupported.
fn byte_len(entry: &Entry) -> u64 {
    let bytes = |dtype: DType| dtype.byte_len(entry.shape().iter().product()).ok();
    entry.dtype().and_then(bytes).unwrap_or(0) as u64
}

/// Writes to the standard output. A reader that has gone, as `head` does, is no failure.
fn print(text: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut stdout = BufWriter::new(io::stdout().lock());
    match text(&mut stdout).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        printed => printed.context("can't write to the standard output"),
    }
}

fn parse_float(text: &str) -> Result<DType, String> {
    let text = text.trim().to_lowercase().replace('-', "_");
    let name = text.strip_prefix("torch.").unwrap_or(&text);
    let is_named =
        |(dtype, others): &&(DType, &[&str])| dtype.name() == name || others.contains(&name);
    FLOATS
        .iter()
        .find(is_named)
        .map(|pair| pair.0)
        .ok_or_else(|| {
            let names = FLOATS.map(|(dtype, _)| dtype.name()).join(", ");
            format!("choose a float dtype, since integers would need a scale: {names}")
        })
}
