//! Byte ranges of an open file, a mapping or memory, and tensors that lie in them.

use alloc::sync::Arc;
use core::ptr::NonNull;
use core::slice;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::{Mutex, PoisonError};

use memmap2::MmapOptions;
use tensor_core::{AllocError, Buffer, DType, Dynamic, Error, Host, Layout, SharedTensor, Tensor};

use super::Cause;

/// What a path leads to.
pub(crate) enum Input {
    Whole(Region),
    /// A pipe or a device, which has no length and is read once.
    Stream(File),
}

impl Input {
    pub(crate) fn open(path: &Path) -> Result<Self, Cause> {
        Self::open_with(path, |_| None)
    }

    /// Maps the file if the system can, and opens it otherwise.
    ///
    /// # Safety
    ///
    /// Nobody writes to the file or truncates it while a region or a tensor of it is alive.
    pub(crate) unsafe fn map(path: &Path) -> Result<Self, Cause> {
        // SAFETY: the caller's promise.
        Self::open_with(path, |file| unsafe { map(file) }.ok())
    }

    fn open_with(path: &Path, map: impl FnOnce(&File) -> Option<Region>) -> Result<Self, Cause> {
        let file = File::open(path)?;
        let metadata = file.metadata()?;
        if !metadata.is_file() || metadata.len() == 0 {
            return Ok(Self::Stream(file));
        }
        Ok(Self::Whole(map(&file).unwrap_or_else(|| Region {
            backing: Arc::new(Backing::File(Mutex::new(file))),
            start: 0,
            len: metadata.len(),
        })))
    }
}

/// Maps copy-on-write. A system that won't promise memory for every page still maps read-only.
///
/// # Safety
///
/// As for [`Input::map`].
unsafe fn map(file: &File) -> Result<Region, Cause> {
    // SAFETY: the caller keeps the bytes unchanged. A mapping stays in place when its handle moves,
    // and lasts until that is dropped. Writes to a private one reach nobody else.
    unsafe {
        let (buffer, writable) = match MmapOptions::new().no_reserve_swap().map_copy(file) {
            Ok(mut map) => {
                let (base, len) = (NonNull::from(&mut *map).cast(), map.len());
                (Buffer::from_owner(base, len, map), true)
            }
            Err(_) => (lend(MmapOptions::new().map(file)?), false),
        };
        Ok(Region::in_memory(buffer?, writable, true))
    }
}

/// The bytes of `owner`, which are not to be written.
fn lend(owner: impl AsRef<[u8]> + Send + Sync + 'static) -> Result<Buffer, AllocError> {
    // The bytes may lie inside the owner, so it must stop moving before it is asked for them.
    let owner = Arc::new(owner);
    let bytes = (*owner).as_ref();
    // SAFETY: the owner is not touched again until it is dropped, so its borrow lasts until then.
    unsafe { Buffer::from_owner(NonNull::from(bytes).cast(), bytes.len(), owner) }
}

enum Backing {
    File(Mutex<File>),
    Memory {
        buffer: Buffer,
        is_writable: bool,
        is_mapped: bool,
    },
}

/// A range of a file's bytes. Regions are split and never cloned, so no two have a byte in common.
pub(crate) struct Region {
    backing: Arc<Backing>,
    start: u64,
    len: u64,
}

impl Region {
    pub(crate) fn from_owner(
        owner: impl AsRef<[u8]> + Send + Sync + 'static,
    ) -> Result<Self, Cause> {
        // SAFETY: the bytes are a slice's, and stay borrowed.
        Ok(unsafe { Self::in_memory(lend(owner)?, false, false) })
    }

    /// Takes over the bytes of a new tensor of `u8`, and lets them be written.
    pub(crate) fn from_tensor(bytes: Tensor<u8>) -> Self {
        // SAFETY: host memory has no state. A new tensor's elements fill its buffer, and are
        // initialised, writable and exclusive.
        unsafe { Self::in_memory(bytes.into_raw_buffer().0, true, false) }
    }

