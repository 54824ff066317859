//! Arrow's tensor metadata, and the arrays under it.

#![no_main]

use tensor_fuzz::{arrow, tally};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| tally(arrow::check(bytes)));
