//! DLPack descriptors.

#![no_main]

use tensor_fuzz::{dlpack, random_seeds, tally, write_seeds};

libfuzzer_sys::fuzz_target!(init: write_seeds(random_seeds()), |bytes: &[u8]| tally(dlpack::check(bytes)));
