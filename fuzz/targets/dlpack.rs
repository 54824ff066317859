//! DLPack descriptors.

#![no_main]

use tensor_fuzz::{dlpack, tally};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| tally(dlpack::check(bytes)));
