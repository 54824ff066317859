//! A buffer releases its bytes once, in the way that they came.

use std::alloc::Layout;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::ptr::NonNull;
use std::sync::{Arc, mpsc};

use tensor_alloc::{AllocatorHandle, Buffer, Error, Pool};

use crate::support::{HeapUse, bytes, checked, fill, holds};

#[test]
fn types_are_small_and_cross_threads_and_panics() {
    fn pinned<T: Send + Sync + Unpin + UnwindSafe + RefUnwindSafe>() -> usize {
        size_of::<T>() / size_of::<usize>()
    }
    assert_eq!(pinned::<Buffer>(), 6);
    assert_eq!(pinned::<AllocatorHandle>(), 3);
    assert_eq!(pinned::<Error>(), 3);
    assert_eq!(pinned::<Pool>(), 1);
}

#[test]
fn one_allocation_is_freed_once_with_its_layout() {
    let (handle, ledger) = checked(usize::MAX);
    let buffer = Buffer::uninit(Layout::new::<[f32; 5]>(), &handle).unwrap();
    assert_eq!((buffer.len(), buffer.allocator()), (20, Some(&handle)));
    let layout = ledger.lock().unwrap().live[&buffer.as_ptr().addr().get()];
    assert_eq!((layout.size(), layout.align()), (20, 64));
    drop(buffer);
    let ledger = ledger.lock().unwrap();
    assert_eq!((ledger.allocations, ledger.live.len()), (1, 0));
}

#[test]
fn the_larger_alignment_wins() {
    for (of_layout, of_handle, expected) in [(1, 64, 64), (256, 64, 256), (8, 4096, 4096)] {
        let (handle, ledger) = checked(usize::MAX);
        let handle = handle.with_align(of_handle).unwrap();
        let layout = bytes(3).align_to(of_layout).unwrap();
        let buffer = Buffer::uninit(layout, &handle).unwrap();
        let asked = ledger.lock().unwrap().live[&buffer.as_ptr().addr().get()];
        assert_eq!(asked.align(), expected);
        assert_eq!(buffer.allocator().unwrap().align(), of_handle);
    }
}

#[test]
fn zeroed_is_zero_under_a_dirty_allocator() {
    let (handle, _) = checked(usize::MAX);
    assert!(holds(&Buffer::uninit(bytes(99), &handle).unwrap(), 0xAB));
    assert!(holds(&Buffer::zeroed(bytes(99), &handle).unwrap(), 0));
}

#[test]
fn no_bytes_means_no_call_and_an_aligned_pointer() {
    let (handle, ledger) = checked(0);
    let handle = handle.with_align(512).unwrap();
    for make in [Buffer::uninit, Buffer::zeroed] {
        let buffer = make(Layout::new::<[(); 9]>(), &handle).unwrap();
        assert!(buffer.is_empty());
        assert_eq!(buffer.as_ptr().addr().get() % 512, 0);
        assert_eq!(buffer.allocator(), Some(&handle));
    }
    assert_eq!(ledger.lock().unwrap().allocations, 0);
}

#[test]
fn failure_is_an_error_with_the_numbers() {
    let (handle, _) = checked(100);
    for size in [101, isize::MAX as usize] {
        for make in [Buffer::uninit, Buffer::zeroed] {
            let message = make(bytes(size), &handle).unwrap_err().to_string();
            assert_eq!(
                message,
                format!("cannot allocate {size} bytes aligned to 64")
            );
        }
    }
}

#[test]
fn a_buffer_keeps_its_allocator_alive() {
    let (handle, ledger) = checked(usize::MAX);
    let mut buffer = Buffer::uninit(bytes(10), &handle).unwrap();
    drop(handle);
    fill(&mut buffer, 7);
    assert!(holds(&buffer, 7) && !ledger.lock().unwrap().dropped);
    std::thread::spawn(move || drop(buffer)).join().unwrap();
    let ledger = ledger.lock().unwrap();
    assert!(ledger.dropped && ledger.live.is_empty());
}

