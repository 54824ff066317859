//! Cuts a conversion into tiles of rows, and decides which operands pass through scratch memory.
//!
//! A row is what one call of a converter handles: the innermost loop, with its neighbours if it is
//! short. An operand that isn't contiguous along a row, or isn't in the form that the converters
//! take, is *staged*: a tile of it is held in scratch memory, row by row.

use tensor_layout::Loop;

use crate::engine::stream::LINE;

/// The operands, as they are numbered in every array here.
pub(super) const DST: usize = 0;
pub(super) const SRC: usize = 1;
pub(super) const SCALE: usize = 2;
pub(super) const BIAS: usize = 3;

/// The most loops that a tile spans.
pub(super) const MAX_RANK: usize = 8;
/// The bytes of stack that the staged operands share. A target without `std` may have little.
pub(super) const SCRATCH: usize = if cfg!(feature = "std") {
    64 << 10
} else {
    2 << 10
};
/// What suffices unless the source is transposed.
pub(super) const SMALL_SCRATCH: usize = if cfg!(feature = "std") {
    16 << 10
} else {
    SCRATCH
};
/// A row shorter than this spends its time on overhead, and is worth staging to lengthen.
pub(super) const SHORT_ROW: usize = 32;
/// The most elements in a tile, which is also the unit that threads share out.
const MAX_TILE: usize = 1 << 16;

/// What the plan needs to know about an operand.
#[derive(Clone, Copy, Debug)]
pub(super) struct Form {
    /// The bytes of an element as the converters take it.
    pub(super) size: usize,
    /// Whether it lies in memory in that form.
    pub(super) ready: bool,
}

/// The shape of a tile, and where its rows are found.
#[derive(Debug)]
pub(super) struct Plan {
    /// How many loops a tile spans: at least one. The arrays list them from the outermost.
    pub(super) rank: usize,
    /// How many of those count rows. The others make up a row, and all but their first are whole.
    pub(super) outer: usize,
    /// Their positions among all the loops.
    loops: [usize; MAX_RANK],
    /// The extents of a tile that no edge cuts short.
    pub(super) shape: [usize; MAX_RANK],
    pub(super) operands: [Access; 4],
    /// The bytes of scratch memory that it takes.
    pub(super) scratch: usize,
}

/// How a tile reaches one operand.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Access {
    /// Its strides in its own memory.
    pub(super) strides: [isize; MAX_RANK],
    /// Its strides where the rows are: in scratch memory if it is staged.
    pub(super) row_strides: [isize; MAX_RANK],
    /// Where it starts in scratch memory, in bytes, if it is staged.
    pub(super) staged: Option<usize>,
}

/// One tile: where it starts, in elements from where the loops do, and its extents.
pub(super) struct Tile {
    pub(super) offsets: [isize; 4],
    pub(super) shape: [usize; MAX_RANK],
}

/// How an operand runs along a row.
#[derive(Clone, Copy, PartialEq)]
enum Along {
    Contiguous,
    /// Only coefficients: one value serves the whole row.
    Constant,
    Scattered,
}

/// A tile while it grows.
struct Draft<'a> {
    loops: &'a [Loop<4>],
    /// The first loop of a row.
    row: usize,
    along: [Along; 4],
    /// The bytes of scratch memory that an element of each operand takes: 0 unless it is staged.
    costs: [usize; 4],
    /// The loops that the tile spans, in order, with its extents along them.
    axes: [(usize, usize); MAX_RANK],
    rank: usize,
}

impl Plan {
    /// Plans a walk over `loops`, which are sorted by the destination's strides and not empty.
    /// `scratch` is [`SCRATCH`] or [`SMALL_SCRATCH`].
    pub(super) fn new(loops: &[Loop<4>], forms: &[Form; 4], scratch: usize) -> Self {
        let mut draft = Draft::one_row(loops, forms);
        let finest = draft.finest_source_loop(0);
        if finest.is_some_and(|(index, _)| index + 1 < loops.len()) {
            draft.follow_source(forms[SRC].size, scratch);
            draft.follow_destination(scratch);
        } else {
            // Both sides are walked in order, so a tile need only be large enough to hide its overhead.
            draft.follow_destination(SMALL_SCRATCH);
        }
        draft.finish()
    }

    /// A plan for no loops at all.
    pub(super) fn one_element(forms: &[Form; 4]) -> Self {
        let mut operands = [Access::default(); 4];
        for (operand, access) in operands.iter_mut().enumerate() {
            access.staged = (!forms[operand].ready).then_some(operand * LINE);
        }
        Self {
            rank: 1,
            outer: 0,
            loops: [0; MAX_RANK],
            shape: [1; MAX_RANK],
            operands,
            scratch: operands.len() * LINE,
        }
    }

