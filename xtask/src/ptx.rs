//! `cargo xtask ptx`: compiles the CUDA kernels to the PTX that tensor-cuda embeds.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::path::{Path, PathBuf};
use std::ptr;

use anyhow::{Context, Result, ensure};
use libloading::Library;
use xshell::{Shell, cmd};

use crate::tools::{self, target_dir};

pub(crate) const KERNELS: &str = "crates/tensor-cuda/kernels";

/// The oldest compiler of CUDA 12, because a driver refuses PTX newer than itself.
const NVRTC_WHEEL: &str = "nvidia-cuda-nvrtc-cu12==12.0.140";
const PTXAS_WHEEL: &str = "nvidia-cuda-nvcc-cu12==12.9.86";

/// Maxwell is the oldest architecture of CUDA 12. Contraction and flushing would change values.
const OPTIONS: [&str; 5] = [
    "-arch=compute_50",
    "-std=c++17",
    "-default-device",
    "--fmad=false",
    "--ftz=false",
];

pub(crate) fn run(shell: &Shell, args: &[String]) -> Result<()> {
    ensure!(args.is_empty(), "usage: cargo xtask ptx");
    for (path, ptx) in compile_all(shell)? {
        println!("{:>8} bytes  {}", ptx.len(), path.display());
        shell.write_file(path, ptx)?;
    }
    Ok(())
}

/// Fails unless the committed PTX is what its source compiles to, and assembles for old and new GPUs.
pub(crate) fn check(shell: &Shell) -> Result<()> {
    let ptxas = install(shell, PTXAS_WHEEL)?.join("cuda_nvcc/bin/ptxas");
    let cubin = target_dir(shell).join("tools/check.cubin");
    for (path, ptx) in compile_all(shell)? {
        ensure!(
            shell
                .read_file(&path)
                .is_ok_and(|committed| committed == ptx),
            "{} does not match its source: run `cargo xtask ptx`",
            path.display()
        );
        for arch in ["sm_50", "sm_90", "sm_120"] {
            cmd!(
                shell,
                "{ptxas} --warning-as-error -arch={arch} {path} -o {cubin}"
            )
            .quiet()
            .run()?;
        }
        println!("{} matches its source and assembles", path.display());
    }
    Ok(())
}

/// The `.cu` files, each of which becomes a module.
pub(crate) fn sources(shell: &Shell) -> Result<Vec<PathBuf>> {
    let mut paths = shell.read_dir(KERNELS)?;
    paths.retain(|path| path.extension().is_some_and(|extension| extension == "cu"));
    Ok(paths)
}

/// Each module's PTX, with the path where it belongs.
fn compile_all(shell: &Shell) -> Result<Vec<(PathBuf, String)>> {
    let nvrtc = Nvrtc::open(&install(shell, NVRTC_WHEEL)?.join("cuda_nvrtc/lib"))?;
    let include = format!("-I{}", shell.current_dir().join(KERNELS).display());
    let options = [&OPTIONS[..], &[&include]].concat();
    let compile = |source: &PathBuf| {
        let name = source.file_name().context("a source has no name")?;
        let ptx = nvrtc.compile(&name.to_string_lossy(), &shell.read_file(source)?, &options)?;
        Ok((
            Path::new(KERNELS)
                .join("ptx")
                .join(name)
                .with_extension("ptx"),
            ptx,
        ))
    };
    sources(shell)?.iter().map(compile).collect()
}

/// Unpacks one of NVIDIA's wheels under the target directory, once, and returns its `nvidia` folder.
fn install(shell: &Shell, wheel: &str) -> Result<PathBuf> {
    let folder = tools::installed(shell, &wheel.replace("==", "-"), wheel, |folder| {
        let remedy = "install Python 3 with pip (Debian's `python3-pip`)";
        tools::require(shell, "python3 -m pip", remedy)?;
        cmd!(
            shell,
            "python3 -m pip install --quiet --no-deps --target {folder} {wheel}"
        )
        .run()
        .context("NVIDIA's wheels are for Linux, and come from PyPI")
    })?;
    Ok(folder.join("nvidia"))
}

type Program = *mut c_void;
type Strings = *const *const c_char;
type Create = unsafe extern "C" fn(
    *mut Program,
    *const c_char,
    *const c_char,
    c_int,
    Strings,
    Strings,
) -> c_int;
type Compile = unsafe extern "C" fn(Program, c_int, Strings) -> c_int;
type Query<T> = unsafe extern "C" fn(Program, *mut T) -> c_int;
type Destroy = unsafe extern "C" fn(*mut Program) -> c_int;

/// NVIDIA's run-time compiler, which needs no GPU.
struct Nvrtc {
    compiler: Library,
    /// The compiler opens this by name, and finds it because it is loaded already.
    _builtins: Library,
}

impl Nvrtc {
    fn open(folder: &Path) -> Result<Self> {
        let open = |name: &str| {
            // SAFETY: NVIDIA's libraries ask nothing of the process that loads them.
            unsafe { Library::new(folder.join(name)) }
                .with_context(|| format!("cannot load {name} from {}", folder.display()))
        };
        Ok(Self {
            _builtins: open("libnvrtc-builtins.so.12.0")?,
            compiler: open("libnvrtc.so.12")?,
        })
    }

    fn compile(&self, name: &str, source: &str, options: &[&str]) -> Result<String> {
        let (c_name, source) = (CString::new(name)?, CString::new(source)?);
        let options: Vec<_> = options
            .iter()
            .copied()
            .map(CString::new)
            .collect::<Result<_, _>>()?;
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        let mut program = ptr::null_mut();
        // SAFETY: the signatures are those of `nvrtc.h`, the strings outlive the calls, and the
        // program is used only between its creation and its destruction.
        unsafe {
            let create = self.compiler.get::<Create>("nvrtcCreateProgram")?;
            let none = ptr::null();
            let status = create(
                &mut program,
                source.as_ptr(),
                c_name.as_ptr(),
                0,
                none,
                none,
            );
            ensure!(status == 0, "NVRTC cannot read {name}: error {status}");
            let compile = self.compiler.get::<Compile>("nvrtcCompileProgram")?;
            let status = compile(program, options.len() as c_int, options.as_ptr());
            let (log, ptx) = (self.text(program, "ProgramLog"), self.text(program, "PTX"));
            self.compiler.get::<Destroy>("nvrtcDestroyProgram")?(&mut program);
            let log = log?;
            ensure!(
                status == 0 && log.is_empty(),
                "{name} does not compile cleanly:\n{log}"
            );
            ptx
        }
    }

    /// Calls `nvrtcGet{what}Size` and `nvrtcGet{what}`.
    ///
    /// # Safety
    ///
    /// `program` is live, and `what` is `PTX` or `ProgramLog`.
    unsafe fn text(&self, program: Program, what: &str) -> Result<String> {
        let mut size = 0;
        // SAFETY: the signatures are those of `nvrtc.h`, and the buffer has the size asked for.
        unsafe {
            let measure = self
                .compiler
                .get::<Query<usize>>(format!("nvrtcGet{what}Size"))?;
            ensure!(measure(program, &mut size) == 0, "NVRTC has no {what}");
            let mut bytes = vec![0; size + 1];
            let fetch = self.compiler.get::<Query<u8>>(format!("nvrtcGet{what}"))?;
            ensure!(
                fetch(program, bytes.as_mut_ptr()) == 0,
                "NVRTC has no {what}"
            );
            Ok(CStr::from_bytes_until_nul(&bytes)?.to_str()?.to_owned())
        }
    }
}
