//! Chains of view operations, and copies between their results.

#![no_main]

use tensor_fuzz::{random_seeds, tally, views, write_seeds};

libfuzzer_sys::fuzz_target!(init: write_seeds(random_seeds()), |bytes: &[u8]| tally(views::check(bytes)));