    /// # Safety
    ///
    /// The bytes are initialised, and nobody else writes them. If `is_writable`, they can be
    /// written, and nobody else reads them.
    unsafe fn in_memory(buffer: Buffer, is_writable: bool, is_mapped: bool) -> Self {
        Self {
            start: 0,
            len: buffer.len() as u64,
            backing: Arc::new(Backing::Memory {
                buffer,
                is_writable,
                is_mapped,
            }),
        }
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    pub(crate) fn is_mapped(&self) -> bool {
        matches!(
            *self.backing,
            Backing::Memory {
                is_mapped: true,
                ..
            }
        )
    }

    /// Removes and returns the first `len` bytes, or all if there are fewer.
    pub(crate) fn split_to(&mut self, len: u64) -> Self {
        let front = Self {
            backing: self.backing.clone(),
            start: self.start,
            len: len.min(self.len),
        };
        self.start += front.len;
        self.len -= front.len;
        front
    }

    /// The first byte and whether it may be written, if the bytes are in memory.
    fn address(&self) -> Option<(NonNull<u8>, bool)> {
        let Backing::Memory {
            buffer,
            is_writable,
            ..
        } = &*self.backing
        else {
            return None;
        };
        // SAFETY: a region lies inside its buffer.
        Some((
            unsafe { buffer.as_ptr().add(self.start as usize) },
            *is_writable,
        ))
    }

    /// The bytes, if they are in memory.
    pub(crate) fn bytes(&self) -> Option<&[u8]> {
        let (base, _) = self.address()?;
        // SAFETY: they are initialised, and are written only by a tensor that consumed the region.
        Some(unsafe { slice::from_raw_parts(base.as_ptr(), self.len as usize) })
    }

    pub(crate) fn reader(&self) -> Reader<'_> {
        Reader {
            region: self,
            position: 0,
        }
    }

    /// The elements that start `skip` bytes in, without a copy. The tensor can be made unique if the
    /// memory is writable and `self` has no clone.
    ///
    /// # Panics
    ///
    /// If the region is not in memory, or is shorter than `skip`.
    pub(crate) fn share(
        mut self: Arc<Self>,
        skip: usize,
        dtype: DType,
        layout: Layout,
    ) -> Result<SharedTensor<Dynamic>, Error> {
        let (base, is_writable) = self.address().expect("only memory is shared");
        let len = (self.len as usize)
            .checked_sub(skip)
            .expect("the header is in the region");
        let is_exclusive = is_writable && Arc::get_mut(&mut self).is_some();
        // SAFETY: the region keeps these initialised bytes alive, and no other region has them. So
        // if it has no clone they are the tensor's alone, and otherwise nobody can write them.
        unsafe {
            let buffer = Buffer::from_owner(base.add(skip), len, self)?;
            if is_exclusive {
                Tensor::from_raw_buffer(buffer, dtype, layout, Host, ()).map(Tensor::into_shared)
            } else {
                SharedTensor::from_raw_buffer(buffer, dtype, layout, Host, ())
            }
        }
    }
}

/// A position in a region. Any number of them can read one file at once.
pub(crate) struct Reader<'a> {
    region: &'a Region,
    position: u64,
}

impl Reader<'_> {
    pub(crate) fn position(&self) -> u64 {
        self.position
    }
}

impl Read for Reader<'_> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let left = self.region.len.saturating_sub(self.position);
        let len = left.min(out.len() as u64) as usize;
        let count = match &*self.region.backing {
            _ if len == 0 => 0,
            Backing::File(file) => {
                let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
                file.seek(SeekFrom::Start(self.region.start + self.position))?;
                file.read(&mut out[..len])?
            }
            Backing::Memory { .. } => {
                let bytes = self.region.bytes().expect("the region is in memory");
                (&bytes[self.position as usize..]).read(out)?
            }
        };
        self.position += count as u64;
        Ok(count)
    }
}

impl Seek for Reader<'_> {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.region.len.checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(ErrorKind::InvalidInput)?;
        Ok(self.position)
    }
}
