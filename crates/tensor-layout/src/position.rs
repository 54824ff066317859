//! Axes and indices that may count from the end.

use crate::Error;

pub(crate) mod sealed {
    pub(crate) trait Sealed: Copy {
        fn widen(self) -> i128;

        /// No extent exceeds `isize::MAX`, so saturating loses nothing that could be in bounds.
        #[inline]
        fn saturate(self) -> isize {
            self.widen().clamp(isize::MIN as i128, isize::MAX as i128) as isize
        }
    }
}

/// An integer that names an axis, an index, a bound or a step. A negative one counts from the end.
///
/// It is implemented for `usize`, `isize`, `i32`, `u32` and `i64`, so that literals, counters and
/// token ids need no cast. Sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` can't name an axis or an index",
    note = "use `usize`, `isize`, `i32`, `u32` or `i64`"
)]
pub trait Position: sealed::Sealed {
    /// The axis that this names among `rank` axes.
    ///
    /// # Errors
    ///
    /// If there is no such axis.
    #[inline]
    fn to_axis(self, rank: usize) -> Result<usize, Error> {
        let axis = self.saturate();
        let resolved = from_start(axis, rank);
        if resolved < rank {
            Ok(resolved)
        } else {
            Err(Error::AxisOutOfBounds { axis, rank })
        }
    }

    /// The index that this names along `axis`, whose extent is `extent`.
    ///
    /// # Errors
    ///
    /// If it is out of bounds.
    #[inline]
    fn to_index(self, axis: usize, extent: usize) -> Result<usize, Error> {
        let resolved = from_start(self.saturate(), extent);
        if resolved < extent {
            Ok(resolved)
        } else {
            Err(Error::IndexOutOfBounds {
                index: self.widen(),
                axis,
                extent,
            })
        }
    }
}

macro_rules! positions {
    ($($int:ty),*) => {$(
        impl sealed::Sealed for $int {
            #[inline]
            fn widen(self) -> i128 {
                self as i128
            }
        }
        impl Position for $int {}
    )*};
}

positions!(usize, isize, i32, u32, i64);

/// A position as a distance from the start. One before the start wraps to a value above `extent`.
#[inline]
pub(crate) fn from_start(position: isize, extent: usize) -> usize {
    if position < 0 {
        extent.wrapping_add_signed(position)
    } else {
        position as usize
    }
}

/// Resolves the axes of a permutation one by one, and refuses any that comes twice.
pub(crate) struct Distinct {
    rank: usize,
    seen: u64,
}

impl Distinct {
    /// Starts on a permutation of `found` axes, which must be `rank`: at most `MAX_RANK`.
    #[inline]
    pub(crate) fn new(rank: usize, found: usize) -> Result<Self, Error> {
        if found == rank {
            Ok(Self { rank, seen: 0 })
        } else {
            Err(Error::RankMismatch {
                expected: rank,
                found,
            })
        }
    }

    #[inline]
    pub(crate) fn resolve(&mut self, axis: impl Position) -> Result<usize, Error> {
        let axis = axis.to_axis(self.rank)?;
        if self.seen & (1 << axis) != 0 {
            return Err(Error::RepeatedAxis { axis });
        }
        self.seen |= 1 << axis;
        Ok(axis)
    }
}