    /// Makes one row of whole rows that follow each other in every operand.
    fn join_rows(&mut self, loops: &[Loop<4>]) {
        while self.outer > 0 {
            let (first, extent) = (self.outer, self.shape[self.outer]);
            let follows = |access: &Access| {
                access.row_strides[first - 1] == access.row_strides[first] * extent as isize
            };
            if extent < loops[self.loops[first]].extent() || !self.operands.iter().all(follows) {
                break;
            }
            self.outer -= 1;
        }
    }

    /// Each loop from the innermost, with its axis in the tile if it has one.
    fn axes<'a>(
        &'a self,
        loops: &'a [Loop<4>],
    ) -> impl Iterator<Item = (&'a Loop<4>, Option<usize>)> {
        let mut rank = self.rank;
        loops.iter().enumerate().rev().map(move |(index, each)| {
            let spanned = rank > 0 && self.loops[rank - 1] == index;
            rank -= usize::from(spanned);
            (each, spanned.then_some(rank))
        })
    }

    /// Tiles are numbered in the order of the loops.
    #[inline]
    pub(super) fn tile(&self, loops: &[Loop<4>], mut number: usize) -> Tile {
        let mut tile = Tile {
            offsets: [0; 4],
            shape: self.shape,
        };
        for (each, axis) in self.axes(loops) {
            if number == 0 {
                break;
            }
            let step = axis.map_or(1, |axis| self.shape[axis]);
            let count = each.extent().div_ceil(step);
            let start = number % count * step;
            number /= count;
            for (offset, stride) in tile.offsets.iter_mut().zip(each.strides()) {
                *offset += start as isize * stride;
            }
            if let Some(axis) = axis {
                tile.shape[axis] = step.min(each.extent() - start);
            }
        }
        tile
    }

    /// Whether two tiles may write to one byte, if the destination has elements of `bits` bits and
    /// the loops start `offset` of them past a byte's start. They can't if every piece of the
    /// innermost loop starts a byte.
    pub(super) fn tiles_share_bytes(&self, loops: &[Loop<4>], offset: isize, bits: usize) -> bool {
        let Some((inner, outer)) = loops.split_last().filter(|_| bits < 8) else {
            return false;
        };
        let starts_a_byte = |offset: isize| offset % (8 / bits as isize) == 0;
        let piece = self.shape[self.rank - 1];
        !(inner.strides()[DST] == 1
            && starts_a_byte(offset)
            && (piece == inner.extent() || starts_a_byte(piece as isize))
            && outer.iter().all(|each| starts_a_byte(each.strides()[DST])))
    }

    /// How many tiles cover `loops`.
    pub(super) fn tiles(&self, loops: &[Loop<4>]) -> usize {
        self.axes(loops)
            .map(|(each, axis)| {
                each.extent()
                    .div_ceil(axis.map_or(1, |axis| self.shape[axis]))
            })
            .product()
    }
}

impl<'a> Draft<'a> {
    /// The loops of a row: the inner ones whole, and one step of the outermost.
    fn one_row(loops: &'a [Loop<4>], forms: &[Form; 4]) -> Self {
        let mut row = loops.len() - 1;
        let mut len = loops[row].extent();
        let mut along =
            [DST, SRC, SCALE, BIAS].map(|operand| match loops[row].strides()[operand] {
                1 => Along::Contiguous,
                0 if operand >= SCALE => Along::Constant,
                _ => Along::Scattered,
            });
        while row > 0 && len < SHORT_ROW {
            let strides = loops[row - 1].strides();
            along = [DST, SRC, SCALE, BIAS].map(|operand| match along[operand] {
                Along::Contiguous if strides[operand] == len as isize => Along::Contiguous,
                Along::Constant if strides[operand] == 0 => Along::Constant,
                _ => Along::Scattered,
            });
            row -= 1;
            len *= loops[row].extent();
        }
        let costs = [DST, SRC, SCALE, BIAS].map(|operand| {
            let in_place = forms[operand].ready && along[operand] != Along::Scattered;
            if in_place { 0 } else { forms[operand].size }
        });
        let mut axes = [(0, 0); MAX_RANK];
        for (axis, index) in axes.iter_mut().zip(row..loops.len()) {
            *axis = (
                index,
                if index == row {
                    1
                } else {
                    loops[index].extent()
                },
            );
        }
        Self {
            loops,
            row,
            along,
            costs,
            axes,
            rank: loops.len() - row,
        }
    }

    /// The loop with the smallest source stride above `floor`, and that stride.
    fn finest_source_loop(&self, floor: usize) -> Option<(usize, usize)> {
        let strides = self
            .loops
            .iter()
            .map(|each| each.strides()[SRC].unsigned_abs());
        let above = strides.enumerate().filter(|&(_, stride)| stride > floor);
        above.min_by_key(|&(_, stride)| stride)
    }

    /// Spans the source's finest loops, so that a tile uses all of the cache lines that it reads.
    fn follow_source(&mut self, size: usize, budget: usize) {
        let mut wanted = (budget / size).isqrt();
        let inner: usize = self.loops[self.row..].iter().map(Loop::extent).product();
        if inner <= 2 * wanted {
            // Whole rows leave no remainder, and may join into longer ones.
            self.grow(self.row, usize::MAX, budget);
        }
        let mut floor = 0;
        while let Some((index, stride)) = self.finest_source_loop(floor) {
            let extent = self.grow(index, wanted, budget);
            if extent >= wanted || extent < self.loops[index].extent() {
                break;
            }
            (wanted, floor) = (wanted.div_ceil(extent), stride);
        }
    }

