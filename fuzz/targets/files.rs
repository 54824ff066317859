//! The readers of npy, npz and safetensors files.

#![no_main]

use tensor_fuzz::{files, tally, write_seeds};

libfuzzer_sys::fuzz_target!(init: write_seeds(files::seeds()), |bytes: &[u8]| tally(files::check(bytes)));
