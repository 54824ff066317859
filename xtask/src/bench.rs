//! `cargo xtask bench`: prints tables of timings from a default release build.

use anyhow::Result;
use xshell::{Shell, cmd};

use crate::frameworks::run_script;

pub(crate) fn run(shell: &Shell, args: &[String]) -> Result<()> {
    let (frameworks, args): (Vec<_>, Vec<_>) = args.iter().partition(|arg| *arg == "--frameworks");
    if frameworks.is_empty() {
        let tables = cmd!(
            shell,
            "cargo run --release --package tensor-benches -- {args...}"
        );
        return Ok(tables.quiet().run()?);
    }
    run_script(shell, "benches/frameworks.py", &args)
}
