//! Writing tensors that are all at hand, or that are made one at a time.

use alloc::collections::BTreeMap;
use alloc::format;
use alloc::string::String;
use alloc::vec::Vec;
use core::cmp::Reverse;
use core::fmt::Display;
use std::io::Write;
use std::path::Path;

use tensor_core::{AsView, DType, Typed};

use super::UNNAMED;
use super::header::{Header, about};
use crate::Error;
use crate::file::encode::{erase, write_elements};
use crate::file::replace::replace;
use crate::file::{Cause, HostAccessible, write_error};

/// Writes named tensors of any layout in row-major order, with about 4 MiB of scratch memory at
/// most, and flushes `writer`.
///
/// Wider dtypes come first in the file, so that every tensor is aligned.
///
/// # Errors
///
/// If a name is repeated or is `__metadata__`, the format lacks a dtype (complex128, the packed
/// integers), or 4-bit floats are odd in number: nothing is written then. Or if `writer` fails.
pub fn write<T: ?Sized + Typed, M: HostAccessible>(
    writer: impl Write,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl AsView<T, M>)>,
    metadata: Option<&BTreeMap<String, String>>,
) -> Result<(), Error> {
    let tensors = Vec::from_iter(tensors);
    write_with(writer, declare(&tensors), metadata, |index| {
        Ok(&tensors[index].1)
    })
}

/// As [`write()`], to a file.
///
/// The data goes to a temporary file in the same directory, which is synced and then renamed. So
/// `path` holds either all of the new file or all of the old one, whose permissions are kept.
///
/// # Errors
///
/// As for [`write()`]. The message names the file.
pub fn save<T: ?Sized + Typed, M: HostAccessible>(
    path: impl AsRef<Path>,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl AsView<T, M>)>,
    metadata: Option<&BTreeMap<String, String>>,
) -> Result<(), Error> {
    let tensors = Vec::from_iter(tensors);
    save_with(path, declare(&tensors), metadata, |index| {
        Ok(&tensors[index].1)
    })
}

/// As [`write()`], with only one tensor in memory at a time.
///
/// `declared` gives each tensor's name, dtype and shape. `make` is then called once with each
/// position in that list, in the file's order, and its result is dropped before the next call.
///
/// ```
/// use tensor_core::{DType, Tensor};
/// use tensor_interop::{Error, safetensors};
///
/// let layers = (0..3).map(|n| (format!("layer{n}"), DType::I32, [2, 2]));
/// let mut file = Vec::new();
/// safetensors::write_with(&mut file, layers, None, |n| {
///     Ok::<_, Error>(Tensor::full([2, 2], n as i32)?)
/// })?;
/// assert_eq!(safetensors::from_bytes(file)?.get::<i32>("layer2")?[[1, 1]], 2);
/// # Ok::<(), Error>(())
/// ```
///
/// # Errors
///
/// As for [`write()`], or if a tensor is not as it was declared, or the error of `make`.
pub fn write_with<T: ?Sized + Typed, M: HostAccessible, A: AsView<T, M>, E: From<Error>>(
    mut writer: impl Write,
    declared: impl IntoIterator<Item = (impl AsRef<str>, DType, impl AsRef<[usize]>)>,
    metadata: Option<&BTreeMap<String, String>>,
    make: impl FnMut(usize) -> Result<A, E>,
) -> Result<(), E> {
    write_all(&UNNAMED, &mut writer, declared, metadata, make)
}

/// As [`write_with`], to a file that is replaced as by [`save`]. It may be the mapped file that
/// `make` reads.
///
/// # Errors
///
/// As for [`write_with`]. The old file is then unchanged.
pub fn save_with<T: ?Sized + Typed, M: HostAccessible, A: AsView<T, M>, E: From<Error>>(
    path: impl AsRef<Path>,
    declared: impl IntoIterator<Item = (impl AsRef<str>, DType, impl AsRef<[usize]>)>,
    metadata: Option<&BTreeMap<String, String>>,
    make: impl FnMut(usize) -> Result<A, E>,
) -> Result<(), E> {
    let path = path.as_ref();
    replace(path, |file| {
        write_all(&path.display(), file, declared, metadata, make)
    })
}

fn declare<T: ?Sized + Typed, M: HostAccessible>(
    tensors: &[(impl AsRef<str>, impl AsView<T, M>)],
) -> Vec<(&str, DType, &[usize])> {
    let declared = tensors.iter().map(|(name, tensor)| {
        let tensor = tensor.as_tensor();
        (name.as_ref(), tensor.dtype(), tensor.shape())
    });
    declared.collect()
}

fn write_all<T: ?Sized + Typed, M: HostAccessible, A: AsView<T, M>, E: From<Error>>(
    target: &dyn Display,
    writer: &mut dyn Write,
    declared: impl IntoIterator<Item = (impl AsRef<str>, DType, impl AsRef<[usize]>)>,
    metadata: Option<&BTreeMap<String, String>>,
    mut make: impl FnMut(usize) -> Result<A, E>,
) -> Result<(), E> {
    let failed = |cause: Cause| E::from(write_error(target, cause));
    let mut declared = Vec::from_iter(declared.into_iter().enumerate());
    // The format allows no padding between tensors.
    declared.sort_by_key(|(_, (_, dtype, _))| Reverse(dtype.bits()));
    let mut header = Header {
        tensors: Vec::new(),
        metadata: metadata.cloned().unwrap_or_default(),
    };
    for (_, (name, dtype, shape)) in &declared {
        header
            .push(name.as_ref(), *dtype, shape.as_ref())
            .map_err(failed)?;
    }
    let written = header
        .encode()
        .and_then(|bytes| Ok(writer.write_all(&bytes)?));
    written.map_err(failed)?;
    for ((index, (_, dtype, _)), (name, info)) in declared.into_iter().zip(&header.tensors) {
        let tensor = make(index)?;
        let view = erase(&tensor);
        if view.dtype() != dtype || view.shape() != info.shape {
            let (found, shape) = (view.dtype(), view.shape());
            let cause = format!(
                "it is declared as {dtype} {:?}, but is {found} {shape:?}",
                info.shape
            );
            return Err(failed(about(name, cause)));
        }
        write_elements(writer, view).map_err(failed)?;
    }
    writer.flush().map_err(|cause| failed(cause.into()))
}
