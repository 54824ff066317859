//! The serde reader, on a text format and two binary ones. The first byte chooses the format.

use tensor_core::{Dynamic, Tensor};

use crate::bits;

const FORMATS: u8 = 3;

/// Reads `bytes`, and says whether they were a tensor. That must then survive every format.
pub fn check(bytes: &[u8]) -> bool {
    let Some(tensor) = read(bytes) else {
        return false;
    };
    for format in 0..FORMATS {
        let again = read(&write(&tensor, format)).expect("what was written is read");
        bits::assert_same(again.view(), tensor.view());
    }
    true
}

/// Valid inputs, which the library writes.
pub fn seeds() -> Vec<Vec<u8>> {
    let each_format = |tensor| (0..FORMATS).map(move |format| write(&tensor, format));
    bits::samples().flat_map(each_format).collect()
}

fn read(bytes: &[u8]) -> Option<Tensor<Dynamic>> {
    let (format, bytes) = bytes.split_first()?;
    match format % FORMATS {
        0 => serde_json::from_slice(bytes).ok(),
        1 => ciborium::from_reader(bytes).ok(),
        _ => postcard::from_bytes(bytes).ok(),
    }
}

fn write(tensor: &Tensor<Dynamic>, format: u8) -> Vec<u8> {
    let mut bytes = vec![format];
    match format {
        0 => serde_json::to_writer(&mut bytes, tensor).unwrap(),
        1 => ciborium::into_writer(tensor, &mut bytes).unwrap(),
        _ => bytes.extend(postcard::to_allocvec(tensor).unwrap()),
    }
    bytes
}
