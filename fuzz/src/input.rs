//! The fuzzer's bytes as a series of choices. Zeros, which follow the last byte, give the plainest.

use tensor_core::DType;

pub(crate) struct Input<'a>(pub(crate) &'a [u8]);

impl<'a> Input<'a> {
    /// The next `len` bytes, or as many as are left.
    pub(crate) fn bytes(&mut self, len: usize) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(len.min(self.0.len()));
        self.0 = rest;
        taken
    }

    /// A number of `len` bytes.
    pub(crate) fn number(&mut self, len: usize) -> u64 {
        let bytes = self.bytes(len).iter().rev();
        bytes.fold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    /// A number below `end`, or 0 if there is none.
    pub(crate) fn below(&mut self, end: usize) -> usize {
        self.number(if end > 256 { 2 } else { 1 }) as usize % end.max(1)
    }

    pub(crate) fn one_in(&mut self, odds: usize) -> bool {
        self.below(odds) == odds - 1
    }

    pub(crate) fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())]
    }

    pub(crate) fn dtype(&mut self) -> DType {
        self.pick(DType::ALL)
    }

    /// Mostly `usual`, and otherwise a number near it, near a power of two, or anywhere.
    pub(crate) fn mostly(&mut self, usual: i64) -> i64 {
        let nudge = |input: &mut Self, value: i64| value.wrapping_add(input.pick(&[1, -1, 0]));
        match self.below(64) {
            61 => nudge(self, usual),
            62 => {
                let power = self.pick(&[1i64, -1]) << self.below(64);
                nudge(self, power)
            }
            63 => self.number(8) as i64,
            _ => usual,
        }
    }

    pub(crate) fn permutation(&mut self, rank: usize) -> Vec<usize> {
        let mut axes = Vec::from_iter(0..rank);
        for axis in 1..rank {
            axes.swap(axis, axis - self.below(axis + 1));
        }
        axes
    }

    /// A shape of at most `room` elements. Long extents reach the tiled and vector kernels.
    pub(crate) fn shape(&mut self, mut room: usize) -> Vec<usize> {
        let rank = self.pick(&[2, 1, 3, 2, 3, 4, 0, 5, 2, 3, 6, 8]);
        let extent = |_| {
            let extent = match self.below(32) {
                0..16 => self.pick(&[3, 2, 4, 1, 5]),
                16..22 => self.pick(&[8, 16, 32, 64]),
                22..30 => self.below(80),
                _ => self.below(2000),
            };
            let extent = extent.min(room);
            room /= extent.max(1);
            extent
        };
        (0..rank).map(extent).collect()
    }
}
