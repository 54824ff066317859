//! Conversions that need no plan: those with nothing to stage, and small ones.

use core::mem::MaybeUninit;

use tensor_layout::{Loop, Loops};

use super::converter::Converter;
use super::plan::{MAX_RANK, SHORT_ROW, SMALL_SCRATCH, for_each_index};
use super::route;
use super::rows::{Coefficient, Grid, Row, Rows};
use crate::DType::{self, F32, F64};
use crate::engine::stream::LINE;
use crate::engine::{Affine, Operand, Strided, Threads, copy};

/// Up to this many elements, a scalar loop beats a gather followed by a vector loop.
const SCALAR: usize = 1 << 12;
/// A scalar loop of fewer turns spends too much on its own upkeep.
const SHORT_LOOP: usize = 16;
/// The bytes of source lines that the first-level cache can be trusted to keep.
const FIRST_CACHE: usize = 24 << 10;
/// The same for the second-level cache.
const SECOND_CACHE: usize = 512 << 10;
/// The bytes of a source that is gathered whole.
const GATHERED: usize = SMALL_SCRATCH / 4;

/// Does the conversion if it needs no plan, and says whether it did.
///
/// # Safety
///
/// As for [`convert`](super::convert), on a shape that has elements.
/// `converter` is for these dtypes and doesn't stream; `stream` says that a plan would.
#[inline]
pub(super) unsafe fn try_convert(
    converter: &Converter<'_>,
    stream: bool,
    shape: &[usize],
    dst: Operand<'_>,
    src: Operand<'_>,
    affine: Option<Affine<'_>>,
) -> bool {
    if dst.dtype.is_packed() || src.dtype.is_packed() {
        return false;
    }
    let mut coefficients = [[0; 8]; 2];
    if let Some(Affine { scale, bias }) = affine {
        let arithmetic = route::arithmetic(dst.dtype, src.dtype);
        // SAFETY: the coefficients are readable.
        match unsafe {
            (
                scalar(shape, scale, arithmetic),
                scalar(shape, bias, arithmetic),
            )
        } {
            (Some(scale), Some(bias)) => coefficients = [scale, bias],
            _ => return false,
        }
    }

    let len: usize = shape.iter().product();
    let loops = Loops::by_stride(shape, [dst.at.strides, src.at.strides]);
    let sizes = [dst.dtype, src.dtype].map(|dtype| route::size(dtype) as isize);
    let first = |at: Strided<'_>, operand: usize| {
        let offset = at.offset as isize + loops.starts()[operand];
        at.base.wrapping_offset(offset * sizes[operand])
    };
    let (to, from) = (first(dst.at, 0), first(src.at, 1));
    let row = |dst, src, len| Row {
        dst,
        src,
        scale: Coefficient::scalar(coefficients[0].as_ptr()),
        bias: Coefficient::scalar(coefficients[1].as_ptr()),
        len,
    };
    let in_bytes = |[to, from]: [isize; 2]| [to * sizes[0], from * sizes[1]];
    let axis = |each: &Loop<2>| (each.extent(), in_bytes(each.strides()));
    let all = loops.axes();
    if all.len() > MAX_RANK + 2 {
        return false;
    }
    let last = all.last().map_or((1, sizes), axis);
    let has_rows = !stream && last.1 == sizes && last.0 >= SHORT_ROW.min(len);
    if has_rows || (converter.is_primitive() && suits_scalars(all, len, sizes, stream)) {
        // The order of a small job matters to no cache, so its longest loops go inside.
        let (outer, inner) = match !has_rows && len <= SCALAR {
            true => longest(all),
            false => (all.len().wrapping_sub(2), all.len().wrapping_sub(1)),
        };
        let (first, second) = (outer.min(inner), outer.max(inner));
        let rest = |index: usize| {
            let index = index + usize::from(index >= first);
            axis(&all[index + usize::from(index >= second)])
        };
        let outer = all.get(outer).map_or((1, [0; 2]), axis);
        let inner = all.get(inner).map_or(last, axis);
        for_each_index(all.len().saturating_sub(2), rest, |offsets| {
            let dst = to.wrapping_offset(offsets[0]);
            let src = from.wrapping_offset(offsets[1]).cast_const();
            // SAFETY: these are the two inner loops, at an index of the others.
            unsafe {
                if has_rows {
                    let (first, (count, [to, from])) = (row(dst, src, inner.0), outer);
                    converter.run(&Rows {
                        first,
                        count,
                        pitches: [to, from, 0, 0],
                    })
                } else {
                    converter.run_grid(&Grid {
                        dst,
                        src,
                        outer,
                        inner,
                    })
                }
            }
        });
        return true;
    }

    let size = sizes[1] as usize;
    if len.saturating_mul(size) > GATHERED || !is_dense(loops.axes()) {
        return false;
    }
    let mut gathered = MaybeUninit::<[u8; GATHERED]>::uninit();
    // The destination's layout, moved down to the start of the buffer.
    let staged = Strided {
        base: gathered.as_mut_ptr().cast(),
        offset: -loops.starts()[0] as usize,
        ..dst.at
    };
    // SAFETY: a dense layout of `len` elements fits the buffer, which is then one row like `dst`.
    unsafe {
        copy(shape, size, staged, src.at, Threads::One);
        converter.run(&Rows::one(row(to, staged.base, len)));
    }
    true
}

