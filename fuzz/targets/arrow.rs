//! Arrow's tensor metadata, and the arrays under it.

#![no_main]

use tensor_fuzz::{arrow, random_seeds, tally, write_seeds};

libfuzzer_sys::fuzz_target!(init: write_seeds(random_seeds()), |bytes: &[u8]| tally(arrow::check(bytes)));
