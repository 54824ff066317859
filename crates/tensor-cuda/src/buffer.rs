//! Device memory, and the record of the work that may still be using it.

use std::ptr::{self, NonNull};
use std::sync::{Arc, Mutex};

use tensor_core::{Buffer, DType, Dynamic, Layout, Tensor};

use crate::driver::{cu, lock, sys};
use crate::{Cuda, CudaTensor, Error, Event, Stream};

/// A record this long is searched for work that is done, so that short-lived streams don't pile up.
const PRUNE_AT: usize = 8;

/// Whether work reads a buffer, or may write it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mode {
    Read,
    Write,
}

/// Work on a buffer that may not have finished.
#[derive(Clone, Debug)]
pub(crate) struct Use {
    pub(crate) stream: u64,
    pub(crate) mode: Mode,
    pub(crate) end: Arc<Event>,
}

/// The pending readers and writers of one device buffer, which every view of it reaches.
#[derive(Debug)]
pub struct BufferState {
    /// There can be several writers, since the halves of a split view are written independently.
    uses: Mutex<Vec<Use>>,
    /// Our own memory, and the stream that it came from. Otherwise the `Buffer` releases it.
    allocation: Option<(sys::CUdeviceptr, Stream)>,
}

impl BufferState {
    /// The state of memory that is released by someone else, once our work on it is done.
    pub(crate) fn unowned() -> Self {
        Self {
            uses: Mutex::default(),
            allocation: None,
        }
    }

    /// The work that must finish before an access in `mode` starts.
    pub(crate) fn conflicts(&self, mode: Mode) -> Vec<Use> {
        let conflicts = |earlier: &&Use| mode == Mode::Write || earlier.mode == Mode::Write;
        lock(&self.uses).iter().filter(conflicts).cloned().collect()
    }

    /// Records `new`, which ran after `awaited`, and forgets whatever its end now stands for.
    pub(crate) fn file(&self, new: Use, awaited: &[Use]) {
        let mut uses = lock(&self.uses);
        uses.retain(|old| {
            let earlier = old.stream == new.stream
                || awaited
                    .iter()
                    .any(|other| Arc::ptr_eq(&other.end, &old.end));
            // Readers don't wait for readers, so a read can't stand for a write.
            !(earlier && (new.mode == Mode::Write || old.mode == Mode::Read))
        });
        if uses.len() >= PRUNE_AT {
            uses.retain(|old| old.end.is_done() != Ok(true));
        }
        uses.push(new);
    }
}

impl Drop for BufferState {
    fn drop(&mut self) {
        let uses = std::mem::take(&mut *lock(&self.uses));
        let Some((address, stream)) = &self.allocation else {
            return uses.iter().for_each(|pending| drop(pending.end.drain()));
        };
        let _current = stream.device().enter_to_release();
        for pending in uses.iter().filter(|pending| pending.stream != stream.0.id) {
            if stream.wait(&pending.end).is_err() {
                drop(pending.end.drain());
            }
        }
        // SAFETY: the memory is ours, and this stream is now behind everything that uses it.
        drop(unsafe { cu!(cuMemFreeAsync(*address, stream.handle())) });
    }
}

impl Stream {
    /// A row-major tensor with arbitrary contents.
    ///
    /// The memory exists only in this stream's order, and nothing records that yet. So write it on
    /// this stream before the tensor goes anywhere else.
    pub(crate) fn allocate(
        &self,
        shape: &[usize],
        dtype: DType,
    ) -> Result<CudaTensor<Dynamic>, Error> {
        let (device, layout) = (self.device(), Layout::row_major(shape)?);
        let bytes = dtype.byte_len(layout.len())?;
        let (mut state, mut base) = (BufferState::unowned(), NonNull::<u128>::dangling().cast());
        if bytes > 0 {
            let _current = device.enter()?;
            let mut address = 0;
            // SAFETY: the pool and the stream are alive, and their context is current.
            match unsafe {
                cu!(cuMemAllocFromPoolAsync(
                    &mut address,
                    bytes,
                    device.0.pool.0,
                    self.handle()
                ))
            } {
                Err(error) if error.is_code(sys::CUresult::CUDA_ERROR_OUT_OF_MEMORY) => {
                    return Err(Error::OutOfMemory {
                        ordinal: device.ordinal(),
                        bytes,
                    });
                }
                other => other?,
            }
            state.allocation = Some((address, self.clone()));
            base = NonNull::new(ptr::without_provenance_mut(address as usize))
                .expect("device memory is not at 0");
        }
        // SAFETY: the memory is new, and lives as long as `state`, which is kept with the buffer.
        Ok(unsafe {
            Tensor::<Dynamic, _, Cuda>::from_raw_buffer(
                Buffer::from_owner(base, bytes, ())?,
                dtype,
                layout,
                device,
                state,
            )
        }?)
    }
}
