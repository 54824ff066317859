//! `cargo xtask bench`: prints tables of timings from a default release build.

use anyhow::{Context, Result};
use xshell::{Shell, cmd};

use crate::tools::require;

pub(crate) fn run(shell: &Shell, args: &[String]) -> Result<()> {
    let (frameworks, args): (Vec<_>, Vec<_>) = args.iter().partition(|arg| *arg == "--frameworks");
    if frameworks.is_empty() {
        let tables = cmd!(
            shell,
            "cargo run --release --package tensor-benches -- {args...}"
        );
        return Ok(tables.quiet().run()?);
    }
    let python = shell.var("PYTHON").unwrap_or_else(|_| "python3".into());
    require(shell, &python, "install Python 3, or name one in $PYTHON")?;
    (cmd!(shell, "{python} benches/frameworks.py {args...}").quiet().run())
        .context("the race needs a release build of tensor_bridge, with numpy, torch and cv2, in $PYTHON or python3")
}
