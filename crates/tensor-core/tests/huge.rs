//! A tensor of more than 2^32 elements, where an offset or a count of 32 bits would wrap.

#![cfg(target_pointer_width = "64")]

use tensor_core::{Error, Packed, Slice, Tensor, U4};

const ROWS: usize = 65_541;
const COLUMNS: usize = 65_551;

/// The modulus is prime, so that no wrapped offset lands on an equal run.
fn value(row: usize, column: usize) -> u8 {
    ((row * 7 + column) % 251) as u8
}

#[test]
#[ignore = "needs 11 GB and a release build: cargo test --release --test huge -- --ignored"]
fn it_is_indexed_copied_and_cast() -> Result<(), Error> {
    let mut t: Tensor<u8> = Tensor::zeros([ROWS, COLUMNS])?;
    assert!(t.len() > 1 << 32);
    let ramp: Tensor<u8> = Tensor::from_fn([COLUMNS + 251], |i| value(0, i[0]))?;
    let is_right = |index: usize, found: &[u8]| {
        found == &ramp.as_slice().unwrap()[value(index, 0).into()..][..COLUMNS]
    };
    for (index, mut row) in t.axis_iter_mut(0)?.enumerate() {
        let start = usize::from(value(index, 0));
        row.copy_from(ramp.view().slice(start..start + COLUMNS)?)?;
    }
    let last = value(ROWS - 1, COLUMNS - 1);
    assert_eq!(t[[ROWS - 1, COLUMNS - 1]], last);
    assert_eq!(t.iter().len(), ROWS * COLUMNS);
    assert_eq!(t.iter().nth(ROWS * COLUMNS - 1), Some(&last));
    assert!(is_right(ROWS - 1, &t.gather(0, [-1])?.to_vec()?));

    // A transpose, and a second one that reverses the rows and casts.
    let transposed = t.t().to_contiguous()?;
    for column in [0, 1, 40_000, COLUMNS - 2, COLUMNS - 1] {
        let expected = (0..ROWS).map(|row| value(row, column));
        assert!(transposed.view().select(0, column)?.values().eq(expected));
    }
    t.fill(0);
    let bytes = t.as_mut_bytes().unwrap();
    let signed = tensor_core::ViewMut::from_bytes(bytes, tensor_core::DType::I8, [ROWS, COLUMNS])?;
    signed.flip(0)?.cast_from(transposed.t())?;
    drop(transposed);
    let rows = t.as_slice().unwrap().chunks(COLUMNS).rev();
    assert!(rows.enumerate().all(|(index, row)| is_right(index, row)));

    // One reversed run of the whole length, into packed elements.
    let flat = t.view().reshape([t.len()])?.slice(Slice::new(.., -1))?;
    let packed = flat.cast::<Packed<U4>>()?;
    for at in [0, (1 << 32) - 1, 1 << 32, (1 << 32) + 1, flat.len() - 1] {
        assert_eq!(packed.load([at])?, flat[[at]] & 15);
    }
    Ok(())
}
