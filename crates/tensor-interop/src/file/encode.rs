//! Any view as little-endian bytes in row-major order, a block at a time.

use std::io::Write;

use tensor_core::{
    AsView, Dyn, Dynamic, Error, Foreign, ForeignCopy, Host, Memory, Tensor, Typed, View, ViewMut,
};

use super::Cause;
use super::decode::swap_bytes;

/// How much of a strided tensor is gathered for one write.
const BLOCK_BYTES: usize = 4 << 20;

/// The memory of a tensor that can be written to a file: [`Host`], or [`Foreign`] memory that the
/// host can reach. Writing the elements of any other device is an error. Sealed.
pub trait HostAccessible: Memory + sealed::Sealed {}

impl HostAccessible for Host {}
impl HostAccessible for Foreign {}

mod sealed {
    use super::*;

    pub(crate) trait Sealed: Memory {
        /// The elements, if they are contiguous and can be borrowed.
        fn bytes<'a>(view: &'a View<'_, Dynamic, Dyn, Self>) -> Option<&'a [u8]>;

        fn copy(dst: ViewMut<'_, Dynamic>, src: View<'_, Dynamic, Dyn, Self>) -> Result<(), Error>;
    }

    impl Sealed for Host {
        fn bytes<'a>(view: &'a View<'_, Dynamic>) -> Option<&'a [u8]> {
            view.as_bytes()
        }

        fn copy(mut dst: ViewMut<'_, Dynamic>, src: View<'_, Dynamic>) -> Result<(), Error> {
            dst.copy_from(src)
        }
    }

    impl Sealed for Foreign {
        fn bytes<'a>(_: &'a View<'_, Dynamic, Dyn, Self>) -> Option<&'a [u8]> {
            None
        }

        fn copy(dst: ViewMut<'_, Dynamic>, src: View<'_, Dynamic, Dyn, Self>) -> Result<(), Error> {
            ForeignCopy::new(&src).write_to(dst)
        }
    }
}

/// Forgets all that a writer need not know of a tensor's type.
pub(crate) fn erase<T: ?Sized + Typed, M: Memory>(
    tensor: &impl AsView<T, M>,
) -> View<'_, Dynamic, Dyn, M> {
    tensor.as_tensor().view().into_dynamic().into_dyn()
}

/// Writes the elements. Packed ones must fill whole bytes.
pub(crate) fn write_elements<M: HostAccessible>(
    writer: &mut dyn Write,
    view: View<'_, Dynamic, Dyn, M>,
) -> Result<(), Cause> {
    if view.is_empty() {
        return Ok(());
    }
    if let Some(bytes) = M::bytes(&view).filter(|_| cfg!(target_endian = "little")) {
        return Ok(writer.write_all(bytes)?);
    }
    let room = view.len().min(BLOCK_BYTES * 8 / view.dtype().bits());
    let mut blocks = Blocks {
        writer,
        block: Tensor::zeros_of([room + 8], view.dtype())?,
        room,
        held: 0,
    };
    blocks.write(view)
}

struct Blocks<'a> {
    writer: &'a mut dyn Write,
    block: Tensor<Dynamic>,
    /// How many elements are gathered at once.
    room: usize,
    /// How many packed elements wait at the start of the block for the rest of their byte.
    held: usize,
}

impl Blocks<'_> {
    /// Writes as many whole rows at a time as there is room for, and splits a row that is longer.
    fn write<M: HostAccessible>(&mut self, view: View<'_, Dynamic, Dyn, M>) -> Result<(), Cause> {
        if view.len() <= self.room {
            return self.write_block(view);
        }
        let rows = view.shape()[0];
        match self.room / (view.len() / rows) {
            0 => (0..rows).try_for_each(|row| self.write(view.view().select(0, row)?)),
            step => (0..rows).step_by(step).try_for_each(|start| {
                self.write_block(view.view().slice_axis(0, start..rows.min(start + step))?)
            }),
        }
    }

    fn write_block<M: HostAccessible>(
        &mut self,
        part: View<'_, Dynamic, Dyn, M>,
    ) -> Result<(), Cause> {
        const CONTIGUOUS: &str = "the block is contiguous";
        let (dtype, end) = (part.dtype(), self.held + part.len());
        let slot = self.block.view_mut().slice_axis(0, self.held..end)?;
        M::copy(slot.reshape(part.shape())?, part)?;
        let (whole, spare_bits) = (end * dtype.bits() / 8, end * dtype.bits() % 8);
        if cfg!(target_endian = "big") && dtype.bits() > 8 {
            swap_bytes(
                &mut self.block.as_mut_bytes().expect(CONTIGUOUS)[..whole],
                dtype,
            );
        }
        self.writer
            .write_all(&self.block.as_bytes().expect(CONTIGUOUS)[..whole])?;
        self.held = spare_bits / dtype.bits();
        if self.held > 0 {
            self.block.as_mut_bytes().expect(CONTIGUOUS).swap(0, whole);
        }
        Ok(())
    }
}
