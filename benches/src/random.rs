//! Seeded random layout changes, which no kernel can have been tuned for.

use crate::case::{Case, MEMCPY, OURS};
use crate::change::{Change, Plain};
use crate::peers::{self, NDARRAY};
use crate::table::{Filter, Table};

/// A 64-bit linear congruential generator, so that the cases never change with a dependency.
struct Random(u64);

impl Random {
    /// Uniform in `0.0..1.0`.
    fn unit(&mut self) -> f64 {
        self.0 = (self.0.wrapping_mul(6_364_136_223_846_793_005)).wrapping_add(1);
        (self.0 >> 11) as f64 / (1u64 << 53) as f64
    }

    fn below(&mut self, bound: usize) -> usize {
        (self.unit() * bound as f64) as usize
    }

    /// Uniform in the logarithm.
    fn between(&mut self, low: f64, high: f64) -> f64 {
        low * (high / low).powf(self.unit())
    }

    /// A shape of rank 2 to 6 with about `len` elements, whose extents are mostly odd.
    fn shape(&mut self, mut len: f64) -> Vec<usize> {
        let mut shares: Vec<f64> = (0..2 + self.below(5)).map(|_| 0.2 + self.unit()).collect();
        let mut shape = Vec::new();
        while let Some(share) = shares.pop() {
            let even = len.powf(share / (share + shares.iter().sum::<f64>()));
            let extent = (even.ceil() as usize).max(2) | usize::from(self.below(4) > 0);
            len /= extent as f64;
            shape.push(extent);
        }
        shape
    }

    /// Any order of the axes but their own.
    fn order(&mut self, rank: usize) -> Vec<usize> {
        let mut order = Vec::from_iter(0..rank);
        while order.is_sorted() {
            (1..rank).for_each(|at| order.swap(at, self.below(at + 1)));
        }
        order
    }
}

pub(crate) fn permutations(filter: &Filter) -> Table {
    let mut table = Table::new(
        "Random permutations of 16 to 64 MB: time over that of memcpy.",
        &["MB", OURS],
    );
    let (mut random, mut ratios) = (Random(5), Vec::new());
    for index in 0..48 {
        let size = 1 << (index % 4);
        let len = random.between(16e6, 64e6) / size as f64;
        let shape = random.shape(len);
        let change = Change::permute(&shape, &random.order(shape.len()));
        let name = format!("u{} {change}", 8 * size);
        if !filter.keeps(&name) {
            continue;
        }
        let case = match size {
            1 => change.copy::<u8>(&name),
            2 => change.copy::<u16>(&name),
            4 => change.copy::<u32>(&name),
            _ => change.copy::<u64>(&name),
        };
        let ratio = case.times().ratio(OURS, MEMCPY);
        table.row(&name, [case.bytes as f64 / 1e6, ratio]);
        ratios.push(ratio);
    }
    table.count_over(3.0, &ratios);
    table.summarise("tensor-core over memcpy", ratios);
    table
}

pub(crate) fn family(filter: &Filter) -> Table {
    let mut table = Table::new(
        "Random permutations, steps, flips, starts and casts of 1 KB to 200 MB: time over that of memcpy and of ndarray.",
        &["KB", "over memcpy", "over ndarray"],
    );
    let (mut random, mut ratios) = (Random(6), Vec::new());
    for index in 0..80 {
        let (size, cast) = (1 << (index % 4), index % 3 == 0);
        let len = random.between(1e3, 2e8) / if cast { size.max(4) } else { size } as f64;
        let shape = random.shape(len);
        let step = |_| [1, 1, 1, 1, 1, 1, 1, -1, -1, 2][random.below(10)];
        let steps: Vec<isize> = shape.iter().map(step).collect();
        let change = Change::new(&shape, &steps, &random.order(shape.len()));
        let case = match (size, cast) {
            (1, false) => copy::<u8>(&change),
            (2, false) => copy::<i16>(&change),
            (4, false) => copy::<f32>(&change),
            (_, false) => copy::<f64>(&change),
            (1, true) => convert(&change, |value: u8| f32::from(value)),
            (2, true) => convert(&change, |value: i16| f32::from(value)),
            (4, true) => convert(&change, |value: f32| value as u8),
            (_, true) => convert(&change, |value: f64| value as f32),
        };
        let case = case.skewed(8 * random.below(8));
        if filter.keeps(&case.name) {
            let times = case.times();
            let ratio = times.ratio(OURS, NDARRAY);
            table.row(
                &case.name,
                [case.bytes as f64 / 1e3, times.ratio(OURS, MEMCPY), ratio],
            );
            ratios.push(ratio);
        }
    }
    table.count_over(1.2, &ratios);
    table.summarise("tensor-core over ndarray", ratios);
    table
}

fn copy<T: Plain>(change: &Change) -> Case {
    let mut case = change.copy::<T>(&format!("{} {change}", T::DTYPE));
    case.add(NDARRAY, peers::ndarray(change, |value: T| value));
    case
}

fn convert<T: Plain, U: Plain>(change: &Change, cast: impl Fn(T) -> U + Copy + 'static) -> Case {
    let mut case = change.case(&format!("{} to {} {change}", T::DTYPE, U::DTYPE), cast);
    case.add(
        OURS,
        change.ours::<T, U>(|src, mut dst| dst.cast_from(src).unwrap()),
    );
    case.add(NDARRAY, peers::ndarray(change, cast));
    case
}