    /// Spends the rest of `budget` on longer rows, and then on more of them.
    fn follow_destination(&mut self, budget: usize) {
        for index in (0..=self.row).rev() {
            if self.grow(index, usize::MAX, budget) < self.loops[index].extent() {
                break;
            }
        }
    }

    /// Whether an operand's scratch memory grows with the tile's extent along a loop.
    fn varies(&self, operand: usize, index: usize) -> bool {
        if index >= self.row {
            self.along[operand] != Along::Constant
        } else {
            self.loops[index].strides()[operand] != 0
        }
    }

    /// Lengthens the tile along one loop toward `wanted`, as far as `budget` bytes allow, and
    /// returns the extent that it then has.
    fn grow(&mut self, index: usize, wanted: usize, budget: usize) -> usize {
        let axes = &self.axes[..self.rank];
        let axis = axes.iter().take_while(|axis| axis.0 < index).count();
        let is_new = axes.get(axis).is_none_or(|axis| axis.0 != index);
        let before = if is_new { 1 } else { axes[axis].1 };
        let whole = self.loops[index].extent();
        if before >= wanted.min(whole) || (is_new && self.rank == MAX_RANK) {
            return before;
        }

        let others = || axes.iter().filter(|axis| axis.0 != index);
        let staged = (0..4).filter(|&operand| self.costs[operand] > 0);
        let padding = LINE * staged.clone().count().saturating_sub(1);
        let (mut fixed, mut per_step) = (padding, 0);
        for operand in staged {
            let spanned = others().filter(|axis| self.varies(operand, axis.0));
            let bytes = self.costs[operand] * spanned.map(|axis| axis.1).product::<usize>();
            if self.varies(operand, index) {
                per_step += bytes;
            } else {
                fixed += bytes;
            }
        }
        let mut extent = wanted.min(MAX_TILE / others().map(|axis| axis.1).product::<usize>());
        if let Some(steps) = budget.saturating_sub(fixed).checked_div(per_step) {
            extent = extent.min(steps);
        }
        if extent >= whole {
            extent = whole;
        } else if extent > 0 {
            // Round extents leave the kernels whole vectors, cache lines and packed bytes.
            extent &= !0 << extent.ilog2().min(LINE.ilog2());
        }
        if extent <= before {
            return before;
        }
        if is_new {
            self.axes.copy_within(axis..self.rank, axis + 1);
            self.rank += 1;
        }
        self.axes[axis] = (index, extent);
        extent
    }

    fn finish(&self) -> Plan {
        let mut plan = Plan {
            rank: self.rank,
            outer: self.rank - (self.loops.len() - self.row),
            loops: self.axes.map(|axis| axis.0),
            shape: self.axes.map(|axis| axis.1),
            operands: [Access::default(); 4],
            scratch: 0,
        };
        for (operand, access) in plan.operands.iter_mut().enumerate() {
            let is_staged = self.costs[operand] > 0;
            let mut len = 1;
            for (axis, &(index, extent)) in self.axes[..self.rank].iter().enumerate().rev() {
                access.strides[axis] = self.loops[index].strides()[operand];
                if !is_staged {
                    access.row_strides[axis] = access.strides[axis];
                } else if self.varies(operand, index) {
                    access.row_strides[axis] = len as isize;
                    len *= extent;
                }
            }
            if is_staged {
                let start = plan.scratch.next_multiple_of(LINE);
                access.staged = Some(start);
                plan.scratch = start + len * self.costs[operand];
            }
        }
        assert!(plan.scratch <= SCRATCH, "a tile outgrew its scratch memory");
        plan.join_rows(self.loops);
        plan
    }
}

/// Calls `visit` with the operands' offsets at every index of `rank` loops, in row-major order.
/// `axis` gives each loop's extent, which is not 0, and strides. `rank` is at most [`MAX_RANK`].
#[inline(always)]
pub(super) fn for_each_index<const N: usize>(
    rank: usize,
    axis: impl Fn(usize) -> (usize, [isize; N]),
    mut visit: impl FnMut([isize; N]),
) {
    let mut index = [0; MAX_RANK];
    let mut offsets = [0; N];
    'next: loop {
        visit(offsets);
        for at in (0..rank).rev() {
            let (extent, strides) = axis(at);
            let wraps = index[at] + 1 == extent;
            let steps = if wraps { -(index[at] as isize) } else { 1 };
            for (offset, stride) in offsets.iter_mut().zip(strides) {
                *offset += steps * stride;
            }
            index[at] = index[at].wrapping_add_signed(steps);
            if !wraps {
                continue 'next;
            }
        }
        return;
    }
}
