//! Safetensors files: named tensors, and metadata. [`crate::file`] compares the functions.
//!
//! ```
//! use tensor_core::{Tensor, bf16};
//! use tensor_interop::safetensors;
//!
//! let weight = Tensor::from([[1.0f32, 2.0, 3.0], [4.0, 5.0, 6.0]]).cast::<bf16>()?;
//! let mut file = Vec::new();
//! safetensors::write(&mut file, [("fc.weight", weight.t())], None)?;
//!
//! let model = safetensors::from_bytes(file)?;
//! assert_eq!(model.entries()[0].shape(), [3, 2]);
//! assert_eq!(model.get::<bf16>("fc.weight")?[[2, 1]].to_f32(), 6.0);
//! # Ok::<(), tensor_interop::Error>(())
//! ```

mod header;
mod writer;

use alloc::format;
use alloc::string::ToString;
use alloc::sync::Arc;
use std::io::Read;
use std::path::Path;

use tensor_core::{DType, Layout};

use self::header::Header;
pub use self::writer::{Sink, save, save_with, write, write_with};
use crate::Error;
use crate::file::archive::{Contents, Data, Format};
use crate::file::decode::Stored;
use crate::file::region::{Input, Region};
use crate::file::{Archive, Cause, Entry, check_complete};

/// What errors call a file that has no path.
const UNNAMED: &str = "the safetensors data";

const FORMAT: Format = Format { whole, stream };

/// Opens the file at `path`, and keeps it open. Each tensor is read when it is asked for.
///
/// # Errors
///
/// If the file can't be read or is not a whole safetensors file, or its tensors leave a gap, overlap
/// or repeat a name. The message names the file and the cause.
pub fn load(path: impl AsRef<Path>) -> Result<Archive, Error> {
    FORMAT.open(path.as_ref().display(), Input::open(path.as_ref()))
}

/// Reads one file and not a byte more, into one block of memory that its tensors share.
///
/// # Errors
///
/// As for [`load`], or if the memory can't be had.
pub fn read(mut reader: impl Read) -> Result<Archive, Error> {
    Archive::new(UNNAMED, stream(&mut reader))
}

/// Opens `bytes`, a whole file. Tensors that are aligned are shared with it.
///
/// # Errors
///
/// As for [`load`].
pub fn from_bytes(bytes: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Archive, Error> {
    Archive::new(UNNAMED, Region::from_owner(bytes).and_then(whole))
}

/// Maps the file at `path`, so that only the pages that are touched are read. What can't be mapped,
/// such as a pipe, is read.
///
/// # Errors
///
/// As for [`load`].
///
/// # Safety
///
/// No process writes to the file or truncates it while the archive or a tensor of it is alive.
/// Removing it is harmless, and so is replacing it with [`save`].
pub unsafe fn map(path: impl AsRef<Path>) -> Result<Archive, Error> {
    // SAFETY: the caller's promise.
    FORMAT.open(path.as_ref().display(), unsafe {
        Input::map(path.as_ref())
    })
}

fn whole(mut file: Region) -> Result<Contents, Cause> {
    let mut reader = file.reader();
    let header = Header::read(&mut reader)?;
    file.split_to(reader.position());
    let data_len = header.data_len() as u64;
    check_complete("the data", data_len, file.len())?;
    match file.len() - data_len {
        0 => Ok(contents(header, file)),
        extra => {
            Err(format!("{extra} bytes follow the last tensor, which the format forbids").into())
        }
    }
}

fn stream(reader: &mut dyn Read) -> Result<Contents, Cause> {
    let header = Header::read(reader)?;
    let bytes = Stored::new(DType::U8, Layout::row_major([header.data_len()])?, false)?;
    let bytes = bytes
        .read(reader, None)?
        .downcast()
        .expect("they were read as bytes");
    Ok(contents(header, Region::from_tensor(bytes)))
}

/// Gives each tensor its part of `data`.
fn contents(header: Header, mut data: Region) -> Contents {
    let entries = header.tensors.into_iter().map(|(name, info)| {
        let (start, end) = info.data_offsets;
        let region = Arc::new(data.split_to((end - start) as u64));
        Entry {
            name,
            data: match header::describe(&info) {
                Ok(stored) => Ok((stored, Data::Plain(region))),
                Err(cause) => Err(cause.to_string()),
            },
            shape: info.shape,
        }
    });
    (entries.collect(), header.metadata)
}
