//! Commands that consist of named steps.

use std::time::Instant;

use anyhow::{Context, Result, bail};
use xshell::Shell;

use crate::workspace::{self, Package};

/// A step's name and its body.
pub(crate) type Step = (&'static str, fn(&Shell, &[Package]) -> Result<()>);

/// Runs the steps that `wanted` names, or all of them, and stops at the first that fails.
pub(crate) fn run(shell: &Shell, command: &str, steps: &[Step], wanted: &[String]) -> Result<()> {
    let names: Vec<_> = steps.iter().map(|(name, _)| *name).collect();
    if let Some(unknown) = wanted.iter().find(|step| !names.contains(&step.as_str())) {
        bail!(
            "no step is named `{unknown}`: choose from {}",
            names.join(", ")
        );
    }
    let packages = workspace::packages(shell)?;
    for (name, step) in steps {
        if wanted.is_empty() || wanted.iter().any(|step| step == name) {
            timed(command, name, || step(shell, &packages))?;
        }
    }
    Ok(())
}

/// Runs one step, and says how it went.
pub(crate) fn timed(command: &str, name: &str, step: impl FnOnce() -> Result<()>) -> Result<()> {
    let start = Instant::now();
    step().with_context(|| format!("the `{name}` step failed"))?;
    eprintln!("{command}: {name} passed in {:.1?}", start.elapsed());
    Ok(())
}
