//! Elements as plain bits, which every dtype has.

use tensor_core::{DType, Dynamic, Tensor, View};

use crate::rules::{self, Value};

/// The `width` bits that start at bit `start`, lowest first.
pub(crate) fn read(bytes: &[u8], start: usize, width: usize) -> u128 {
    let mut wide = [0; 16];
    wide[..width.div_ceil(8)].copy_from_slice(&bytes[start / 8..][..width.div_ceil(8)]);
    (u128::from_le_bytes(wide) >> (start % 8)) & (u128::MAX >> (128 - width))
}

/// The elements in row-major order. If they do not lie so, the library copies them first.
pub(crate) fn of(tensor: View<'_, Dynamic>) -> Vec<u128> {
    let (Some(bytes), width) = (tensor.as_bytes(), tensor.dtype().bits()) else {
        return of(tensor.to_contiguous().unwrap().view());
    };
    Vec::from_iter((0..tensor.len()).map(|at| read(bytes, at * width, width)))
}

/// A tensor whose elements have random bits or, for an even `seed`, values that most dtypes hold.
pub(crate) fn random(dtype: DType, shape: &[usize], seed: u64) -> Tensor<Dynamic> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut bytes = vec![0; dtype.byte_len(shape.iter().product()).unwrap()];
    random.fill(&mut bytes);
    if dtype == DType::Bool {
        bytes.iter_mut().for_each(|byte| *byte %= 2);
    } else if seed.is_multiple_of(2) && dtype.bits() > 8 {
        let modest = [(); 16].map(|()| Value::Float(f64::from(random.i16(-600..1200)) / 4.0));
        let modest = modest.map(|value| rules::encode(dtype, value).to_le_bytes());
        for element in bytes.chunks_mut(dtype.bits() / 8) {
            element.copy_from_slice(&modest[usize::from(element[0] % 16)][..element.len()]);
        }
    }
    Tensor::copy_from_bytes(&bytes, dtype, shape).unwrap()
}

/// Small tensors of every dtype, and of the shapes that a format might get wrong.
pub(crate) fn samples() -> impl Iterator<Item = Tensor<Dynamic>> {
    let shapes: [&[usize]; 4] = [&[], &[5], &[2, 0], &[2, 1, 3]];
    let dtypes = DType::ALL.iter().map(|&dtype| random(dtype, &[2, 4], 0));
    dtypes.chain(shapes.map(|shape| random(DType::I16, shape, 1)))
}

/// Panics unless both have the same dtype, shape and elements, NaN payloads aside.
#[track_caller]
pub(crate) fn assert_same(a: View<'_, Dynamic>, b: View<'_, Dynamic>) {
    let dtype = a.dtype();
    assert_eq!((dtype, a.shape()), (b.dtype(), b.shape()));
    assert_agree(dtype, &of(a), &of(b));
}

#[track_caller]
pub(crate) fn assert_agree(dtype: DType, found: &[u128], expected: &[u128]) {
    assert_eq!(found.len(), expected.len());
    for (at, (&found, &expected)) in found.iter().zip(expected).enumerate() {
        let agree = rules::agree(dtype, found, expected);
        assert!(agree, "{dtype} {at} is {found:#x}, not {expected:#x}");
    }
}
