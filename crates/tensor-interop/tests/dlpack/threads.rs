//! Deleters that run on several threads at once.

use std::sync::{Arc, Barrier};
use std::thread;

use tensor_core::SharedTensor;
use tensor_interop::dlpack;

use crate::support::{send, values};

/// Reads and drops each of `owners` on a thread of its own.
fn release_together<T: Send>(owners: Vec<T>, read: impl Fn(T) + Sync) {
    let start = Barrier::new(owners.len());
    thread::scope(|scope| {
        for owner in owners {
            scope.spawn(|| {
                start.wait();
                read(owner);
            });
        }
    });
}

#[test]
fn an_import_is_released_once_by_its_last_reader() {
    for _ in 0..20 {
        let (managed, releases) = send(|_| ());
        let tensor = managed.unwrap().into_foreign().unwrap();
        release_together(vec![tensor; 4], |tensor| {
            assert_eq!(values(&tensor), [0.0, 1.0, 2.0, 3.0, 4.0, 5.0]);
            assert_eq!(releases.get(), 0);
        });
        assert_eq!(releases.get(), 1);
    }
}

#[test]
fn exports_of_one_tensor_release_its_owner_once() {
    let memory: Arc<[i32]> = Arc::new([1, 2, 3]);
    for _ in 0..20 {
        let tensor = SharedTensor::from_owner(memory.clone(), [3]).unwrap();
        let exports = vec![tensor; 4].into_iter().map(dlpack::export);
        release_together(exports.map(Result::unwrap).collect(), |export| {
            let raw = export.into_raw();
            // SAFETY: this is what a consumer does, which owns `raw` until it calls the deleter.
            unsafe {
                assert_eq!(*(*raw).dl_tensor.data.cast::<[i32; 3]>(), [1, 2, 3]);
                (*raw).deleter.unwrap()(raw);
            }
        });
        assert_eq!(Arc::strong_count(&memory), 1);
    }
}
