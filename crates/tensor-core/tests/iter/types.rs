//! Auto traits and variance: the iterators follow `&T` and `&mut T`. Building is the test.

use std::cell::Cell;
use std::sync::MutexGuard;

use tensor_core::iter::{
    AxisIter, Chunks, Indexed, Iter, IterMut, Lanes, Runs, RunsMut, Values, Walk,
};
use tensor_core::{Dynamic, Mut, Ref};

/// Pins whether each type has a trait. An inherent constant hides the trait's where it applies.
macro_rules! has {
    ($trait:ident = $expected:literal: $($type:ty),*) => {$(
        const _: () = {
            struct Probe<T>(T);
            #[allow(dead_code, reason = "only one of the two constants is used")]
            trait Lacks {
                const HAS: bool = false;
            }
            impl<T> Lacks for Probe<T> {}
            #[allow(dead_code, reason = "only one of the two constants is used")]
            impl<T: $trait> Probe<T> {
                const HAS: bool = true;
            }
            assert!(Probe::<$type>::HAS == $expected);
        };
    )*};
}

type OnlySend = Cell<u8>;
type OnlySync = MutexGuard<'static, u8>;

macro_rules! follow_references {
    ($($shared:ident $exclusive:ident),*) => {$(
        has!(Send = true: $shared<'static, OnlySync>, $exclusive<'static, OnlySend>);
        has!(Send = false: $shared<'static, OnlySend>, $exclusive<'static, OnlySync>);
        has!(Sync = true: $shared<'static, OnlySync>, $exclusive<'static, OnlySync>);
        has!(Sync = false: $shared<'static, OnlySend>, $exclusive<'static, OnlySend>);
        has!(Clone = true: $shared<'static, OnlySync>);
        has!(Clone = false: $exclusive<'static, u8>);

        const _: () = {
            #[expect(dead_code, reason = "it only has to build")]
            fn shorten<'a>(
                shared: $shared<'static, &'static u8>,
                exclusive: $exclusive<'static, u8>,
            ) -> ($shared<'a, &'a u8>, $exclusive<'a, u8>) {
                (shared, exclusive)
            }
        };
    )*};
}

type Axis<'a, T> = AxisIter<Ref<'a, T>>;
type AxisMut<'a, T> = AxisIter<Mut<'a, T>>;
type Lane<'a, T> = Lanes<Ref<'a, T>>;
type LaneMut<'a, T> = Lanes<Mut<'a, T>>;
type Index<'a, T> = Indexed<Iter<'a, T>>;
type IndexMut<'a, T> = Indexed<IterMut<'a, T>>;

follow_references!(Iter IterMut, Runs RunsMut, Axis AxisMut, Lane LaneMut, Index IndexMut);

has!(Send = true: Values<'static, Dynamic>, Walk<Iter<'static, u8>>, Chunks<'static, u8, Vec<u8>>);
has!(Send = false: Walk<Iter<'static, OnlySend>>, Chunks<'static, OnlySend, Vec<OnlySend>>);

#[cfg(feature = "rayon")]
mod parallel {
    use rayon::iter::IntoParallelIterator;
    use tensor_core::{Tensor, View, ViewMut};

    use super::*;

    has!(IntoParallelIterator = true:
        View<'static, OnlySync>, &'static Tensor<OnlySync>, Axis<'static, OnlySync>,
        ViewMut<'static, OnlySend>, &'static mut Tensor<OnlySend>, LaneMut<'static, OnlySend>);
    has!(IntoParallelIterator = false:
        View<'static, OnlySend>, &'static Tensor<OnlySend>, Axis<'static, OnlySend>,
        ViewMut<'static, OnlySync>, &'static mut Tensor<OnlySync>, LaneMut<'static, OnlySync>);
}
