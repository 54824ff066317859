//! Gathering and scattering.

use tensor_core::{DType, Dynamic, Pool, Slice, Tensor, View};

use crate::support::{Dice, Sample, every_kind, refused, survives_panics, with};

#[test]
fn gather_and_scatter_match_the_model() {
    fn check<K: ?Sized + Sample>() {
        let mut dice = Dice(3);
        for _ in 0..80 {
            let shape = dice.shape();
            let axis = dice.below(shape.len());
            let count = dice.below(5) * shape[axis].min(1);
            let indices = Vec::from_iter((0..count).map(|_| dice.below(shape[axis])));
            let picked = with(&shape, axis, count);
            let (mut whole, mut part) = (dice.tensor::<K>(&shape), dice.tensor::<K>(&picked));
            let (old, new) = (K::model(&whole), K::model(&part));

            whole.scatter_from(axis, &indices, &part).unwrap();
            let scattered = Tensor::from_fn(&shape, |at| {
                let last = indices.iter().rposition(|&index| index == at[axis]);
                last.map_or(old[at], |last| new[&with(at, axis, last)[..]])
            });
            assert_eq!(K::model(&whole), scattered.unwrap());

            let whole = dice.tensor::<K>(&shape);
            let model = K::model(&whole);
            let gathered =
                Tensor::from_fn(&picked, |at| model[&with(at, axis, indices[at[axis]])[..]])
                    .unwrap();
            assert_eq!(K::model(&whole.gather(axis, &indices).unwrap()), gathered);
            part.gather_from(axis, &indices, &whole).unwrap();
            assert_eq!(K::model(&part), gathered);
        }
    }
    every_kind!(check);
}

#[test]
fn many_indices_move_rows_of_every_width() {
    let mut dice = Dice(4);
    let mut numbers = Dice(5);
    let mut noise =
        |shape: [usize; 2]| Tensor::from_fn(shape, |_| numbers.below(256) as u8).unwrap();
    for (width, count) in (1..=66)
        .map(|width| (width, 9))
        .chain([(3, 300), (20, 300)])
    {
        for step in [1, -1] {
            let indices = Vec::from_iter((0..count).map(|_| dice.below(40)));
            let mut whole = noise([40, width])
                .slice_axis(1, Slice::new(.., step))
                .unwrap();
            let gathered = Tensor::from_fn([count, width], |at| whole[[indices[at[0]], at[1]]]);
            assert_eq!(whole.gather(0, &indices).unwrap(), gathered.unwrap());

            let (part, mut scattered) = (noise([count, width]), whole.clone());
            for (at, &value) in part.indexed_iter() {
                scattered[[indices[at[0]], at[1]]] = value;
            }
            whole.scatter_from(0, &indices, &part).unwrap();
            assert_eq!(whole, scattered);
        }
    }
}

#[test]
fn zero_sized_and_over_aligned_elements_are_picked() {
    #[derive(Clone, Debug, PartialEq)]
    #[repr(align(256))]
    struct Wide(usize);

    let units = Tensor::full([3, 2], ()).unwrap();
    assert_eq!(units.gather(0, [2, 0]).unwrap().len(), 4);
    let wide = Tensor::from_fn([3, 2], |at| Wide(at[0] * 2 + at[1])).unwrap();
    let picked = wide.gather(0, [2, 0]).unwrap().to_vec().unwrap();
    assert_eq!(picked, [4, 5, 0, 1].map(Wide));
}

#[test]
fn negative_indices_broadcast_sources_and_allocators_work() {
    let (pool, mut t) = (Pool::new(0), Tensor::from([[1, 2, 3], [4, 5, 6]]));
    t.scatter_from(-1, [-2i64], View::from_ref(&0)).unwrap();
    let picked = t.gather_in(-1, [-1, 1], &pool.handle()).unwrap();
    assert_eq!(picked.to_vec2().unwrap(), [[3, 0], [6, 0]]);
    assert_eq!(pool.stats().misses(), 1);
}

#[test]
fn bad_indices_are_refused_before_anything_is_written() {
    let src = Tensor::from([[1, 2], [3, 4]]);
    let mut dst = Tensor::<i32>::zeros([2, 2]).unwrap();
    refused(src.gather(2, [0]), "axis 2 is out of bounds for rank 2");
    refused(
        dst.gather_from(0, [0, 2], &src),
        "index 2 is out of bounds for axis 0 of extent 2",
    );
    refused(
        dst.scatter_from(1, [0, -3], &src),
        "index -3 is out of bounds for axis 1 of extent 2",
    );
    refused(src.gather(0, [0, usize::MAX]), "out of bounds for axis 0");
    refused(src.gather(0, [i64::MIN]), "out of bounds for axis 0");
    refused(
        Tensor::<u8>::zeros([0]).unwrap().gather(0, [0]),
        "of extent 0",
    );
    refused(
        dst.gather_from(0, [0], &src),
        "expected shape [1, 2], but found [2, 2]",
    );
    refused(
        dst.scatter_from(0, [0, 1, 0], &src),
        "can't broadcast shape [2, 2] to [3, 2]",
    );
    assert_eq!(dst.to_vec().unwrap(), [0; 4]);

    let any = |dtype| Tensor::<Dynamic>::zeros_of([1], dtype).unwrap();
    refused(
        any(DType::F64).gather_from(0, [0], any(DType::U8)),
        "float64, but found uint8",
    );
    refused(
        any(DType::F64).scatter_from(0, [0], any(DType::U8)),
        "float64, but found uint8",
    );
}

#[test]
fn a_panicking_clone_leaks_nothing() {
    for axis in 0..2 {
        survives_panics(6, |t| drop(t.gather(axis, [1, 0, 1])));
        let indices = &[1, 0, 1][..2 + axis];
        survives_panics(12, |t| drop(t.clone().gather_from(axis, indices, t)));
        survives_panics(12, |t| drop(t.clone().scatter_from(axis, indices, t)));
    }
}
