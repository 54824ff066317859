//! Writing an archive of stored, aligned members, in one pass.

use alloc::format;
use alloc::vec::Vec;
use core::cell::Cell;
use std::collections::HashSet;
use std::io::{self, BufWriter, Write};

use tensor_core::{AsView, Typed};
use zip::result::ZipError;
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, DateTime, ZipWriter};

use crate::file::encode::{erase, write_elements};
use crate::file::{Cause, HostAccessible, check_distinct};
use crate::npy::header;

/// A member's name shares 64 KiB with the rest of its zip header, padding included.
const MAX_NAME_LEN: usize = 65_000;

pub(super) fn write<T: ?Sized + Typed, M: HostAccessible>(
    writer: &mut dyn Write,
    tensors: impl IntoIterator<Item = (impl AsRef<str>, impl AsView<T, M>)>,
) -> Result<(), Cause> {
    let tensors = Vec::from_iter(tensors);
    check_distinct(tensors.iter().map(|(name, _)| name.as_ref()))?;
    let names: HashSet<_> = tensors.iter().map(|(name, _)| name.as_ref()).collect();
    let mut members = Vec::new();
    for (name, tensor) in &tensors {
        let (name, view) = (name.as_ref(), erase(tensor));
        if name.len() > MAX_NAME_LEN {
            let len = name.len();
            return Err(
                format!("a name of {len} bytes is above the limit of {MAX_NAME_LEN}").into(),
            );
        }
        if name.contains('\0') {
            return Err(format!("the name {name:?} has a NUL, where NumPy would cut it").into());
        }
        // NumPy looks a name up among the members first, and theirs end in `.npy`.
        if let Some(stem) = name
            .strip_suffix(".npy")
            .filter(|stem| names.contains(stem))
        {
            return Err(format!("NumPy would give {stem:?} for {name:?}; rename one").into());
        }
        let header = header::encode(view.dtype(), view.shape());
        members.push((
            name,
            header.map_err(|cause| format!("tensor {name:?}: {cause}"))?,
            view,
        ));
    }

    let options = SimpleFileOptions::default()
        .compression_method(CompressionMethod::STORE)
        .last_modified_time(DateTime::default())
        .large_file(true)
        .with_alignment(header::DATA_ALIGN as u16);
    let (is_cut, mut writer) = (Cell::new(false), BufWriter::new(writer));
    let mut zip = ZipWriter::new_stream(Fuse {
        writer: &mut writer,
        is_cut: &is_cut,
    });
    let written = members.into_iter().try_for_each(|(name, header, view)| {
        zip.start_file(format!("{name}.npy"), options)
            .map_err(unwrap_io)?;
        zip.write_all(&header)?;
        write_elements(&mut zip, view)
    });
    is_cut.set(written.is_err());
    written?;
    zip.finish().map_err(unwrap_io)?;
    Ok(writer.flush()?)
}

fn unwrap_io(error: ZipError) -> Cause {
    match error {
        ZipError::Io(error) => error.into(),
        error => error.into(),
    }
}

/// Discards all that follows a failure or a panic.
///
/// A `ZipWriter` that is dropped adds its directory, which would make half an archive look whole,
/// and prints to the standard error if it can't.
struct Fuse<'a> {
    writer: &'a mut dyn Write,
    is_cut: &'a Cell<bool>,
}

impl Write for Fuse<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if !self.is_cut.replace(true) {
            self.writer.write_all(bytes)?;
            self.is_cut.set(false);
        }
        Ok(bytes.len())
    }

    /// The caller flushes the writer itself, once the archive is whole.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
