//! Threads that start together, which gives ThreadSanitizer the best chance to see a race.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Barrier};
use std::thread;

use tensor_core::{Pool, Tensor};

use crate::support::{Outcome, counting};

/// Runs `work` on each of `parts`, a thread for each.
fn together<T: Send>(parts: impl IntoIterator<Item = T>, work: impl Fn(usize, T) + Sync) {
    let parts = Vec::from_iter(parts);
    let (start, work) = (&Barrier::new(parts.len()), &work);
    thread::scope(|scope| {
        for (number, part) in parts.into_iter().enumerate() {
            scope.spawn(move || {
                start.wait();
                work(number, part);
            });
        }
    });
}

#[test]
fn the_last_sharer_drops_the_elements_once() -> Outcome {
    let token = Arc::new(7);
    for _ in 0..20 {
        let shared = Tensor::full([4, 4], token.clone())?.into_shared();
        together(vec![shared; 4], |row, shared| {
            let row = shared.select(0, row).unwrap();
            assert!(row.clone().iter().all(|it| **it == 7));
        });
        assert_eq!(Arc::strong_count(&token), 1);
    }
    Ok(())
}

#[test]
fn a_sharer_writes_in_place_only_after_the_others_have_read() {
    for _ in 0..50 {
        let shared = counting(&[64]).into_shared();
        together(vec![shared; 3], |number, mut shared| {
            assert!(shared.iter().copied().eq(0..64));
            shared.make_mut().unwrap().fill(number as i32);
            assert!(shared.iter().all(|&it| it == number as i32));
        });
    }
}

#[test]
fn at_most_one_sharer_becomes_the_owner() {
    for _ in 0..50 {
        let (shared, owners) = (counting(&[64]).into_shared(), AtomicUsize::new(0));
        together(vec![shared; 3], |_, shared| {
            assert!(shared.iter().copied().eq(0..64));
            if let Ok(mut owned) = shared.into_unique() {
                owned.fill(-1);
                owners.fetch_add(1, Relaxed);
            }
        });
        assert!(owners.into_inner() <= 1);
    }
}

#[test]
fn interleaved_channels_are_written_and_read_at_once() -> Outcome {
    let plane = Tensor::from_fn([40, 70], |i| (i[0] + i[1]) as u8)?;
    for channels in 2..=4 {
        let mut image: Tensor<u8> = Tensor::zeros([70, 40, channels])?;
        together(image.axis_iter_mut(2)?, |number, mut channel| {
            channel.fill(9);
            channel.copy_from(plane.t()).unwrap();
            assert!(channel.to_contiguous().unwrap() == plane.t());
            assert!(channel.cast::<f32>().unwrap() == plane.t().cast::<f32>().unwrap());
            channel.convert_from(plane.t(), 1.0, number as f32).unwrap();
        });
        let expected = Tensor::from_fn([70, 40, channels], |i| (i[0] + i[1] + i[2]) as u8)?;
        assert_eq!(image, expected);
    }
    Ok(())
}

#[test]
fn a_pooled_block_passes_between_threads() {
    let pool = Pool::new(1 << 12);
    let handle = pool.handle();
    together(0..4, |_, mark: i32| {
        for _ in 0..200 {
            let tensor = Tensor::full_in([8, 8], mark, &handle).unwrap();
            assert!(tensor.iter().all(|&it| it == mark));
        }
    });
    assert!(pool.stats().hits() > 0 && pool.stats().in_use_bytes() == 0);
}

/// The jobs are large enough to be shared, on a pool of four threads whatever the machine has.
#[cfg(feature = "rayon")]
mod parallel {
    use tensor_core::DType;

    use super::*;

    fn in_pool(work: impl FnOnce() -> Outcome + Send) -> Outcome {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(4).build();
        pool.unwrap().install(work)
    }

    #[test]
    fn two_callers_share_a_pool_and_a_source() -> Outcome {
        let src = counting(&[601, 901]).cast::<f64>()?;
        let mut pairs: Tensor<f64> = Tensor::zeros([901, 601, 2])?;
        let pool = rayon::ThreadPoolBuilder::new()
            .num_threads(4)
            .build()
            .unwrap();
        together(pairs.axis_iter_mut(2)?, |number, mut half| {
            let copy = pool.install(|| match number {
                0 => half.par_copy_from(src.t()),
                _ => half.par_convert_from(src.t(), 1.0, 0.0),
            });
            copy.unwrap();
        });
        assert!(pairs.axis_iter(2)?.all(|half| half == src.t()));
        Ok(())
    }

    /// Rows of odd length end inside a byte, so a split between rows would be a race.
    #[test]
    fn packed_elements_of_one_byte_are_written_by_one_thread() -> Outcome {
        let src = counting(&[601, 901]).cast::<u64>()?;
        in_pool(|| {
            for (dtype, is_transposed) in [(DType::U1, false), (DType::U4, true)] {
                let src = if is_transposed { src.t() } else { src.view() };
                let mut dst = Tensor::zeros_of(src.shape(), dtype)?;
                dst.par_cast_from(&src)?;
                assert!(dst.as_bytes() == src.cast_to(dtype)?.as_bytes());
            }
            Ok(())
        })
    }
}
