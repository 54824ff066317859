//! What a type can say about a shape: nothing, its rank, or some of its extents.

use core::fmt::Debug;

use crate::axes::{Axes, Fixed, Variable};
use crate::{Error, Layout};

pub(crate) mod sealed {
    pub(crate) trait SealedRank {
        type Axes: super::Axes;
    }

    pub(crate) trait SealedShape {
        /// The extents that the type fixes, from the first axis on.
        const FIXED: &'static [Option<usize>] = &[];
    }

    pub(crate) trait SealedExtent {
        const FIXED: Option<usize>;
    }
}

/// What is known of a shape at compile time. Sealed.
///
/// | Type | Knows |
/// |---|---|
/// | [`Dyn`] | nothing |
/// | `[usize; N]`, to 8 | the rank |
/// | a tuple such as `(Const<3>, usize)`, to 8 | the rank and the [`Const`] extents |
#[diagnostic::on_unimplemented(
    message = "`{Self}` is not a shape",
    note = "use `Dyn`, `[usize; N]` up to 8, or a tuple of `usize` and `Const<N>`"
)]
pub trait Shape: sealed::SealedShape + Copy + Debug + Send + Sync + 'static {
    /// The same shape with its extents forgotten.
    type Rank: Rank;
    /// The shape with all axes reversed.
    type Reversed: Shape<Reversed = Self, Rank = Self::Rank>;
    /// The shape with its last two axes swapped.
    type Swapped: Shape<Swapped = Self, Rank = Self::Rank>;
}

/// A [`Shape`] that fixes no extent: [`Dyn`] or `[usize; N]`. Sealed.
pub trait Rank: sealed::SealedRank + Shape<Rank = Self, Reversed = Self, Swapped = Self> {
    /// One axis fewer. Rank 0 has no axis to lose, and names itself.
    type Smaller: Rank;
    /// One axis more. Above rank 8 that is [`Dyn`].
    type Larger: Rank;
}

/// A [`Shape`] whose extents are all [`Const`]. Sealed.
pub trait ConstShape: Shape {
    /// The extents.
    const EXTENTS: &'static [usize];
    /// The number of elements.
    const LEN: usize;
}

/// One axis of a tuple [`Shape`]: `usize` or [`Const`]. Sealed.
pub trait Extent: sealed::SealedExtent + Copy + Debug + Send + Sync + 'static {}

/// A shape whose rank is known only at run time. It needs no heap up to rank 6.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Dyn;

/// An extent of `N`, known at compile time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Const<const N: usize>;

impl sealed::SealedExtent for usize {
    const FIXED: Option<usize> = None;
}
impl Extent for usize {}

impl<const N: usize> sealed::SealedExtent for Const<N> {
    const FIXED: Option<usize> = Some(N);
}
impl<const N: usize> Extent for Const<N> {}

macro_rules! ranks {
    ($($rank:ty: $smaller:ty, $larger:ty, $axes:ty;)*) => {$(
        impl sealed::SealedShape for $rank {}
        impl Shape for $rank {
            type Rank = Self;
            type Reversed = Self;
            type Swapped = Self;
        }
        impl Rank for $rank {
            type Smaller = $smaller;
            type Larger = $larger;
        }
        impl sealed::SealedRank for $rank {
            type Axes = $axes;
        }
    )*};
}

ranks! {
    Dyn: Dyn, Dyn, Variable;
    [usize; 0]: [usize; 0], [usize; 1], Fixed<0>;
    [usize; 1]: [usize; 0], [usize; 2], Fixed<1>;
    [usize; 2]: [usize; 1], [usize; 3], Fixed<2>;
    [usize; 3]: [usize; 2], [usize; 4], Fixed<3>;
    [usize; 4]: [usize; 3], [usize; 5], Fixed<4>;
    [usize; 5]: [usize; 4], [usize; 6], Fixed<5>;
    [usize; 6]: [usize; 5], [usize; 7], Fixed<6>;
    [usize; 7]: [usize; 6], [usize; 8], Fixed<7>;
    [usize; 8]: [usize; 7], Dyn, Fixed<8>;
}

macro_rules! tuples {
    ($($rank:literal: ($($axis:ident)*) ($($reversed:ident)*) ($($swapped:ident)*);)*) => {$(
        impl<$($axis: Extent),*> sealed::SealedShape for ($($axis,)*) {
            const FIXED: &'static [Option<usize>] = &[$($axis::FIXED),*];
        }
        impl<$($axis: Extent),*> Shape for ($($axis,)*) {
            type Rank = [usize; $rank];
            type Reversed = ($($reversed,)*);
            type Swapped = ($($swapped,)*);
        }
        impl<$(const $axis: usize),*> ConstShape for ($(Const<$axis>,)*) {
            const EXTENTS: &'static [usize] = &[$($axis),*];
            const LEN: usize = 1 $(* $axis)*;
        }
    )*};
}

tuples! {
    1: (A) (A) (A);
    2: (A B) (B A) (B A);
    3: (A B C) (C B A) (A C B);
    4: (A B C D) (D C B A) (A B D C);
    5: (A B C D E) (E D C B A) (A B C E D);
    6: (A B C D E F) (F E D C B A) (A B C D F E);
    7: (A B C D E F G) (G F E D C B A) (A B C D E G F);
    8: (A B C D E F G H) (H G F E D C B A) (A B C D E F H G);
}

impl<R: Rank> Layout<R> {
    /// The same layout at the rank of `D`, once its extents are checked against `D`.
    ///
    /// ```
    /// use tensor_layout::{Const, Layout};
    ///
    /// let layout = Layout::row_major([3, 5])?;
    /// assert!(layout.to_shape::<[usize; 2]>().is_ok());
    /// assert!(layout.to_shape::<(Const<4>, usize)>().is_err());
    /// # Ok::<(), tensor_layout::Error>(())
    /// ```
    ///
    /// # Errors
    ///
    /// If the rank or a fixed extent differs.
    #[inline]
    pub fn to_shape<D: Shape>(&self) -> Result<Layout<D::Rank>, Error> {
        let layout = Layout::from_axes(self.rank(), self.offset(), |axis| self.axis(axis))?;
        for (axis, (&fixed, &found)) in D::FIXED.iter().zip(self.shape()).enumerate() {
            if let Some(expected) = fixed.filter(|&expected| expected != found) {
                return Err(Error::ExtentMismatch {
                    axis,
                    expected,
                    found,
                });
            }
        }
        Ok(layout)
    }
}
