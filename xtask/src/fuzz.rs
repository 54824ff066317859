//! `cargo xtask fuzz`: runs the targets in `fuzz/` with libFuzzer and AddressSanitizer.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use xshell::{Shell, cmd};

use crate::workspace::LIBFUZZER_FEATURE;
use crate::{sanitize, steps, toolchain, tools};

const CARGO_FUZZ: &str = "cargo-fuzz@0.13.2";
const SECONDS: u32 = 600;

pub(crate) fn run(shell: &Shell, args: &[String]) -> Result<()> {
    let files = shell.read_dir("fuzz/targets")?;
    let names = files.iter().flat_map(|file| file.file_stem()?.to_str());
    let all: Vec<_> = names.collect();
    let (seconds, wanted) = match args.split_last().map(|(last, rest)| (last.parse(), rest)) {
        Some((Ok(seconds @ 1..), rest)) => (seconds, rest),
        _ => (SECONDS, args),
    };
    let targets = match wanted {
        [] => all,
        [name] if all.contains(&name.as_str()) => vec![name.as_str()],
        _ => bail!("usage: cargo xtask fuzz [{}] [SECONDS]", all.join(" | ")),
    };
    tools::cxx(shell).context("libFuzzer is built from its source")?;
    let program = cargo_fuzz(shell)?;
    for target in targets {
        steps::timed("fuzz", target, || fuzz(shell, &program, target, seconds))?;
    }
    Ok(())
}

fn cargo_fuzz(shell: &Shell) -> Result<PathBuf> {
    if tools::has(shell, "cargo-fuzz") {
        return Ok("cargo-fuzz".into());
    }
    let folder = tools::installed(shell, "cargo-fuzz", CARGO_FUZZ, |folder| {
        // It only starts Cargo, so optimising it would gain nothing.
        Ok(cmd!(
            shell,
            "cargo install {CARGO_FUZZ} --locked --debug --root {folder}"
        )
        .run()?)
    })?;
    Ok(folder.join("bin/cargo-fuzz"))
}

/// The corpus stays under `target/`, so each run goes on from the last.
fn fuzz(shell: &Shell, program: &Path, target: &str, seconds: u32) -> Result<()> {
    let folder = tools::target_dir(shell).join("fuzz");
    let corpus = shell.create_dir(folder.join("corpus").join(target))?;
    let findings = shell.create_dir(folder.join("findings").join(target))?;
    let host = toolchain::host(shell)?;
    cmd!(shell, "{program} build {target} --dev --target {host}")
        .args(["--features", LIBFUZZER_FEATURE, "--codegen-units=16"])
        .env("CARGO_TARGET_DIR", &folder)
        // Higher levels cost more time in the build than they win in ten minutes.
        .env("CARGO_PROFILE_DEV_OPT_LEVEL", "1")
        .env("RUSTC_BOOTSTRAP", "1")
        .env("RUSTFLAGS", sanitize::EXACT_BLOCKS)
        .run()?;
    let fuzzer = folder.join(host).join("debug").join(target);
    cmd!(shell, "{fuzzer} {corpus}")
        .arg(format!("-max_total_time={seconds}"))
        .arg(format!("-artifact_prefix={}/", findings.display()))
        // The timeout is for one input, and allows for a busy machine.
        .args(["-timeout=120", "-print_final_stats=1"])
        // Otherwise the largest cases take nearly all the time.
        .arg("-entropic_scale_per_exec_time=1")
        .env("TENSOR_FUZZ_CORPUS", &corpus)
        .run()
        .with_context(|| {
            let (findings, fuzzer) = (findings.display(), fuzzer.display());
            format!("the input is in {findings}: give it to {fuzzer} to repeat the fault")
        })
}
