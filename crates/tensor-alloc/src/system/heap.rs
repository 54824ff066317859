//! Aligned blocks cut from the global allocator's.
//!
//! The standard allocator uses `calloc`, and `malloc`'s fast path, only up to `malloc`'s own
//! alignment. Above that it writes every zero itself. So we pad each block and align it by hand.

use alloc::alloc::{alloc, alloc_zeroed, dealloc};
use core::alloc::Layout;
use core::ptr::NonNull;

use crate::handle::Fill;

/// Set by `cargo xtask sanitize` and `fuzz`, since a sanitizer sees no overrun into the padding.
const IS_EXACT: bool = cfg!(tensor_exact_blocks);

/// Stored just before a block: its distance in bytes from the start of the global block.
type Header = usize;

/// The layout of a global block with room for a header and `layout`, and the alignment to cut at.
#[inline]
fn padded(layout: Layout) -> Option<(Layout, usize)> {
    if IS_EXACT {
        let exact = Layout::from_size_align(layout.size().max(1), layout.align());
        return Some((exact.ok()?, layout.align()));
    }
    let align = layout.align().max(size_of::<Header>());
    let size = layout.size().checked_add(align)?;
    let outer = Layout::from_size_align(size, size_of::<Header>()).ok()?;
    Some((outer, align))
}

#[inline]
pub(super) fn allocate(layout: Layout, fill: Fill) -> Option<NonNull<u8>> {
    let (outer, align) = padded(layout)?;
    // SAFETY: `padded` gives a non-zero size.
    let base = NonNull::new(unsafe {
        match fill {
            Fill::Uninit => alloc(outer),
            Fill::Zeros => alloc_zeroed(outer),
        }
    })?;
    if IS_EXACT {
        return Some(base);
    }
    let distance = align - (base.addr().get() & (align - 1));
    // SAFETY: `base` and `align` are multiples of the header's size, so `distance` is one too, from
    // one header up to `align`. The header and the block therefore fit, and both are aligned.
    unsafe {
        let ptr = base.add(distance);
        ptr.cast::<Header>().sub(1).write(distance);
        Some(ptr)
    }
}

/// # Safety
///
/// [`allocate`] must have returned `ptr` for `layout`, and the block must not be used again.
#[inline]
pub(super) unsafe fn deallocate(ptr: NonNull<u8>, layout: Layout) {
    // SAFETY: `padded` succeeded for this layout before, and the header holds the distance to a
    // global block of the layout that it gave.
    unsafe {
        let (outer, _) = padded(layout).unwrap_unchecked();
        let distance = match IS_EXACT {
            true => 0,
            false => ptr.cast::<Header>().sub(1).read(),
        };
        dealloc(ptr.sub(distance).as_ptr(), outer);
    }
}
