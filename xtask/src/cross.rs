//! `cargo xtask cross`: other processors, other systems, and the oldest supported compiler.

use anyhow::Result;
use xshell::{Cmd, Shell};

use crate::steps::{self, Step};
use crate::toolchain::{AARCH64, Need, Toolchain, WASM, WINDOWS, host};
use crate::tools::require;
use crate::workspace::{self, Package};

const EMBEDDED: &str = "thumbv7em-none-eabihf";

/// The parts of the standard library that a build may use, and Cargo's arguments for it.
const NO_STD: [(&str, &str); 3] = [
    ("core", "--package=tensor-core"),
    ("core,alloc", "--package=tensor-core --features=alloc"),
    (
        "core,alloc",
        "--package=tensor-interop --features=ndarray,tensor-core/serde",
    ),
];

const STEPS: [Step; 5] = [
    ("rust-version", rust_version),
    ("windows", windows),
    ("embedded", embedded),
    ("wasm", wasm),
    ("aarch64", aarch64),
];

pub(crate) fn run(shell: &Shell, wanted: &[String]) -> Result<()> {
    // Some warnings show only on one target, or on one compiler.
    let _strict = shell.push_env("RUSTFLAGS", "-D warnings");
    steps::run(shell, "cross", &STEPS, wanted)
}

/// The `cargo` of a toolchain that meets `need`.
fn cargo(shell: &Shell, need: Need) -> Result<Cmd<'_>> {
    Ok(Toolchain::with(shell, need)?.cargo(shell, "cross"))
}

fn rust_version(shell: &Shell, packages: &[Package]) -> Result<()> {
    // With a target named, as in the other steps, they all share the macros' builds.
    let build = cargo(shell, Need::Oldest)?.args(["build", "--target", &host(shell)?]);
    Ok(build.args(workspace::libraries(packages)).run()?)
}

fn windows(shell: &Shell, packages: &[Package]) -> Result<()> {
    let check = cargo(shell, Need::Target(WINDOWS))?.args(["check", "--target", WINDOWS]);
    Ok(check.args(workspace::libraries(packages)).run()?)
}

/// Checks the `no_std` crates. Where the target is not installed, its library is built from source.
fn embedded(shell: &Shell, _: &[Package]) -> Result<()> {
    let active = Toolchain::active(shell)?;
    for (library, selection) in NO_STD {
        let cargo = if active.has(shell, Need::Target(EMBEDDED)) {
            active.cargo(shell, "cross")
        } else {
            let cargo = cargo(shell, Need::Source)?.env("RUSTC_BOOTSTRAP", "1");
            cargo.arg(format!("-Zbuild-std={library}"))
        };
        let check = cargo.args(["check", "--no-default-features", "--target", EMBEDDED]);
        check.args(selection.split(' ')).run()?;
    }
    Ok(())
}

/// Builds every library but tensor-cuda, whose driver no browser can load.
fn wasm(shell: &Shell, packages: &[Package]) -> Result<()> {
    let portable = (packages.iter()).filter(|it| it.published && it.name != "tensor-cuda");
    let build = cargo(shell, Need::Target(WASM))?.args(["build", "--target", WASM]);
    Ok(build.args(workspace::select(portable)).run()?)
}

/// Runs the libraries' tests, the NEON kernels' among them, under emulation.
fn aarch64(shell: &Shell, packages: &[Package]) -> Result<()> {
    const GCC: &str = "aarch64-linux-gnu-gcc";
    const RUNNER: &str = "qemu-aarch64 -L /usr/aarch64-linux-gnu";
    let remedy = "install Debian's `qemu-user`, `gcc-aarch64-linux-gnu` and `libc6-dev-arm64-cross`, or your system's equivalents";
    require(shell, "qemu-aarch64", remedy)?;
    require(shell, GCC, remedy)?;
    let toolchain = Toolchain::with(shell, Need::Target(AARCH64))?;
    workspace::test_libraries(packages, AARCH64, || {
        (toolchain.cargo(shell, "cross"))
            .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", GCC)
            .env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_RUNNER", RUNNER)
            .env("TENSOR_EMULATED", "1")
            // Some tests start programs of their own: the examples, and a C compiler.
            .env("TENSOR_EXAMPLE_RUNNER", RUNNER)
            .env("CC", GCC)
    })
}
