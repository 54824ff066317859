//! Element by element: references, values, indices and the walk.

use tensor_core::iter::Step::{self, Element, Enter, Leave};
use tensor_core::{DType, Packed, Scalar, Slice, Tensor, U4, View};

use crate::model::{check, check_views, check_writes, indices, writable};

fn folded<T>(items: impl Iterator<Item = T>) -> Vec<T> {
    items.fold(Vec::new(), |mut all, item| {
        all.push(item);
        all
    })
}

#[test]
fn elements_come_in_logical_order() {
    check_views(|view, expected| {
        assert_eq!(view.iter().len(), expected.len());
        assert!(view.iter().eq(&expected));
        assert!(view.iter().rev().eq(expected.iter().rev()));
        assert_eq!(folded(view.iter().copied()), expected);
        assert_eq!(view.iter().last(), expected.last());
    });
}

#[test]
fn any_mix_of_steps_agrees_with_a_slice() {
    check_views(|view, expected| {
        for seed in 0..12 {
            let (mut ours, mut model) = (view.iter(), expected.iter());
            for turn in 0..5 {
                let far = (seed * 7 + turn * 5) % 13;
                match (seed / (turn + 1) + turn) % 4 {
                    0 => assert_eq!(ours.next(), model.next()),
                    1 => assert_eq!(ours.nth(far), model.nth(far)),
                    2 => assert_eq!(ours.next_back(), model.next_back()),
                    _ => assert_eq!(ours.nth_back(far), model.nth_back(far)),
                }
                assert_eq!(ours.len(), model.len());
            }
            assert_eq!(folded(ours.clone()), folded(model.clone()));
            assert!(ours.by_ref().eq(model));
            assert_eq!((ours.next(), ours.next_back()), (None, None));
        }
    });
}

#[test]
fn mutable_references_are_distinct_and_can_be_held_together() {
    check(writable(), |layout| {
        let write = |view: tensor_core::ViewMut<'_, usize>| {
            let held: Vec<&mut usize> = view.into_iter().collect();
            (held.into_iter().enumerate()).for_each(|(position, x)| *x += position + 1);
        };
        check_writes(&layout, write, |position| position + 1);
    });
}

#[test]
fn references_to_tensors_iterate_and_views_keep_their_lifetime() {
    fn column(data: &[i32]) -> impl Iterator<Item = &i32> {
        let view = View::from_slice(data, [2, 2]).unwrap();
        view.select(1, 1).unwrap().into_iter()
    }
    let mut t = Tensor::from([[1, 2], [3, 4]]);
    for x in &mut t {
        *x *= 10;
    }
    assert!((&t).into_iter().eq(&[10, 20, 30, 40]));
    assert!(column(t.as_slice().unwrap()).eq(&[20, 40]));
}

#[test]
fn a_vast_broadcast_is_skipped_through_at_once() {
    let row = Tensor::from([7, 8]);
    let rows = isize::MAX as usize / 2;
    let view = row.view().broadcast_to([1, rows, 2]).unwrap();
    let mut elements = view.iter();
    assert_eq!(elements.nth(2 * rows - 3), Some(&8));
    assert!(elements.clone().eq(&[7, 8]));
    assert_eq!(elements.nth(usize::MAX), None);
    assert_eq!(view.walk().size_hint(), (usize::MAX, None));
}

#[test]
fn zero_sized_elements_are_counted() {
    let mut t = Tensor::full([3, 5], ()).unwrap().transpose();
    assert_eq!(folded(t.iter_mut()).len(), 15);
    assert_eq!(t.runs().map(<[()]>::len).sum::<usize>(), 15);
    assert_eq!(t.map(|()| 1).unwrap().iter().sum::<i32>(), 15);
}

#[test]
fn packed_and_run_time_dtypes_iterate_by_value() {
    let bytes = Tensor::from([[1u8, 2, 3], [4, 5, 6], [7, 8, 9]]);
    let packed = bytes.cast::<Packed<U4>>().unwrap();
    let view = packed.t().slice((1.., Slice::new(.., -2))).unwrap();
    assert!(view.values().eq([8, 2, 9, 3]));
    assert!(
        view.into_dynamic()
            .values()
            .eq([8, 2, 9, 3].map(Scalar::U64))
    );
    let halves = bytes.cast_to(DType::F16).unwrap();
    assert_eq!(halves.t().values().nth(1), Some(Scalar::F32(4.0)));
}

#[test]
fn indices_go_with_their_elements() {
    check_views(|view, expected| {
        let model: Vec<_> = indices(view.shape()).into_iter().zip(expected).collect();
        let plain = || view.indexed_iter().map(|(index, &x)| (index.to_vec(), x));
        assert_eq!(view.indexed_iter().len(), model.len());
        assert!(plain().eq(model.iter().cloned()));
        assert_eq!(folded(plain()), model);
    });
}

#[test]
fn indices_are_arrays_at_a_static_rank() {
    let mut t = Tensor::from([[0u64; 3]; 2]);
    for ([row, column], x) in t.indexed_iter_mut() {
        *x = (10 * row + column) as u64;
    }
    assert!(t.iter().eq(&[0, 1, 2, 10, 11, 12]));
}

#[test]
fn the_walk_is_the_nested_list() {
    fn nest<'a>(view: View<'a, usize>, axis: usize, steps: &mut Vec<Step<&'a usize>>) {
        if view.rank() == 0 {
            return steps.push(Element(view.into_ref([]).unwrap()));
        }
        steps.push(Enter(axis));
        for index in 0..view.shape()[0] {
            nest(view.clone().select(0, index).unwrap(), axis + 1, steps);
        }
        steps.push(Leave(axis));
    }
    check_views(|view, _| {
        let mut steps = Vec::new();
        nest(view.clone(), 0, &mut steps);
        assert_eq!(view.walk().len(), steps.len());
        assert_eq!(view.walk().collect::<Vec<_>>(), steps);
    });
    let empty: Tensor<u8> = Tensor::zeros([1, 0, 3]).unwrap();
    assert!(empty.walk().eq([Enter(0), Enter(1), Leave(1), Leave(0)]));
}

#[test]
#[should_panic(expected = "index 3 is out of bounds for axis 1 of extent 3")]
fn indexing_names_the_axis_that_is_out_of_bounds() {
    let _ = Tensor::from([[1, 2, 3]])[[0, 3]];
}
