//! `cargo xtask gpu-bundle`: a folder that tests and benchmarks tensor-cuda on a machine that has a
//! GPU and no Rust toolchain.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde_json::Value;
use xshell::{Shell, cmd};

use crate::tools::{require, target_dir};

/// Small enough to send anywhere.
const LIMIT: u64 = 50_000_000;

const SCRIPT: &str = "xtask/gpu-bundle.sh";
const PEER: &str = "crates/tensor-cuda/benches/gpu/torch_peer.py";
const PYTHON_TESTS: &str = "crates/tensor-python/tests/gpu";

pub(crate) fn run(shell: &Shell, args: &[String]) -> Result<()> {
    ensure!(args.is_empty(), "usage: cargo xtask gpu-bundle");
    require(shell, "strip", "install binutils")?;
    let bundle = target_dir(shell).join("gpu-bundle");
    shell.remove_path(&bundle)?;
    shell.create_dir(&bundle)?;
    shell.copy_file(SCRIPT, bundle.join("run"))?;
    shell.copy_file(PEER, &bundle)?;

    let targets = "--package=tensor-cuda --tests --examples --bench=gpu";
    for artifact in build(shell, targets)? {
        let Some(program) = artifact["executable"].as_str() else {
            continue;
        };
        let folder = if artifact["target"]["kind"][0] == "bench" {
            "benches"
        } else if artifact["profile"]["test"] == true {
            "tests"
        } else {
            "examples"
        };
        let name = artifact["target"]["name"]
            .as_str()
            .context("a target has no name")?;
        copy_stripped(
            shell,
            program,
            &shell.create_dir(bundle.join(folder))?.join(name),
        )?;
    }

    if shell.path_exists(PYTHON_TESTS) {
        add_python(shell, &shell.create_dir(bundle.join("python"))?)?;
    } else {
        eprintln!("{PYTHON_TESTS} does not exist, so the bundle has no Python tests");
    }

    let size = size_of_tree(&bundle)?;
    ensure!(
        size < LIMIT,
        "the bundle has {size} bytes, above the limit of {LIMIT}"
    );
    println!(
        "{} has {:.1} MB; start its `run`",
        bundle.display(),
        size as f64 / 1e6
    );
    Ok(())
}

/// Adds the `tensor_bridge` module and its GPU tests.
fn add_python(shell: &Shell, folder: &Path) -> Result<()> {
    let _extension = shell.push_env("PYO3_BUILD_EXTENSION_MODULE", "1");
    let artifacts = build(shell, "--package=tensor-python --features=cuda --lib")?;
    let module = artifacts
        .iter()
        .rfind(|artifact| artifact["target"]["kind"][0] == "cdylib")
        .and_then(|artifact| artifact["filenames"][0].as_str())
        .context("tensor-python built no module")?;
    copy_stripped(shell, module, &folder.join("tensor_bridge.so"))?;
    for file in shell.read_dir(PYTHON_TESTS)? {
        if file.is_file() {
            shell.copy_file(file, folder)?;
        }
    }
    Ok(())
}

/// Builds in release mode, and returns Cargo's account of each artifact.
fn build(shell: &Shell, selection: &str) -> Result<Vec<Value>> {
    let build = cmd!(
        shell,
        "cargo build --release --message-format=json-render-diagnostics"
    );
    let messages = build.args(selection.split(' ')).read()?;
    let mut messages: Vec<Value> = messages
        .lines()
        .map(serde_json::from_str)
        .collect::<Result<_, _>>()?;
    messages.retain(|message| message["reason"] == "compiler-artifact");
    Ok(messages)
}

fn copy_stripped(shell: &Shell, from: &str, to: &Path) -> Result<()> {
    Ok(cmd!(shell, "strip -o {to} {from}").quiet().run()?)
}

fn size_of_tree(path: &Path) -> Result<u64> {
    if path.is_file() {
        return Ok(path.metadata()?.len());
    }
    fs::read_dir(path)?
        .map(|entry| size_of_tree(&entry?.path()))
        .sum()
}
