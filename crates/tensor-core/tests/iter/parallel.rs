//! The iterators on rayon's threads, cut as finely as they can be.

use rayon::iter::plumbing::{Producer, ProducerCallback};
use rayon::prelude::*;
use tensor_core::ViewMut;

use crate::model::{check, check_views, check_writes, writable};

#[test]
fn parallel_items_keep_their_order() {
    check_views(|view, expected| {
        for longest in [1, 7] {
            let elements = view.par_iter().with_max_len(longest).copied();
            assert_eq!(elements.collect::<Vec<_>>(), expected);
        }
        let runs: Vec<_> = view.runs().into_par_iter().with_max_len(2).collect();
        assert_eq!(runs.concat(), expected);
        if let Ok(lanes) = view.lanes(-1) {
            let lanes = lanes.into_par_iter().with_max_len(2);
            let elements: Vec<usize> = lanes.flat_map_iter(|lane| lane).copied().collect();
            assert_eq!(elements, expected);
        }
    });
}

/// `Producer::split_at` is safe, so a caller may pass it any index.
#[test]
fn a_split_beyond_the_end_gives_no_element_twice() {
    struct Split(usize);
    impl<'a> ProducerCallback<&'a mut usize> for Split {
        type Output = ();
        fn callback<P: Producer<Item = &'a mut usize>>(self, producer: P) {
            let (head, tail) = producer.split_at(self.0);
            (head.into_iter().chain(tail.into_iter())).for_each(|x| *x += 1);
        }
    }
    check(writable(), |layout| {
        for index in [layout.len() + 1, usize::MAX] {
            let split = |view: ViewMut<'_, usize>| view.into_par_iter().with_producer(Split(index));
            check_writes(&layout, split, |_| 1);
        }
    });
}

#[test]
fn threads_write_each_element_once() {
    check(writable(), |layout| {
        let by_element = |mut view: ViewMut<'_, usize>| {
            let elements = view.par_iter_mut().with_max_len(3).enumerate();
            elements.for_each(|(position, x)| *x += position + 1);
        };
        check_writes(&layout, by_element, |position| position + 1);
        if let Some((_, inner)) = layout.shape().split_first() {
            let by_axis = |mut view: ViewMut<'_, usize>| {
                let parts = view.axis_iter_mut(0).unwrap().into_par_iter().enumerate();
                parts.for_each(|(index, mut part)| part.map_inplace(|x| *x += index + 1));
            };
            let each: usize = inner.iter().product();
            check_writes(&layout, by_axis, |position| position / each + 1);
        }
    });
}
