//! Files to test with, and every way to open them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use tensor_core::{Dynamic, SharedTensor, Tensor};
use tensor_interop::file::Archive;
use tensor_interop::{Error, npy, npz, safetensors};

pub(crate) fn fixture(name: &str) -> Vec<u8> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files/fixtures");
    fs::read(folder.join(name)).unwrap()
}

/// Starts a program that was built with the tests, in the emulator if they run in one.
pub(crate) fn command(program: PathBuf) -> Command {
    let runner = std::env::var("TENSOR_EXAMPLE_RUNNER").unwrap_or_default();
    let mut words = runner
        .split_whitespace()
        .map(PathBuf::from)
        .chain([program]);
    let mut command = Command::new(words.next().unwrap());
    command.args(words);
    command
}

/// An empty directory, which is removed afterwards.
pub(crate) struct Folder(pub(crate) PathBuf);

impl Folder {
    pub(crate) fn new() -> Self {
        static COUNT: AtomicUsize = AtomicUsize::new(0);
        let (id, count) = (std::process::id(), COUNT.fetch_add(1, Ordering::Relaxed));
        let path = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("files-{id}-{count}"));
        fs::create_dir_all(&path).unwrap();
        Self(path)
    }

    pub(crate) fn put(&self, name: &str, bytes: impl AsRef<[u8]>) -> PathBuf {
        let path = self.0.join(name);
        fs::write(&path, bytes).unwrap();
        path
    }

    pub(crate) fn count(&self) -> usize {
        fs::read_dir(&self.0).unwrap().count()
    }
}

impl Drop for Folder {
    fn drop(&mut self) {
        let _ = fs::remove_dir_all(&self.0);
    }
}

pub(crate) fn open_npy(bytes: &[u8]) -> [Result<SharedTensor<Dynamic>, Error>; 4] {
    let folder = Folder::new();
    let path = folder.put("x.npy", bytes);
    [
        npy::load(&path).map(Tensor::into_shared),
        // SAFETY: nothing else knows of the file.
        unsafe { npy::map(&path) },
        npy::read(bytes).map(Tensor::into_shared),
        npy::from_bytes(bytes.to_vec()),
    ]
}

pub(crate) fn open_npz(bytes: &[u8]) -> [Result<Archive, Error>; 4] {
    let folder = Folder::new();
    let path = folder.put("x.npz", bytes);
    // SAFETY: nothing else knows of the file.
    let mapped = unsafe { npz::map(&path) };
    [
        npz::load(&path),
        mapped,
        npz::read(bytes),
        npz::from_bytes(bytes.to_vec()),
    ]
}

pub(crate) fn open_safetensors(bytes: &[u8]) -> [Result<Archive, Error>; 4] {
    let folder = Folder::new();
    let path = folder.put("x.safetensors", bytes);
    [
        safetensors::load(&path),
        // SAFETY: nothing else knows of the file.
        unsafe { safetensors::map(&path) },
        safetensors::from_bytes(bytes.to_vec()),
        safetensors::read(bytes),
    ]
}

/// An npy file of version 1 with this header, padded to 16 bytes as old writers did.
pub(crate) fn npy_file(header: &str, data: &[u8]) -> Vec<u8> {
    let len = (header.len() + 11).next_multiple_of(16) - 10;
    let header = format!("{header:0$}\n", len - 1);
    [
        b"\x93NUMPY\x01\x00",
        &(len as u16).to_le_bytes()[..],
        header.as_bytes(),
        data,
    ]
    .concat()
}

pub(crate) fn npy_header(descr: &str, shape: &str) -> String {
    format!("{{'descr': '{descr}', 'fortran_order': False, 'shape': {shape}}}")
}

pub(crate) fn safetensors_file(header: &str, data: &[u8]) -> Vec<u8> {
    [
        &(header.len() as u64).to_le_bytes(),
        header.as_bytes(),
        data,
    ]
    .concat()
}

/// The elements in logical order, whatever their dtype.
pub(crate) fn values(tensor: &SharedTensor<Dynamic>) -> Vec<f64> {
    tensor.cast::<f64>().unwrap().to_vec().unwrap()
}

pub(crate) const ZERO_TO_FIVE: [f64; 6] = [0.0, 1.0, 2.0, 3.0, 4.0, 5.0];

pub(crate) fn names(archive: &Archive) -> Vec<&str> {
    archive.entries().iter().map(|entry| entry.name()).collect()
}
