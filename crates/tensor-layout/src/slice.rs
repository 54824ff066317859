//! Ranges with steps, and the view operations that apply them.

use core::fmt;
use core::ops::{Range, RangeFrom, RangeFull, RangeInclusive, RangeTo, RangeToInclusive};

use crate::axes::Axes;
use crate::position::from_start;
use crate::{Error, Layout, Position, Rank};

/// The indices to keep along one axis.
///
/// Any Rust range converts into one. It runs from low to high, a negative bound counts from the
/// end, and a bound out of range is an error. A negative step walks the range from its end.
///
/// | On 0 to 9 | Keeps |
/// |---|---|
/// | `2..5` | 2, 3, 4 |
/// | `-2..` | 8, 9 |
/// | `Slice::new(.., 4)` | 0, 4, 8 |
/// | `Slice::new(2..5, -1)` | 4, 3, 2 |
/// | `Slice::python(Some(5), Some(2), -1)` | 5, 4, 3 |
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Slice {
    start: Option<isize>,
    end: Option<isize>,
    step: isize,
    rule: Rule,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Rule {
    Exclusive,
    Inclusive,
    Python,
}

impl Slice {
    /// Every `step`th index of `range`.
    #[inline]
    pub fn new(range: impl Into<Self>, step: impl Position) -> Self {
        Self {
            step: step.saturate(),
            ..range.into()
        }
    }

    /// Python's `start:stop:step`: it walks from `start` towards `stop`, and clamps both.
    #[inline]
    pub fn python(start: Option<isize>, stop: Option<isize>, step: isize) -> Self {
        Self {
            start,
            end: stop,
            step,
            rule: Rule::Python,
        }
    }

    /// The half-open range that the steps fall in, from low to high.
    #[inline(always)]
    fn resolve(self, axis: usize, extent: usize) -> Result<Range<usize>, Error> {
        if self.rule == Rule::Python {
            return Ok(self.clamped(extent));
        }
        let start = self.start.map_or(0, |start| from_start(start, extent));
        let end = self.end.map_or(extent, |end| {
            from_start(end, extent).saturating_add(usize::from(self.rule == Rule::Inclusive))
        });
        if start > extent || end > extent {
            Err(Error::RangeOutOfBounds {
                slice: self,
                axis,
                extent,
            })
        } else if start > end {
            Err(Error::ReversedRange {
                slice: self,
                axis,
                extent,
            })
        } else {
            Ok(start..end)
        }
    }

    fn clamped(self, extent: usize) -> Range<usize> {
        // Walking down, `start` is the last index of the range and `stop` the one before its first.
        let down = self.step < 0;
        let bound = |bound: isize| {
            let index = if bound < 0 {
                bound + extent as isize
            } else {
                bound
            };
            index
                .saturating_add(isize::from(down))
                .clamp(0, extent as isize) as usize
        };
        let (low, high) = if down {
            (self.end, self.start)
        } else {
            (self.start, self.end)
        };
        low.map_or(0, bound)..high.map_or(extent, bound)
    }
}

impl fmt::Display for Slice {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let (between, before_step) = match self.rule {
            Rule::Exclusive => ("..", " step "),
            Rule::Inclusive => ("..=", " step "),
            Rule::Python => (":", ":"),
        };
        self.start.map_or(Ok(()), |start| write!(f, "{start}"))?;
        f.write_str(between)?;
        self.end.map_or(Ok(()), |end| write!(f, "{end}"))?;
        if self.step == 1 {
            Ok(())
        } else {
            write!(f, "{before_step}{}", self.step)
        }
    }
}

impl From<RangeFull> for Slice {
    #[inline]
    fn from(_: RangeFull) -> Self {
        Self {
            start: None,
            end: None,
            step: 1,
            rule: Rule::Exclusive,
        }
    }
}

