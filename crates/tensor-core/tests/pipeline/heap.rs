//! What stays off the global heap, which a pool's counters can't see.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

use tensor_core::{Error, Tensor, bf16};

thread_local!(static BYTES: Cell<usize> = const { Cell::new(0) });

struct Counting;

// SAFETY: every block comes from `System` and goes back to it.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        BYTES.set(BYTES.get().saturating_add(layout.size()));
        // SAFETY: the caller's promise.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, ptr: *mut u8, layout: Layout) {
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(ptr, layout) }
    }
}

#[global_allocator]
static HEAP: Counting = Counting;

/// How many bytes this thread asks of the global heap during `work`.
pub(crate) fn requested(work: impl FnOnce()) -> usize {
    BYTES.set(0);
    work();
    BYTES.get()
}

#[test]
fn a_decoding_step_asks_nothing_of_the_heap() {
    let zeros = |time| Tensor::<bf16>::zeros([4, 2, time, 128]).unwrap();
    let (token, mut cache, mut spare) = (zeros(1), zeros(2), zeros(3));
    cache.reserve(2, 8).unwrap();
    let mut step = || -> Result<(), Error> {
        cache.append(2, &token)?;
        spare.gather_from(0, [1, 1, 0, 2], &cache)?;
        cache.scatter_from(2, [0], &token)?;
        cache.copy_within((.., .., 1..), (.., .., ..-1))?;
        cache.truncate(2, 2)?;
        spare.concat_from(2, [&cache, &token])
    };
    assert_eq!(requested(|| step().unwrap()), 0);
    assert!(requested(|| drop(token.to_vec())) >= 2 * token.len());
}