#[test]
fn a_vec_comes_back_with_its_pointer_and_capacity() {
    fn check<T: Clone + PartialEq + std::fmt::Debug>(items: &[T], capacity: usize) {
        let mut vec = Vec::with_capacity(capacity);
        vec.extend_from_slice(items);
        let before = (vec.as_ptr(), vec.capacity());
        let buffer = Buffer::from_vec(vec);
        assert_eq!(buffer.as_ptr().as_ptr().cast_const().cast(), before.0);
        assert_eq!(
            (buffer.len(), buffer.allocator()),
            (size_of_val(items), None)
        );
        // SAFETY: the elements are still in place.
        let vec = unsafe { buffer.into_vec::<T>(items.len()) }.unwrap();
        assert_eq!((vec.as_ptr(), vec.capacity()), before);
        assert_eq!(vec, items);
    }
    check(&[1.0_f64, 2.0], 7);
    check(&["a".to_owned(), "b".to_owned()], 2);
    check::<u32>(&[], 0);
    check::<u32>(&[], 5);
    check(&[(); 3], 0);
    check(&[[0_u64; 0]; 3], 0);
}

#[test]
fn an_adopted_vec_is_freed_as_a_vec() {
    fn check<T>(capacity: usize, blocks: usize) {
        let used = HeapUse::of(|| drop(Buffer::from_vec(Vec::<T>::with_capacity(capacity))));
        assert_eq!(used, HeapUse::balanced(blocks, blocks));
    }
    check::<u16>(9, 1);
    check::<u16>(0, 0);
    check::<()>(9, 0);
}

#[test]
fn adopted_elements_are_not_dropped() {
    struct Bomb(#[expect(dead_code)] u8);
    impl Drop for Bomb {
        fn drop(&mut self) {
            panic!("an element was dropped");
        }
    }
    let used = HeapUse::of(|| drop(Buffer::from_vec(vec![Bomb(1)])));
    assert_eq!(used, HeapUse::balanced(1, 1));
}

#[test]
fn into_vec_takes_only_an_allocation_that_suits_the_type() {
    /// The capacity as `T`s, if six `u32`s convert.
    fn capacity<T: Copy>(len: usize) -> Option<usize> {
        let buffer = Buffer::from_vec(vec![0_u32; 6]);
        let ptr = buffer.as_ptr();
        // SAFETY: zeros are valid for each type below.
        match unsafe { buffer.into_vec::<T>(len) } {
            Ok(vec) => Some(vec.capacity()),
            Err(back) => {
                assert_eq!((back.as_ptr(), back.len()), (ptr, 24));
                None
            }
        }
    }
    assert_eq!(capacity::<f32>(4), Some(6));
    assert_eq!(capacity::<[u32; 3]>(2), Some(2));
    assert_eq!(capacity::<u32>(7), None);
    assert_eq!(capacity::<u8>(24), None);
    assert_eq!(capacity::<[u32; 4]>(1), None);
    assert_eq!(capacity::<[u32; 0]>(1), None);

    let allocated = Buffer::zeroed(bytes(8), &AllocatorHandle::system()).unwrap();
    // SAFETY: the bytes are initialised.
    assert!(unsafe { allocated.into_vec::<u8>(8) }.is_err());
}

#[test]
fn a_foreign_owner_lives_as_long_as_the_buffer() {
    let owner: Arc<[u8]> = Arc::from([5; 4]);
    let watch = Arc::downgrade(&owner);
    // SAFETY: the `Arc` keeps its four bytes in place.
    let buffer = unsafe { Buffer::from_owner(NonNull::from(&*owner).cast(), 4, owner) }.unwrap();
    // SAFETY: the bytes are initialised.
    let buffer = unsafe { buffer.into_vec::<u8>(4) }.unwrap_err();
    assert!(holds(&buffer, 5) && buffer.allocator().is_none());
    assert_eq!(watch.strong_count(), 1);
    drop(buffer);
    assert_eq!(watch.strong_count(), 0);
}

#[test]
fn a_callback_runs_once_on_the_dropping_thread_even_for_no_bytes() {
    static BYTES: [u8; 3] = [1; 3];
    for len in [0, 3] {
        let (sender, calls) = mpsc::channel();
        let release = move || sender.send(std::thread::current().id()).unwrap();
        // SAFETY: a static is always valid.
        let buffer =
            unsafe { Buffer::from_callback(NonNull::from(&BYTES).cast(), len, release) }.unwrap();
        assert!(calls.try_recv().is_err());
        let worker = std::thread::spawn(move || drop(buffer));
        assert_eq!(calls.iter().collect::<Vec<_>>(), [worker.thread().id()]);
        worker.join().unwrap();
    }
}