/// The positions of the second longest loop and of the longest, out of range if there is none.
#[inline]
fn longest(loops: &[Loop<2>]) -> (usize, usize) {
    let [mut second, mut best] = [(0, usize::MAX); 2];
    for (index, each) in loops.iter().enumerate() {
        let this = (each.extent(), index);
        if this.0 >= best.0 {
            (second, best) = (best, this);
        } else if this.0 >= second.0 {
            second = this;
        }
    }
    (second.1, best.1)
}

/// Whether one scalar pass beats a gather followed by a vector pass. It does in a small job, and
/// when a vector holds few elements and the first cache keeps each source line until its next use.
#[inline]
fn suits_scalars(loops: &[Loop<2>], len: usize, sizes: [isize; 2], stream: bool) -> bool {
    if len <= SCALAR {
        return true;
    }
    let stride = |each: &Loop<2>| each.strides()[1].unsigned_abs() * sizes[1] as usize;
    let Some(inner) = loops.last().filter(|inner| inner.extent() >= SHORT_LOOP) else {
        return false;
    };
    // A small step through 8-byte elements waits for memory, and a gather would only add a pass.
    let is_finest = loops.iter().all(|each| stride(each) >= stride(inner));
    if sizes[1] == 8 && is_finest && (16..LINE).contains(&stride(inner)) {
        return true;
    }
    let apart = loops.iter().rev().take_while(|each| stride(each) >= LINE);
    let lines: usize = apart.clone().map(Loop::extent).product();
    // Lines that are a large power of two apart compete for a few of the cache's sets.
    let crowding = LINE.max(1 << stride(inner).trailing_zeros().min(12));
    let is_kept = lines > 1 && lines <= FIRST_CACHE / crowding;
    // Streaming gains more, unless most of the bytes are read and they are read close together.
    let is_close = apart
        .map(|each| stride(each) * (each.extent() - 1))
        .sum::<usize>()
        <= SECOND_CACHE;
    is_kept
        && if stream {
            sizes[1] == 8 && is_close
        } else {
            sizes.contains(&8)
        }
}

/// Whether the loops reach the first operand's elements with no gap.
fn is_dense(loops: &[Loop<2>]) -> bool {
    let follows = |len: usize, each: &Loop<2>| {
        (each.strides()[0] == len as isize).then(|| len * each.extent())
    };
    loops.iter().rev().try_fold(1, follows).is_some()
}

/// The bytes of a coefficient as `arithmetic`, if it is one `f32` or `f64` for all elements.
///
/// # Safety
///
/// The coefficient's first element is readable.
#[inline]
unsafe fn scalar(shape: &[usize], operand: Operand<'_>, arithmetic: DType) -> Option<[u8; 8]> {
    let Strided {
        base,
        offset,
        strides,
    } = operand.at;
    if shape
        .iter()
        .zip(strides)
        .any(|(&extent, &stride)| extent > 1 && stride != 0)
    {
        return None;
    }
    // SAFETY: the caller's promise.
    let value = unsafe {
        match operand.dtype {
            F32 => base.cast::<f32>().add(offset).read_unaligned().into(),
            F64 => base.cast::<f64>().add(offset).read_unaligned(),
            _ => return None,
        }
    };
    Some(match arithmetic {
        F32 => bytemuck::cast([value as f32, 0.0]),
        _ => bytemuck::cast(value),
    })
}
