//! What the fuzz targets do.
//!
//! Each module's `check` turns bytes into a case, runs it, and panics if the library is wrong. It
//! returns whether the library accepted the case, which shows that a run gets past the refusals.

pub mod arrow;
mod bits;
pub mod deserialize;
pub mod dlpack;
pub mod files;
mod input;
mod places;
#[path = "../../crates/tensor-core/src/engine/convert/tests/model.rs"]
mod rules;
pub mod views;

use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::{env, fs};

// `rules` looks for it here.
use tensor_core::DType;

/// Counts a case, and prints the totals now and then.
pub fn tally(is_accepted: bool) {
    static CASES: AtomicU64 = AtomicU64::new(0);
    static ACCEPTED: AtomicU64 = AtomicU64::new(0);
    ACCEPTED.fetch_add(is_accepted.into(), Relaxed);
    let cases = CASES.fetch_add(1, Relaxed) + 1;
    if cases >= 1024 && cases.is_power_of_two() {
        eprintln!("accepted {} of {cases} cases", ACCEPTED.load(Relaxed));
    }
}

/// Puts `seeds` in the folder that `TENSOR_FUZZ_CORPUS` names, if it names one.
pub fn write_seeds(seeds: Vec<Vec<u8>>) {
    let Some(corpus) = env::var_os("TENSOR_FUZZ_CORPUS") else {
        return;
    };
    for (number, seed) in seeds.iter().enumerate() {
        let path = Path::new(&corpus).join(format!("seed-{number}"));
        fs::write(path, seed).expect("the corpus is writable");
    }
}

/// Seeds for a target that takes its bytes as choices. Short inputs would make only the first few.
pub fn random_seeds() -> Vec<Vec<u8>> {
    let seed = |number| {
        let mut bytes = vec![0; 256];
        fastrand::Rng::with_seed(number).fill(&mut bytes);
        bytes
    };
    (0..200).map(seed).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A target that refuses nearly all, or nothing, no longer tests what it should.
    #[test]
    fn random_cases_pass_and_a_fair_share_is_accepted() {
        type Check = fn(&[u8]) -> bool;
        let targets: [(&str, Check); 3] = [
            ("arrow", arrow::check),
            ("dlpack", dlpack::check),
            ("views", views::check),
        ];
        for (name, check) in targets {
            let accepted = random_seeds().iter().filter(|it| check(it)).count();
            assert!((20..200).contains(&accepted), "{name}: {accepted} of 200");
        }
    }

    #[test]
    fn every_seed_is_accepted() {
        assert!(deserialize::seeds().iter().all(|it| deserialize::check(it)));
        assert!(files::seeds().iter().all(|it| files::check(it)));
    }
}
