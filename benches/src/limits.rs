//! The engine at its edges: tiny copies, fresh memory, threads, growth and reading the result.

use std::hint::black_box;

use ndarray::Array2;
use tensor_core::{Tensor, View};

use crate::case::{Case, OURS};
use crate::change::{Change, job};
use crate::race::race;
use crate::table::{Filter, Table};

/// A transposed square and a flipped one, of about `bytes` each, with their names.
fn squares(bytes: usize) -> [(String, Change); 2] {
    let shape = [(bytes / size_of::<f32>()).isqrt(); 2];
    [
        ("transpose", Change::permute(&shape, &[1, 0])),
        ("flip rows", Change::step(&shape, &[-1, 1])),
    ]
    .map(|(what, change)| (format!("{what} f32, {} KiB", bytes >> 10), change))
}

pub(crate) fn tiny(filter: &Filter) -> Table {
    let mut table = Table::new(
        "Nanoseconds to copy a transposed f32 matrix of static rank into another.",
        &[OURS, "ndarray", "ratio"],
    );
    for side in [2, 4, 8, 12, 16, 32] {
        let name = format!("transpose f32 [{side},{side}]");
        if !filter.keeps(&name) {
            continue;
        }
        let theirs = Array2::from_shape_fn([side; 2], |(row, column)| (row * side + column) as f32);
        let ours = Tensor::from_vec(theirs.iter().copied().collect(), [side; 2]).unwrap();
        let ours: Tensor<f32, [usize; 2]> = ours.into_shape().unwrap();
        let (mut our_dst, mut their_dst) = (ours.clone(), theirs.clone());
        our_dst.copy_from(ours.t()).unwrap();
        their_dst.assign(&theirs.t());
        assert_eq!(our_dst.as_slice(), their_dst.as_slice());
        let times = race(2, |index| match index {
            0 => black_box(&mut our_dst)
                .copy_from(black_box(&ours).t())
                .unwrap(),
            _ => black_box(&mut their_dst).assign(&black_box(&theirs).t()),
        });
        table.row(&name, [times[0] * 1e9, times[1] * 1e9, times[0] / times[1]]);
    }
    table
}

pub(crate) fn allocation(filter: &Filter) -> Table {
    let mut table = Table::new(
        "Time of to_contiguous, with allocation and release, over that of a copy into an existing buffer.",
        &["ratio"],
    );
    for (name, change) in squares(64 << 20).iter().filter(|it| filter.keeps(&it.0)) {
        let len = change.source_len();
        let source = Tensor::from_iter(0..len as u32, [len]).unwrap();
        let view = View::from_slice_with_layout(source.as_slice().unwrap(), change.layout());
        let view = view.unwrap();
        let mut existing = view.to_contiguous().unwrap();
        assert!(existing == view);
        let times = race(2, |index| match index {
            0 => drop(black_box(view.to_contiguous().unwrap())),
            _ => black_box(&mut existing).copy_from(&view).unwrap(),
        });
        table.row(name, [times[0] / times[1]]);
    }
    table
}

pub(crate) fn threads(filter: &Filter) -> Table {
    let mut table = Table::new(
        "Time of par_copy_from inside a pool of two threads over that of copy_from.",
        &["ratio"],
    );
    let pool = rayon::ThreadPoolBuilder::new().num_threads(2).build();
    let pool = pool.unwrap();
    let all =
        [16, 1 << 10, 2 << 10, 4 << 10, 8 << 10, 16 << 10, 64 << 10].map(|kib| squares(kib << 10));
    for (name, change) in all.iter().flatten().filter(|it| filter.keeps(&it.0)) {
        let ratio = pool.install(|| {
            let mut case = change.copy::<f32>(name);
            case.add(
                "two",
                change.ours::<f32, f32>(|src, mut dst| dst.par_copy_from(src).unwrap()),
            );
            case.times().ratio("two", OURS)
        });
        table.row(name, [ratio]);
    }
    table
}

pub(crate) fn growth(filter: &Filter) -> Table {
    let mut table = Table::new(
        "Time for ten times the elements over the time for these.",
        &["ratio"],
    );
    for ((name, small), (_, large)) in squares(48 << 20).iter().zip(&squares(480 << 20)) {
        if filter.keeps(name) {
            let cases = [large, small].map(|change| change.copy::<f32>(name));
            let mut buffers = cases.each_ref().map(Case::checked_buffers);
            let times = race(2, |index| buffers[index].run(&cases[index].contenders[1]));
            table.row(name, [times[0] / times[1]]);
        }
    }
    table
}

/// Streaming has no switch, but a slab this small never streams.
const SLAB: usize = 4 << 20;

pub(crate) fn readback(filter: &Filter) -> Table {
    let mut table = Table::new(
        "Time of a copy and a sum of its result, over the same in slabs too small to be streamed.",
        &["ratio"],
    );
    let sum = |values: &[u32]| black_box(values.iter().fold(0u32, |sum, &it| sum.wrapping_add(it)));
    let all = [1, 16, 29, 32, 48, 64, 68, 96, 128, 256].map(|quarters| squares(quarters << 18));
    for (name, change) in all.iter().flatten().filter(|it| filter.keeps(&it.0)) {
        let side = change.shape[0];
        let in_slabs = |rows: usize| {
            let copy = change.ours::<u32, u32>(move |src, mut dst| {
                for start in (0..side).step_by(rows) {
                    let slab = start..side.min(start + rows);
                    let from = src.view().slice_axis(0, slab.clone()).unwrap();
                    let mut to = dst.view_mut().slice_axis(0, slab).unwrap();
                    to.copy_from(from).unwrap();
                }
            });
            job(move |src: &[u8], dst: &mut [u8]| {
                copy(src, dst);
                sum(bytemuck::cast_slice(dst));
            })
        };
        let mut case = change.case(name, |value: u32| value);
        case.add("whole", in_slabs(side));
        case.add("slabs", in_slabs(SLAB / size_of::<u32>() / side));
        table.row(name, [case.times().ratio("whole", "slabs")]);
    }
    table
}
