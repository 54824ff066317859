//! The storages of views.

use core::fmt;
use core::marker::PhantomData;

use super::{Raw, Storage, StorageMut, StorageShared, sealed};
use crate::{Host, Kind, Memory};

/// The storage of a [`View`](crate::View): a shared borrow.
pub struct Ref<'a, T: ?Sized, M: Memory = Host> {
    pub(crate) raw: Raw<M>,
    pub(crate) state: &'a M::State,
    marker: PhantomData<&'a T>,
}

/// The storage of a [`ViewMut`](crate::ViewMut): an exclusive borrow.
pub struct Mut<'a, T: ?Sized, M: Memory = Host> {
    pub(crate) raw: Raw<M>,
    pub(crate) state: &'a M::State,
    marker: PhantomData<&'a mut T>,
}

macro_rules! borrows {
    ($($name:ident),*) => {$(
        impl<'a, T: ?Sized, M: Memory> $name<'a, T, M> {
            /// Grants nothing until it is put in a tensor, which is unsafe.
            #[inline]
            pub(crate) fn new(raw: Raw<M>, state: &'a M::State) -> Self {
                Self { raw, state, marker: PhantomData }
            }
        }

        impl<'a, T: ?Sized + Kind, M: Memory> Storage for $name<'a, T, M> {
            type Elem = T;
            type Memory = M;
            type Of<U: ?Sized + Kind + 'static> = $name<'a, U, M>;
        }

        impl<'a, T: ?Sized + Kind, M: Memory> sealed::Sealed for $name<'a, T, M> {
            #[inline]
            fn as_borrowed(&self) -> Ref<'_, <Self as Storage>::Elem, <Self as Storage>::Memory> {
                Ref::new(self.raw, self.state)
            }

            #[inline]
            unsafe fn retype<U: ?Sized + Kind + 'static>(
                self,
                raw: Raw<<Self as Storage>::Memory>,
            ) -> <Self as Storage>::Of<U> {
                $name::new(raw, self.state)
            }
        }

        impl<T: ?Sized, M: Memory> fmt::Debug for $name<'_, T, M> {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.debug_tuple(stringify!($name)).field(&self.raw.base).field(&self.raw.memory).finish()
            }
        }
    )*};
}

borrows!(Ref, Mut);

impl<T: ?Sized + Kind, M: Memory> StorageShared for Ref<'_, T, M> {}
impl<T: ?Sized + Kind, M: Memory> StorageMut for Mut<'_, T, M> {}

impl<T: ?Sized, M: Memory> Clone for Ref<'_, T, M> {
    #[inline]
    fn clone(&self) -> Self {
        *self
    }
}

impl<T: ?Sized, M: Memory> Copy for Ref<'_, T, M> {}
