//! Replacing a file so that a failure leaves the old one whole.

use alloc::format;
use core::sync::atomic::{AtomicUsize, Ordering};
use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::{Path, PathBuf};

use super::write_error;
use crate::Error;

/// Gives `path` the contents that `write` produces, all or nothing.
pub(crate) fn replace<E: From<Error>>(
    path: &Path,
    write: impl FnOnce(&mut dyn Write) -> Result<(), E>,
) -> Result<(), E> {
    let failed = |cause| E::from(write_error(path.display(), cause));
    // A rename asks only the directory's permission, so opening is what respects a read-only file.
    let permissions = match File::options().write(true).open(path) {
        Ok(mut old) => {
            let metadata = old.metadata().map_err(failed)?;
            if !metadata.is_file() {
                // A pipe or a device has no contents to keep, and must stay what it is.
                return write(&mut old);
            }
            Some(metadata.permissions())
        }
        Err(error) if error.kind() == ErrorKind::NotFound => None,
        Err(error) => return Err(failed(error)),
    };
    let target = follow_links(path);
    let is_replacing = permissions.is_some();
    if is_replacing && target != path && !target.exists() {
        // `/dev/fd/N` can lead to such a file. Writing it in place would change its mappings.
        let cause = "the file that it leads to has no name, so it can't be replaced";
        return Err(write_error(path.display(), cause).into());
    }
    let (mut temporary, mut file) = create_beside(&target).map_err(failed)?;
    if let Some(permissions) = permissions {
        file.set_permissions(permissions).map_err(failed)?;
    }
    write(&mut file)?;
    if is_replacing {
        // Or the rename could reach the disk before the data, and a power cut would lose both files.
        file.sync_all().map_err(failed)?;
    }
    drop(file);
    fs::rename(&temporary.path, &target).map_err(failed)?;
    temporary.is_renamed = true;
    Ok(())
}

/// Where `path` leads, whether or not a file is there yet, so that a link stays a link.
fn follow_links(path: &Path) -> PathBuf {
    /// Opening has refused a loop already. This ends one that was made since.
    const MAX_LINKS: usize = 64;
    let mut path = path.to_path_buf();
    for _ in 0..MAX_LINKS {
        let Ok(next) = fs::read_link(&path) else {
            break;
        };
        path.pop();
        path.push(next);
    }
    path
}

/// A file that is removed after an error or a panic.
struct Temporary {
    path: PathBuf,
    is_renamed: bool,
}

impl Drop for Temporary {
    fn drop(&mut self) {
        if !self.is_renamed {
            // The first error is the one to report.
            let _ = fs::remove_file(&self.path);
        }
    }
}

/// A new file in the directory of `target`, since a rename can't cross file systems.
fn create_beside(target: &Path) -> io::Result<(Temporary, File)> {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let directory = target.parent().unwrap_or(target);
    loop {
        let count = COUNT.fetch_add(1, Ordering::Relaxed);
        let path = directory.join(format!(".tensor-{}-{count}.tmp", std::process::id()));
        match File::create_new(&path) {
            Ok(file) => {
                let is_renamed = false;
                return Ok((Temporary { path, is_renamed }, file));
            }
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(error),
        }
    }
}
