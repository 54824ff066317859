//! Moving elements between the host and a device, and between devices.
//!
//! [`direct`] serves the layouts that one driver copy can, [`staged`] all others, and [`packed`] the
//! dtypes that kernels don't take. [`pending`] has the forms that return before the copy is done.

mod direct;
mod packed;
mod pending;
mod staged;

pub use pending::Transfer;
pub(crate) use staged::STAGE_BYTES;
use tensor_core::{
    AllocatorHandle, AsView, AsViewMut, DType, Dynamic, Tensor, Typed, View, ViewMut,
};

use crate::buffer::Mode;
use crate::driver::cu;
use crate::ops::{DeviceView, address, check_dtype, erase, restore};
use crate::{Cuda, CudaTensor, Error, Stream};
use direct::{Direct, Direction};

/// # Transfers
///
/// Both sides may have any layout, and elements keep their logical order. Layouts that agree take
/// one driver copy, plain or pitched. Others go through two pinned buffers of 4 MiB, one being
/// packed while the other travels. Host memory from [`Cuda::pinned_allocator`] is the fastest.
///
/// These forms return when the host tensor is no longer in use.
impl Stream {
    /// Copies a host tensor into a new row-major one on the device.
    pub fn upload<T: ?Sized + Typed, A: AsView<T>>(
        &self,
        src: A,
    ) -> Result<CudaTensor<T, A::Shape>, Error> {
        let src = erase(src.as_tensor());
        let _current = self.device().enter()?;
        let dst = self.allocate(src.shape(), src.dtype())?;
        // SAFETY: `dst` is new, so all of its last byte is ours too.
        self.blocking(|| unsafe { self.send(&dst.view(), src, true) })?;
        restore(dst)
    }

    /// Copies a host tensor, which is broadcast, into `dst`.
    pub fn upload_into<T: ?Sized + Typed>(
        &self,
        mut dst: impl AsViewMut<T, Cuda>,
        src: impl AsView<T>,
    ) -> Result<(), Error> {
        // SAFETY: `dst` is exclusively borrowed.
        self.blocking(|| unsafe {
            self.send(&erase(&dst.as_view_mut()), erase(src.as_tensor()), false)
        })
    }

    /// Copies a device tensor into a new row-major one on the host.
    pub fn download<T: ?Sized + Typed, A: AsView<T, Cuda>>(
        &self,
        src: A,
    ) -> Result<Tensor<T, A::Shape>, Error> {
        self.download_in(src, &AllocatorHandle::system())
    }

    /// As [`download`](Self::download), into memory from `allocator`.
    pub fn download_in<T: ?Sized + Typed, A: AsView<T, Cuda>>(
        &self,
        src: A,
        allocator: &AllocatorHandle,
    ) -> Result<Tensor<T, A::Shape>, Error> {
        let src = erase(src.as_tensor());
        let mut dst = Tensor::zeros_of_in(src.shape(), src.dtype(), allocator)?;
        self.download_into(&mut dst, src)?;
        restore(dst)
    }

    /// Copies a device tensor, which is broadcast, into `dst` on the host.
    pub fn download_into<T: ?Sized + Typed>(
        &self,
        mut dst: impl AsViewMut<T>,
        src: impl AsView<T, Cuda>,
    ) -> Result<(), Error> {
        let dst = dst.as_view_mut().into_dynamic().into_dyn();
        // SAFETY: `dst` stays borrowed until `blocking` has waited.
        self.blocking(|| unsafe { self.fetch(dst, erase(src.as_tensor())) })
    }

    /// Copies a tensor from any device into a new row-major one on this stream's. It returns once
    /// the copy is queued.
    pub fn to_device<T: ?Sized + Typed, A: AsView<T, Cuda>>(
        &self,
        src: A,
    ) -> Result<CudaTensor<T, A::Shape>, Error> {
        let src = erase(src.as_tensor());
        let from = src.memory();
        let Some(bytes) = packed::contiguous_bytes(&src) else {
            let compact = if from == self.device() {
                self.to_contiguous(src)?
            } else {
                self.to_device::<Dynamic, _>(Stream::new(from)?.to_contiguous(src)?.view())?
            };
            return restore(compact);
        };
        let mut dst = self.allocate(src.shape(), src.dtype())?;
        self.access(|access| {
            let to = address(&access.write(&mut dst)?);
            access.declare_buffer(src.memory_state(), Mode::Read)?;
            let contexts = (self.device().0.context.0, from.0.context.0);
            // SAFETY: both are declared, and are `bytes` adjacent bytes in those contexts.
            unsafe {
                match bytes {
                    0 => Ok(()),
                    _ if from == self.device() => cu!(cuMemcpyDtoDAsync_v2(
                        to,
                        address(&src),
                        bytes,
                        self.handle()
                    )),
                    _ => cu!(cuMemcpyPeerAsync(
                        to,
                        contexts.0,
                        address(&src),
                        contexts.1,
                        bytes,
                        self.handle()
                    )),
                }
            }
        })?;
        restore(dst)
    }

    /// Runs `work`, and returns only when all that it queued has stopped, whatever happened.
    fn blocking(&self, work: impl FnOnce() -> Result<(), Error>) -> Result<(), Error> {
        let _current = self.device().enter()?;
        let on_panic = Drain(self);
        let result = work();
        std::mem::forget(on_panic);
        result.and(self.drain())
    }

    /// Queues an upload. `owns_tail` allows writing the bits after a packed tensor's last element.
    ///
    /// # Safety
    ///
    /// The caller has exclusive access to the elements of `dst`, which are distinct, and if
    /// `owns_tail`, to the rest of the last byte. It keeps those of `src` alive and unchanged until
    /// this stream has done the work, even after an error.
    unsafe fn send(
        &self,
        dst: &DeviceView<'_>,
        src: View<'_, Dynamic>,
        owns_tail: bool,
    ) -> Result<(), Error> {
        check_dtype(dst.dtype(), src.dtype())?;
        let src = src.broadcast_to(dst.shape())?;
        // SAFETY: the caller's promise, and the shapes and dtypes agree.
        unsafe {
            if dst.dtype().is_packed() {
                self.send_packed(dst, &src, owns_tail)
            } else if let Some(copy) = Direct::plan(dst, &src) {
                copy.queue(self, dst, Direction::Upload)
            } else {
                self.send_staged(dst, src)
            }
        }
    }

    /// Queues a download.
    ///
    /// # Safety
    ///
    /// The caller keeps the elements of `dst` alive and unused until this stream has done the work,
    /// even after an error.
    unsafe fn fetch(&self, dst: ViewMut<'_, Dynamic>, src: DeviceView<'_>) -> Result<(), Error> {
        check_dtype(dst.dtype(), src.dtype())?;
        let src = src.broadcast_to(dst.shape())?;
        if dst.dtype().is_packed() {
            return self.fetch_packed(dst, &src);
        }
        // Another library's kernel may have written any byte to a bool. Staging makes it 0 or 1.
        match Direct::plan(&src, &dst.view()).filter(|_| dst.dtype() != DType::Bool) {
            // SAFETY: the caller's promise, and any bytes are valid for the dtype.
            Some(copy) => unsafe { copy.queue(self, &src, Direction::Download) },
            None => self.fetch_staged(dst, src),
        }
    }
}

/// Waits for a stream when dropped. Declare it after the host memory that the stream uses.
struct Drain<'a>(&'a Stream);

impl Drop for Drain<'_> {
    fn drop(&mut self) {
        drop(self.0.drain());
    }
}
