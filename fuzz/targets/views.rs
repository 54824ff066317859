//! Chains of view operations, and copies between their results.

#![no_main]

use tensor_fuzz::{tally, views};

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| tally(views::check(bytes)));
