//! Safe code at its worst: panics, leaks, odd element types and traits that lie.

use std::cell::Cell;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use tensor_core::{
    Buffer, DType, Dynamic, Element, Host, Layout, SharedTensor, Slice, Tensor, View,
};

use crate::support::{Census, Counted, Ledger, Outcome, counting};

fn panics(f: impl FnOnce()) -> bool {
    catch_unwind(AssertUnwindSafe(f)).is_err()
}

#[test]
fn a_panic_half_way_drops_each_element_built_once() {
    let copies: [fn(Tensor<Counted<'_>>); 7] = [
        |t| drop(t.t().to_contiguous()),
        |t| drop(t.t().to_vec()),
        |t| drop(Tensor::full([6], t[[0, 0]].clone())),
        |t| drop(Tensor::from_fn([2, 3], |i| t[i].clone())),
        |t| drop(t.into_shared().clone().make_mut()),
        |mut t| t.fill(t[[0, 0]].clone()),
        |t| {
            let (mut top, bottom) = (t.clone(), t.flip(0).unwrap());
            top.copy_from(bottom).unwrap();
        },
    ];
    for copy in copies {
        for made in 6..12 {
            let census = Census::default();
            census.unmakable.set(Some(made));
            assert!(panics(|| copy(census.grid())));
            assert_eq!(census.drops(), vec![1; made]);
        }
    }
}

#[test]
fn a_panicking_drop_spares_the_other_elements_and_the_memory() -> Outcome {
    for share in [false, true] {
        let (census, (ledger, handle)) = (Census::default(), Ledger::open());
        census.undroppable.set(Some(2));
        let t = Tensor::from_fn_in([6], |_| census.make(), &handle)?;
        assert!(panics(|| if share {
            drop(t.into_shared())
        } else {
            drop(t)
        }));
        assert_eq!((census.drops(), ledger.calls()), (vec![1; 6], (1, 1)));
    }
    Ok(())
}

#[test]
fn an_iterator_that_overstates_its_length_leaves_nothing_behind() {
    struct Boastful<I>(I);
    impl<I: Iterator> Iterator for Boastful<I> {
        type Item = I::Item;
        fn next(&mut self) -> Option<I::Item> {
            self.0.next()
        }
        fn size_hint(&self) -> (usize, Option<usize>) {
            (6, Some(6))
        }
    }
    let census = Census::default();
    assert!(Tensor::from_iter(Boastful((0..4).map(|_| census.make())), [6]).is_err());
    assert_eq!(census.drops(), [1; 4]);
}

/// Gives the first slice when it is first asked, and the second ever after.
struct Fickle(AtomicUsize, [&'static [usize]; 2]);

impl AsRef<[usize]> for Fickle {
    fn as_ref(&self) -> &[usize] {
        self.1[self.0.swap(1, Ordering::Relaxed)]
    }
}

#[test]
fn as_ref_is_asked_only_once() -> Outcome {
    let fickle = |first| Fickle(AtomicUsize::new(0), [first, &[1 << 20, 1 << 20]]);
    let t = counting(&[2, 3]);
    let shapes = [
        Tensor::<u8>::zeros(fickle(&[3, 2]))?.extents()?,
        Tensor::from_fn(fickle(&[3, 2]), |_| 0)?.extents()?,
        Tensor::from_vec(vec![0; 6], fickle(&[3, 2]))?.extents()?,
        View::from_slice(&[0; 6], fickle(&[3, 2]))?.extents()?,
        View::from_bytes(&[0; 6], DType::U8, fickle(&[3, 2]))?.extents()?,
        View::from_ref(&0)
            .broadcast_to(fickle(&[3, 2]))?
            .extents()?,
        t.view().reshape(fickle(&[3, 2]))?.extents()?,
        t.view().permute(fickle(&[1, 0]))?.extents()?,
    ];
    assert_eq!(shapes, [[3, 2]; 8]);
    assert_eq!(
        (t.get(fickle(&[1, 2])), t.load(fickle(&[1, 2]))?),
        (Some(&5), 5)
    );
    assert_eq!(
        SharedTensor::from_owner(fickle(&[4, 5, 6]), [3])?.to_vec()?,
        [4, 5, 6]
    );
    Ok(())
}

#[test]
fn indices_and_parts_are_asked_for_only_once() -> Outcome {
    let fickle = || Fickle(AtomicUsize::new(0), [&[2, 0], &[1 << 20; 9]]);
    let (t, mut picked, mut placed) = (counting(&[3]), counting(&[2]), counting(&[3]));
    picked.gather_from(0, fickle(), &t)?;
    placed.scatter_from(0, fickle(), t.gather(0, fickle())?.flip(0)?)?;
    assert_eq!(
        (picked.to_vec()?, placed.to_vec()?),
        (vec![2, 0], vec![2, 1, 0])
    );
    assert_eq!(*counting(&[3, 2]).at(fickle())?.item()?, 4);

    struct Parts(Cell<usize>, [Tensor<i32>; 2]);
    impl AsRef<[Tensor<i32>]> for Parts {
        fn as_ref(&self) -> &[Tensor<i32>] {
            &self.1[..self.0.replace(2)]
        }
    }
    let parts = || Parts(Cell::new(1), [counting(&[2]), counting(&[1000])]);
    assert_eq!(Tensor::concat(0, parts())?.to_vec()?, [0, 1]);
    assert_eq!(Tensor::stack(0, parts())?.to_vec2()?, [[0, 1]]);
    Ok(())
}

#[test]
fn a_region_is_converted_only_once() -> Outcome {
    struct Creeping<'a>(&'a Cell<usize>);
    impl From<Creeping<'_>> for Slice {
        fn from(Creeping(start): Creeping<'_>) -> Self {
            let start = start.replace(start.get() + 1);
            (start..start + 3).into()
        }
    }
    let (mut t, start) = (counting(&[4]), Cell::new(0));
    t.copy_within(Creeping(&start), Creeping(&start))?;
    assert_eq!((t.to_vec()?, start.get()), (vec![0, 0, 1, 2], 2));
    Ok(())
}

#[test]
fn a_chunk_buffer_that_shrinks_is_not_overrun() -> Outcome {
    struct Shrinking<'a>(&'a mut [i32; 4], usize);
    impl AsMut<[i32]> for Shrinking<'_> {
        fn as_mut(&mut self) -> &mut [i32] {
            &mut self.0[..std::mem::replace(&mut self.1, 2)]
        }
    }
    let (t, mut buffer) = (counting(&[2, 3]).transpose(), [-1; 4]);
    let mut chunks = t.chunks_with(Shrinking(&mut buffer, 4))?;
    assert!(panics(|| _ = chunks.next_chunk()));
    assert_eq!(buffer, [0, 3, -1, -1]);
    Ok(())
}

