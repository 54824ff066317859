//! The serde reader.

#![no_main]

use tensor_fuzz::{deserialize, tally, write_seeds};

libfuzzer_sys::fuzz_target!(init: write_seeds(deserialize::seeds()), |bytes: &[u8]| tally(deserialize::check(bytes)));
