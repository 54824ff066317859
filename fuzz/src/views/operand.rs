//! A block of memory with a chain of view operations on it, in the library and in the model.

use tensor_core::{DType, Dynamic, Error, Slice, Storage, Tensor, TensorBase, View, ViewMut};

use crate::bits;
use crate::input::Input;
use crate::places::{Op, Places, Range, len_of};

/// The most elements in a view. The model would be too slow on many more.
pub(super) const ROOM: usize = 1 << 13;

/// Whether a view will be written, and so can't reach an element twice.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Role {
    Source,
    Destination,
}

pub(super) struct Operand {
    memory: Tensor<Dynamic>,
    chain: Vec<Op>,
    pub(super) places: Places,
    /// What the memory should hold, gaps included.
    expected: Vec<u128>,
}

impl Operand {
    /// A row-major view that ends where its memory does, and may start inside a vector or a byte.
    fn new(input: &mut Input<'_>, dtype: DType, shape: Vec<usize>) -> Self {
        let lead = input.pick(&[0, 0, 1, 2, 3, 5, 8, 17]);
        let end = lead + len_of(&shape);
        let memory = bits::random(dtype, &[end], input.number(1));
        let mut operand = Self {
            expected: bits::of(memory.view()),
            memory,
            chain: Vec::new(),
            places: Places::row_major(&[end]),
        };
        operand.push(Op::Slice(0, (lead, end, 1)));
        operand.push(Op::Reshape(shape));
        operand
    }

    /// The result of any chain of operations.
    pub(super) fn any(input: &mut Input<'_>, dtype: DType, role: Role) -> Self {
        let shape = input.shape(ROOM);
        let mut operand = Self::new(input, dtype, shape);
        for _ in 0..input.below(7) {
            let op = choose(input, &operand.places.shape, role);
            operand.push(op);
        }
        operand
    }

    /// A view of `shape` whose axes lie in any order, with steps and padding.
    pub(super) fn shaped(input: &mut Input<'_>, dtype: DType, shape: &[usize]) -> Self {
        let (order, mut stored) = (input.permutation(shape.len()), shape.to_vec());
        let (mut slices, mut len) = (Vec::new(), len_of(shape).max(1));
        for (&extent, &axis) in shape.iter().zip(&order) {
            let mut step: isize = input.pick(&[1, 1, 1, 1, 1, -1, 2, -3]);
            let mut padding = input.pick(&[0, 0, 0, 0, 1, 3]);
            if len > ROOM {
                (step, padding) = (step.signum(), 0);
            }
            let used = (extent * step.unsigned_abs()).saturating_sub(step.unsigned_abs() - 1);
            stored[axis] = used + padding;
            len = len / extent.max(1) * stored[axis].max(1);
            slices.push(Op::Slice(axis, (padding, used + padding, step)));
        }
        // Padding would give an empty view's other axes, which may be long, real memory.
        if len_of(shape) == 0 {
            return Self::new(input, dtype, shape.to_vec());
        }
        let mut operand = Self::new(input, dtype, stored);
        for op in slices.into_iter().chain([Op::Permute(order)]) {
            operand.push(op);
        }
        assert_eq!(operand.places.shape, shape);
        operand
    }

    /// A view that broadcasts to `shape`, but for the rare one that does not.
    pub(super) fn spread(
        input: &mut Input<'_>,
        dtype: DType,
        shape: &[usize],
        odds: usize,
    ) -> Self {
        let extent = |&extent: &usize| match input.below(64) {
            63 => extent / 2,
            choice if choice % odds == odds - 1 => 1,
            _ => extent,
        };
        let mut shape: Vec<_> = shape.iter().map(extent).collect();
        while shape.first() == Some(&1) && input.one_in(2) {
            shape.remove(0);
        }
        Self::shaped(input, dtype, &shape)
    }

    /// Adds `op` to the chain if the library takes it, which the model must agree with.
    fn push(&mut self, op: Op) {
        let view = self.view();
        let may_need_copy = matches!(op, Op::Reshape(_)) && !view.is_contiguous();
        match (apply_to_view(view, &op), self.places.apply(&op)) {
            (Ok(view), Some(places)) => {
                assert_eq!(view.shape(), places.shape, "{:?}, {op:?}", self.chain);
                self.places = places;
                self.chain.push(op);
            }
            (Err(error), places) if places.is_none() || may_need_copy => drop(error.to_string()),
            (found, _) => panic!("{:?}, {op:?}: {:?}", self.chain, found.err()),
        }
    }

    pub(super) fn dtype(&self) -> DType {
        self.memory.dtype()
    }

