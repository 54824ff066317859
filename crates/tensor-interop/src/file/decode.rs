//! Stored elements as a tensor: in place if they can be, and copied otherwise.

use alloc::format;
use alloc::sync::Arc;
use core::ops::Range;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};

use tensor_core::{DType, Dynamic, Layout, SharedTensor, Tensor, Typed};

use super::region::Region;
use super::{Cause, check_complete, read_up_to};

/// A stream gets memory for all of its data once one part in this many has arrived.
const TRUST: usize = 8;

/// How a header says that a tensor is stored.
#[derive(Clone)]
pub(crate) struct Stored {
    pub(crate) dtype: DType,
    /// Dense, with offset 0.
    pub(crate) layout: Layout,
    pub(crate) byte_len: usize,
    /// Whether the byte order is not the host's.
    pub(crate) is_swapped: bool,
    /// Whether the file gives only the elements' size, which is that of `dtype`.
    pub(crate) is_opaque: bool,
}

impl Stored {
    pub(crate) fn new(dtype: DType, layout: Layout, is_big_endian: bool) -> Result<Self, Cause> {
        Ok(Self {
            dtype,
            byte_len: dtype.byte_len(layout.len())?,
            layout,
            is_swapped: dtype.bits() > 8 && is_big_endian != cfg!(target_endian = "big"),
            is_opaque: false,
        })
    }

    /// Settles the dtype against the one that is asked for, before any data is read.
    pub(crate) fn typed<T: ?Sized + Typed>(mut self) -> Result<Self, Cause> {
        let check = |dtype| -> Result<(), tensor_core::Error> {
            Tensor::zeros_of([0], dtype)?.downcast::<T>()?;
            Ok(())
        };
        if self.is_opaque {
            let (bits, is_dynamic) = (self.dtype.bits(), check(self.dtype).is_ok());
            let named = [DType::BF16, DType::F8E4M3Fn, DType::F8E5M2]
                .into_iter()
                .find(|&dtype| !is_dynamic && dtype.bits() == bits && check(dtype).is_ok());
            self.dtype = named.ok_or_else(|| {
                format!(
                    "the elements are {bits} raw bits of no stated type, as NumPy saves most types \
                     of ml_dtypes; ask for the type in Rust, or save the array as safetensors"
                )
            })?;
        }
        check(self.dtype)?;
        Ok(self)
    }

    /// Whether `bytes` begins with the elements as a host tensor must have them.
    pub(crate) fn is_usable_in(&self, bytes: &[u8]) -> bool {
        let Some(bytes) = bytes.get(..self.byte_len).filter(|bytes| !bytes.is_empty()) else {
            return false;
        };
        !self.is_swapped
            && bytes.as_ptr().addr().is_multiple_of(self.dtype.align())
            && (self.dtype != DType::Bool || bytes.iter().fold(0, |all, byte| all | byte) <= 1)
    }

    /// The tensor that starts `skip` bytes into `region`, shared with it if that can be.
    pub(crate) fn share(
        self,
        region: Arc<Region>,
        skip: usize,
    ) -> Result<SharedTensor<Dynamic>, Cause> {
        let bytes = region
            .bytes()
            .and_then(|bytes| bytes.get(skip..)?.get(..self.byte_len));
        let tensor = match bytes {
            Some(bytes) if self.is_usable_in(bytes) => {
                return Ok(region.share(skip, self.dtype, self.layout)?);
            }
            // Unlike a read, this needs no zeroed memory.
            Some(bytes) if !self.is_swapped && self.dtype != DType::Bool => {
                let flat = Tensor::copy_from_bytes(bytes, self.dtype, [self.layout.len()])?;
                flat.with_layout(self.layout)
                    .map_err(tensor_core::Error::from)?
            }
            _ => {
                let mut reader = region.reader();
                reader.seek(SeekFrom::Start(skip as u64))?;
                self.read(&mut reader, Some(region.len().saturating_sub(skip as u64)))?
            }
        };
        Ok(tensor.into_shared())
    }

    /// How `rows` are stored and how many bytes precede them, if they are adjacent and start a byte.
    pub(crate) fn rows(&self, rows: Range<usize>) -> Result<Option<(Self, usize)>, Cause> {
        let part = self.layout.clone().slice_axis(0, rows)?;
        let starts_byte = (part.offset() % 8 * self.dtype.bits()).is_multiple_of(8);
        if !starts_byte || !part.is_contiguous() {
            return Ok(None);
        }
        let stored = Self {
            byte_len: self.dtype.byte_len(part.len())?,
            layout: part.to_row_major(),
            ..*self
        };
        Ok(Some((stored, self.dtype.byte_len(part.offset())?)))
    }

    /// Reads the elements and no more. `available` is the reader's length, if that is known.
    pub(crate) fn read(
        self,
        reader: &mut dyn Read,
        available: Option<u64>,
    ) -> Result<Tensor<Dynamic>, Cause> {
        let check = |found| check_complete("the data", self.byte_len as u64, found);
        let arrived = match available {
            Some(len) => check(len).map(|()| [].into())?,
            None => {
                let arrived = read_up_to(reader, self.byte_len / TRUST)?;
                if arrived.len() < self.byte_len / TRUST {
                    check(arrived.len() as u64)?;
                }
                arrived
            }
        };
        let is_bool = self.dtype == DType::Bool;
        let dtype = if is_bool { DType::U8 } else { self.dtype };
        let mut tensor = Tensor::zeros_of([self.layout.len()], dtype)?;
        let bytes = tensor
            .as_mut_bytes()
            .expect("it is contiguous, and not of bools");
        check(fill(&mut arrived.as_slice().chain(reader), bytes)? as u64)?;
        if self.is_swapped {
            swap_bytes(bytes, dtype);
        }
        if is_bool {
            tensor = tensor.cast_to(DType::Bool)?;
        }
        Ok(tensor
            .with_layout(self.layout)
            .map_err(tensor_core::Error::from)?)
    }
}

/// As `read_exact`, but says how far it got.
fn fill(reader: &mut dyn Read, bytes: &mut [u8]) -> io::Result<usize> {
    let mut filled = 0;
    while filled < bytes.len() {
        match reader.read(&mut bytes[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) if error.kind() == ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
    Ok(filled)
}

/// Reverses the bytes of each number. A complex element is two.
pub(crate) fn swap_bytes(bytes: &mut [u8], dtype: DType) {
    fn each<const N: usize>(bytes: &mut [u8]) {
        bytes
            .as_chunks_mut::<N>()
            .0
            .iter_mut()
            .for_each(|number| number.reverse());
    }
    match dtype.bits() / if dtype.is_complex() { 2 } else { 1 } {
        16 => each::<2>(bytes),
        32 => each::<4>(bytes),
        64 => each::<8>(bytes),
        _ => {}
    }
}