macro_rules! ranges {
    ($($type:ident: |$range:ident| $start:expr, $end:expr, $rule:ident;)*) => {$(
        impl<I: Position> From<$type<I>> for Slice {
            #[inline]
            fn from($range: $type<I>) -> Self {
                Self { start: $start.map(I::saturate), end: $end.map(I::saturate), step: 1, rule: Rule::$rule }
            }
        }
    )*};
}

ranges! {
    Range: |range| Some(range.start), Some(range.end), Exclusive;
    RangeFrom: |range| Some(range.start), None, Exclusive;
    RangeTo: |range| None, Some(range.end), Exclusive;
    RangeInclusive: |range| Some(*range.start()), Some(*range.end()), Inclusive;
    RangeToInclusive: |range| None, Some(range.end), Inclusive;
}

mod sealed {
    use super::Slice;

    pub(crate) trait Sealed {
        fn into_slices(self) -> impl IntoIterator<Item = Slice>;
    }
}

/// A [`Slice`] for each leading axis: a range, a tuple or an array of ranges, or a `&[Slice]`. Sealed.
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a range, or a tuple or an array of ranges",
    note = "an index is no range: `select(axis, index)` and `at([i, j])` take indices"
)]
pub trait Slices: sealed::Sealed {}

macro_rules! slices {
    ($([$($generics:tt)*] $type:ty: |$this:pat_param| $slices:expr;)*) => {$(
        impl<$($generics)*> sealed::Sealed for $type {
            #[inline]
            fn into_slices(self) -> impl IntoIterator<Item = Slice> {
                let $this = self;
                $slices
            }
        }
        impl<$($generics)*> Slices for $type {}
    )*};
}

macro_rules! tuples {
    ($(($($type:ident $name:ident),*))*) => {$(
        slices! { [$($type: Into<Slice>),*] ($($type,)*): |($($name,)*)| [$($name.into()),*]; }
    )*};
}

slices! {
    [A: Into<Slice>] A: |range| [range.into()];
    [A: Into<Slice>, const N: usize] [A; N]: |ranges| ranges.map(A::into);
    [] &[Slice]: |slices| slices.iter().copied();
}

tuples! {
    (A a)
    (A a, B b)
    (A a, B b, C c)
    (A a, B b, C c, D d)
    (A a, B b, C c, D d, E e)
    (A a, B b, C c, D d, E e, F f)
    (A a, B b, C c, D d, E e, F f, G g)
    (A a, B b, C c, D d, E e, F f, G g, H h)
}

impl<R: Rank> Layout<R> {
    /// Slices the leading axes, and keeps the others whole.
    ///
    /// # Errors
    ///
    /// If there are more slices than axes, a range is out of bounds or reversed, or a step is 0.
    #[inline(always)]
    pub fn slice(mut self, slices: impl Slices) -> Result<Self, Error> {
        for (axis, slice) in slices.into_slices().into_iter().enumerate() {
            self.narrow(axis.to_axis(self.rank())?, slice)?;
        }
        Ok(self)
    }

    /// Slices one axis.
    ///
    /// # Errors
    ///
    /// If there is no such axis, the range is out of bounds or reversed, or the step is 0.
    #[inline(always)]
    pub fn slice_axis(
        mut self,
        axis: impl Position,
        slice: impl Into<Slice>,
    ) -> Result<Self, Error> {
        self.narrow(axis.to_axis(self.rank())?, slice.into())?;
        Ok(self)
    }

    // Inlined so that the rule and step of a plain range fold away.
    #[inline(always)]
    fn narrow(&mut self, axis: usize, slice: Slice) -> Result<(), Error> {
        if slice.step == 0 {
            return Err(Error::ZeroStep { axis });
        }
        let (extent, stride) = self.axes.get(axis);
        let range = slice.resolve(axis, extent)?;
        let kept = range.len().div_ceil(slice.step.unsigned_abs());
        let step = if kept > 1 { slice.step } else { 1 };
        self.axes.set(axis, (kept, stride * step));
        if kept == 0 {
            self.clear();
        } else if slice.step > 0 {
            self.advance(range.start, stride);
        } else {
            self.advance(range.end - 1, stride);
        }
        Ok(())
    }
}