#[test]
fn a_panicking_drop_of_what_is_overwritten_drops_nothing_twice() {
    let writes: [fn(&mut Tensor<Counted<'_>>); 5] = [
        |t| t.fill(t[[0, 0]].clone()),
        |t| t.copy_within((.., ..2), (.., 1..)).unwrap(),
        |t| t.copy_within(.., Slice::new(.., -1)).unwrap(),
        |t| t.scatter_from(1, [2, 1, 0], t.clone()).unwrap(),
        |t| {
            t.zip_from(t.clone(), counting(&[]), |x, _| x.clone())
                .unwrap()
        },
    ];
    for write in writes {
        let census = Census::default();
        let mut t = census.grid();
        census.undroppable.set(Some(4));
        assert!(panics(|| write(&mut t)));
        drop(t);
        assert!(census.drops().iter().all(|&drops| drops == 1));
    }
}

#[test]
fn cells_are_written_through_views_and_clones() -> Outcome {
    let shared = counting(&[2]).map(|&x| Cell::new(x))?.into_shared();
    let (clone, slice) = (shared.clone(), shared.as_slice().unwrap());
    let bump = |cell: &Cell<i32>| cell.replace(cell.get() + 10);
    let seen = clone.view().broadcast_to([3, 2])?.map(bump)?;
    assert_eq!(seen.to_vec2()?, [[0, 1], [10, 11], [20, 21]]);
    assert_eq!(slice, [Cell::new(30), Cell::new(31)]);
    Ok(())
}

#[test]
fn elements_inside_their_owner_stay_in_place_and_are_dropped_by_it_alone() -> Outcome {
    #[repr(align(4096))]
    struct Inline([Arc<u8>; 2]);
    impl AsRef<[Arc<u8>]> for Inline {
        fn as_ref(&self) -> &[Arc<u8>] {
            &self.0
        }
    }
    let token = Arc::new(7);
    let owner = Inline([token.clone(), token.clone()]);
    let owner = SharedTensor::from_owner(owner, [3])
        .unwrap_err()
        .into_inner();
    let lent = SharedTensor::from_owner(owner, [2])?;
    let mut lent = lent.into_unique().unwrap_err().into_inner();
    assert_eq!((lent.as_ptr().addr() % 4096, *lent[[1]]), (0, 7));
    assert_eq!(Arc::strong_count(&token), 3);
    // The copy takes the owner's place, and loses one of its clones.
    lent.make_mut()?[[0]] = Arc::new(8);
    assert_eq!(Arc::strong_count(&token), 2);
    Ok(())
}

#[test]
fn leaked_views_and_iterators_own_no_element() -> Outcome {
    let census = Census::default();
    let mut t = census.grid();
    std::mem::forget(t.view_mut().split_at(1, 1)?);
    std::mem::forget(t.axis_iter_mut(0)?.next());
    std::mem::forget(t.lanes_mut(0)?.skip(1));
    std::mem::forget(t.iter_mut().rev());
    assert_eq!(census.drops(), [0; 6]);
    drop(t);
    assert_eq!(census.drops(), [1; 6]);
    Ok(())
}

#[test]
fn a_leaked_owner_is_still_an_owner() -> Outcome {
    let shared = Tensor::<u8>::zeros([1])?.into_shared();
    let leaked = std::mem::ManuallyDrop::new(shared.clone());
    let mut shared = shared.into_unique().unwrap_err().into_inner();
    shared.make_mut()?.fill(1);
    assert_eq!(std::mem::ManuallyDrop::into_inner(leaked)[[0]], 0);
    Ok(())
}

#[test]
fn zero_sized_elements_are_cloned_and_dropped_like_any_other() -> Outcome {
    thread_local!(static ALIVE: Cell<isize> = const { Cell::new(1) });
    #[repr(align(512))]
    struct Token;
    impl Clone for Token {
        fn clone(&self) -> Self {
            ALIVE.set(ALIVE.get() + 1);
            Self
        }
    }
    impl Drop for Token {
        fn drop(&mut self) {
            ALIVE.set(ALIVE.get() - 1);
        }
    }
    let t = Tensor::full([2, 3], Token)?.transpose();
    let tokens = Tensor::from_vec(t.to_vec()?, [6])?.into_vec()?;
    assert_eq!(
        (ALIVE.get(), tokens.len(), t.as_ptr().addr() % 512),
        (12, 6, 0)
    );
    drop((t.select(0, 0)?, tokens));
    assert_eq!(ALIVE.get(), 0);

    let units = [(); usize::MAX];
    let last =
        View::from_slice_with_layout(&units, Layout::row_major([isize::MAX as usize])?)?.flip(0)?;
    assert_eq!(last.get([0]), Some(&()));
    Ok(())
}

#[test]
fn over_aligned_elements_are_aligned_wherever_they_go() -> Outcome {
    #[derive(Clone)]
    #[repr(align(4096))]
    struct Page(usize);
    for rows in [0, 2] {
        let t = Tensor::from_fn([rows, 3], |i| Page(i[0] * 3 + i[1]))?;
        let copy = t
            .t()
            .to_contiguous_in(&tensor_core::Pool::new(1 << 20).handle())?;
        assert_eq!(
            [t.as_ptr().addr() % 4096, copy.as_ptr().addr() % 4096],
            [0, 0]
        );
        assert!(copy.t().iter().map(|page| page.0).eq(0..rows * 3));
    }
    Ok(())
}

#[test]
fn a_clone_sees_only_aligned_elements_in_a_move_or_a_join() -> Outcome {
    #[repr(align(1024))]
    struct Picky(i32);
    impl Clone for Picky {
        fn clone(&self) -> Self {
            assert_eq!(std::hint::black_box(&raw const *self).addr() % 1024, 0);
            Self(self.0)
        }
    }
    let mut t = counting(&[2, 4]).map(|&x| Picky(x))?;
    t.copy_within((.., ..3), (.., 1..))?;
    let joined = Tensor::concat(1, [t.t()])?.map(|it| it.0)?;
    assert_eq!(joined.to_vec()?, [0, 4, 0, 4, 1, 5, 2, 6]);
    Ok(())
}

/// An element that is more aligned than its dtype.
#[derive(Clone, Copy, Debug)]
#[repr(C, align(8))]
struct Pair([f32; 2]);

// SAFETY: it is two `f32`, with no padding.
unsafe impl Element for Pair {
    const DTYPE: DType = DType::Complex64;
}

/// The downcast gives it a dangling base, from which the buffer's elements must not be counted.
#[test]
fn an_empty_tensor_that_was_misaligned_can_not_reach_its_old_elements() -> Outcome {
    let mut words = vec![0u64; 2];
    let base = std::ptr::NonNull::new(words.as_mut_ptr().cast::<u8>()).unwrap();
    let one = Layout::row_major([1])?;
    // SAFETY: these 8 bytes lie inside the `Vec`, which the buffer alone keeps.
    let whole = unsafe {
        let buffer = Buffer::from_owner(base.add(4), 8, words)?;
        Tensor::<Dynamic>::from_raw_buffer(buffer, DType::Complex64, one.clone(), Host, ())?
    };
    let empty = whole.slice(..0)?.downcast::<Pair>()?;
    let mut empty = empty.with_layout(one).unwrap_err().into_inner();
    assert_eq!(empty.capacity(0)?, 0);
    empty.append(0, Tensor::from([Pair([1.0, 2.0])]))?;
    assert_eq!(empty[[0]].0, [1.0, 2.0]);
    Ok(())
}

#[test]
fn a_downcast_checks_the_alignment_of_its_own_type() -> Outcome {
    let pairs = Tensor::full([2], Pair([1.0, 2.0]))?;
    let view = |at: usize, len: usize| {
        View::from_bytes(
            &pairs.as_bytes().unwrap()[at..][..8 * len],
            DType::Complex64,
            [len],
        )
    };
    assert_eq!(view(8, 1)?.downcast::<Pair>()?[[0]].0, [1.0, 2.0]);
    assert!(view(4, 1)?.downcast::<Pair>().is_err());
    assert!(view(4, 0)?.downcast::<Pair>()?.as_ptr().is_aligned());
    Ok(())
}
