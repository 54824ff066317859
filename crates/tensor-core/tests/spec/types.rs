//! What the type system sees: inference, auto traits, variance and sizes.

use std::cell::Cell;
use std::marker::PhantomData;
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::rc::Rc;
use std::sync::MutexGuard;

use tensor_core::{
    Const, Dynamic, Error, INFER, Packed, Shape, SharedTensor, Slice, Tensor, U4, View, ViewMut,
};

use crate::support::Outcome;

#[test]
fn plain_constructors_infer_as_written() -> Outcome {
    let a: Tensor<f32> = Tensor::zeros([2, 3])?;
    let b = Tensor::from_vec(vec![1, 2, 3, 4, 5, 6], [2, 3])?;
    let c: Tensor<f32, [usize; 2]> = a.into_shape()?;
    let d = Tensor::from([[1, 2], [3, 4]]);
    assert_eq!(b.shape(), c.shape());
    let d: Tensor<i32, (Const<2>, Const<2>)> = d;

    fn twice<D: Shape>(t: Tensor<i32, D>) -> Tensor<i32, D> {
        t.transpose().transpose()
    }
    assert_eq!(twice(d.clone()), d);
    Ok(())
}

#[test]
fn arguments_take_the_types_that_callers_have() -> Outcome {
    let (step, gains) = (2usize, vec![10.0f32, 100.0]);
    let rows = Tensor::from_vec(vec![1u8, 2, 3, 4, 5, 6], [INFER, 2])?;
    let mut out: Tensor<f32> = Tensor::zeros([2, 2])?;
    out.convert_from(rows.view().slice(Slice::new(.., step))?, &gains, 0.0)?;
    for mut lane in out.lanes_mut(1)? {
        lane[1] += lane[0];
    }
    assert_eq!(out, Tensor::from([[10.0, 210.0], [50.0, 650.0]]));
    Ok(())
}

#[test]
fn the_length_of_the_data_gives_an_inferred_extent() -> Outcome {
    for (len, asked, shape) in [(6, [3, INFER], [3, 2]), (0, [INFER, 4], [0, 4])] {
        let mut data = vec![0u8; len];
        assert_eq!(View::from_slice(&data, asked)?.shape(), shape);
        assert_eq!(ViewMut::from_slice(&mut data, asked)?.shape(), shape);
        assert_eq!(
            SharedTensor::from_owner(data.clone(), asked)?.shape(),
            shape
        );
        assert_eq!(Tensor::from_vec(data, asked)?.into_vec()?.len(), len);
    }
    for asked in [[INFER, 2], [INFER, INFER], [INFER, 0]] {
        let refused = Tensor::from_vec(vec![1, 2, 3], asked).unwrap_err();
        assert!(refused.to_string().contains("INFER"), "{refused}");
        assert_eq!(refused.into_inner(), [1, 2, 3]);
    }
    Ok(())
}

/// Whether a type has some traits: an inherent constant hides the fallback, where its bounds hold.
macro_rules! implements {
    ($type:ty: $($bounds:tt)*) => {{
        struct Probe<T>(PhantomData<T>);
        #[allow(dead_code)]
        trait Fallback {
            const HOLDS: bool = false;
        }
        impl<T> Fallback for Probe<T> {}
        #[allow(dead_code)]
        impl<T: $($bounds)*> Probe<T> {
            const HOLDS: bool = true;
        }
        Probe::<$type>::HOLDS
    }};
}

#[test]
fn send_and_sync_follow_box_arc_and_references() {
    macro_rules! threads {
        ($($type:ty),*) => { [$((implements!($type: Send), implements!($type: Sync))),*] };
    }
    macro_rules! check {
        ($($T:ty),*) => {$(
            assert_eq!(
                threads!(Tensor<$T>, SharedTensor<$T>, View<'static, $T>, ViewMut<'static, $T>),
                threads!(Box<$T>, std::sync::Arc<$T>, &'static $T, &'static mut $T),
                stringify!($T)
            );
        )*};
    }
    check!(
        f32,
        Cell<u8>,
        MutexGuard<'static, u8>,
        Rc<u8>,
        Dynamic,
        Packed<U4>
    );
    assert_eq!(
        threads!(Tensor<Dynamic>, Tensor<Cell<u8>>),
        [(true, true), (true, false)]
    );
}

#[test]
fn other_traits_are_pinned() {
    let holds = [
        implements!(Tensor<f32>: Clone + Unpin + UnwindSafe + RefUnwindSafe),
        implements!(SharedTensor<f32>: Clone + Unpin + UnwindSafe + RefUnwindSafe),
        implements!(View<'static, String, [usize; 2]>: Copy + Unpin + UnwindSafe),
        implements!(View<'static, Dynamic, (Const<3>, usize)>: Copy),
        !implements!(View<'static, f32>: Copy),
        !implements!(ViewMut<'static, f32, [usize; 2]>: Clone),
        implements!(Error: std::error::Error + Send + Sync + Clone),
    ];
    assert_eq!(holds, [true; 7]);
}

type All<'a> = (
    Tensor<&'a str>,
    SharedTensor<&'a str>,
    View<'a, &'a str>,
    ViewMut<'a, u8>,
);

/// Compiles only while all four are covariant wherever `Box`, `Arc`, `&` and `&mut` are.
const _: for<'a> fn(All<'static>, &'a ()) -> All<'a> = |all, _| all;

#[test]
#[cfg(target_pointer_width = "64")]
fn sizes_are_pinned() {
    let sizes = [
        size_of::<View<f32, [usize; 2]>>(),
        size_of::<Option<ViewMut<f32, [usize; 2]>>>(),
        size_of::<View<f32>>(),
        size_of::<SharedTensor<f32>>(),
        size_of::<Tensor<f32>>(),
    ];
    assert_eq!(sizes, [64, 64, 144, 144, 200]);
    // From 128 bytes on, Clippy warns of users' functions that return it.
    assert!(size_of::<tensor_core::Error>() < 128);
}