    pub(super) fn view(&self) -> View<'_, Dynamic> {
        (self
            .chain
            .iter()
            .try_fold(self.memory.view(), apply_to_view))
        .unwrap()
    }

    pub(super) fn view_mut(&mut self) -> ViewMut<'_, Dynamic> {
        self.chain
            .iter()
            .try_fold(self.memory.view_mut(), apply)
            .unwrap()
    }

    /// The elements at `places`.
    pub(super) fn get(&self, places: &Places) -> Vec<u128> {
        places.offsets.iter().map(|&at| self.expected[at]).collect()
    }

    /// The view's elements when it is broadcast to `shape`, if it can be.
    pub(super) fn broadcast(&self, shape: &[usize]) -> Option<Vec<u128>> {
        Some(self.get(&self.places.apply(&Op::Broadcast(shape.to_vec()))?))
    }

    /// Checks that the memory has `values` at `places`, and all else exactly as it was. A value
    /// that was computed may be another NaN.
    pub(super) fn assert_written(self, places: &Places, values: &[u128], is_computed: bool) {
        mark(self.memory.as_bytes().unwrap(), true);
        let (found, mut expected) = (bits::of(self.memory.view()), self.expected.clone());
        for (&at, &value) in places.offsets.iter().zip(values) {
            let is_as_good = is_computed && crate::rules::agree(self.dtype(), found[at], value);
            expected[at] = if is_as_good { found[at] } else { value };
        }
        if let Some(at) = (0..found.len()).find(|&at| found[at] != expected[at]) {
            let (dtype, chain, found, expected) =
                (self.dtype(), &self.chain, found[at], expected[at]);
            panic!("{dtype} {at} is {found:#x}, not {expected:#x}, under {chain:?}");
        }
    }

    /// Makes AddressSanitizer report any access to the gaps, in whole words of 8 bytes.
    pub(super) fn guarded(self) -> Self {
        let (bytes, width) = (self.memory.as_bytes().unwrap(), self.dtype().bits());
        mark(bytes, false);
        for &at in &self.places.offsets {
            mark(&bytes[at * width / 8..][..width.div_ceil(8)], true);
        }
        self
    }
}

#[cfg(not(tensor_exact_blocks))]
fn mark(_: &[u8], _is_allowed: bool) {}

#[cfg(tensor_exact_blocks)]
fn mark(bytes: &[u8], is_allowed: bool) {
    unsafe extern "C" {
        fn __asan_poison_memory_region(start: *const u8, len: usize);
        fn __asan_unpoison_memory_region(start: *const u8, len: usize);
    }
    // SAFETY: the bytes are part of a live block, and only the sanitizer's own records change.
    unsafe {
        match is_allowed {
            true => __asan_unpoison_memory_region(bytes.as_ptr(), bytes.len()),
            false => __asan_poison_memory_region(bytes.as_ptr(), bytes.len()),
        }
    }
}

pub(super) fn slice((start, end, step): Range) -> Slice {
    Slice::new(start..end, step)
}

fn apply<S: Storage>(tensor: TensorBase<S>, op: &Op) -> Result<TensorBase<S>, Error> {
    match *op {
        Op::Slice(axis, range) => tensor.slice_axis(axis, slice(range)),
        Op::Select(axis, index) => tensor.select(axis, index),
        Op::Permute(ref axes) => tensor.permute(axes),
        Op::Flip(axis) => tensor.flip(axis),
        Op::Unsqueeze(axis) => tensor.unsqueeze(axis),
        Op::Diagonal(a, b) => tensor.diagonal(a, b),
        Op::Reshape(ref shape) => tensor.reshape(shape),
        Op::Broadcast(_) | Op::Windows(..) => unreachable!("only a source has these"),
    }
}

fn apply_to_view<'a>(view: View<'a, Dynamic>, op: &Op) -> Result<View<'a, Dynamic>, Error> {
    match *op {
        Op::Broadcast(ref shape) => view.broadcast_to(shape),
        Op::Windows(axis, size, step) => view.windows(axis, size, step),
        _ => apply(view, op),
    }
}

/// An operation for a view of `shape`, whose arguments are mostly in range.
fn choose(input: &mut Input<'_>, shape: &[usize], role: Role) -> Op {
    let index = |input: &mut Input<'_>, end| {
        let usual = input.below(end);
        input.mostly(usual as i64) as usize
    };
    let (rank, axis) = (shape.len(), index(input, shape.len()));
    let extent = shape.get(axis).copied().unwrap_or(1);
    let (mut shape, spare) = (shape.to_vec(), ROOM / len_of(shape).clamp(1, ROOM));
    match input.below(if role == Role::Source { 13 } else { 11 }) {
        0..3 => Op::Permute(input.permutation(rank)),
        3..6 => {
            let (start, step) = (index(input, extent / 2 + 1), input.pick(&[1, 2, -1, 3, -2]));
            let end = extent.wrapping_sub(index(input, extent / 2 + 1));
            Op::Slice(axis, (start, end, input.mostly(step) as isize))
        }
        6 => Op::Select(axis, index(input, extent)),
        7 => Op::Flip(axis),
        8 => Op::Unsqueeze(index(input, rank + 1)),
        9 => Op::Diagonal(axis, index(input, rank)),
        10 => {
            if axis < rank {
                // Splits the axis, or merges it with the next.
                match input.below(9) {
                    0..3 if axis + 1 < rank => shape[axis] *= shape.remove(axis + 1),
                    parts => drop(shape.splice(axis..=axis, [extent / parts.max(1), parts])),
                }
            }
            Op::Reshape(shape)
        }
        11 => {
            let count = input.below(spare.min(40) + 1);
            match shape.get_mut(axis) {
                Some(extent @ ..=2) => *extent = count,
                _ => shape.insert(0, count),
            }
            Op::Broadcast(shape)
        }
        _ => Op::Windows(axis, input.below(spare.min(9) + 1), index(input, 4)),
    }
}
