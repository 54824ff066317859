//! The threads of a parallel copy.

use std::num::NonZero;
use std::sync::{Arc, LazyLock, Mutex, PoisonError};
use std::{mem, process, thread};

use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::extract::extract;

/// The argument `threads`, cut down to the number of cores.
#[derive(Clone, Copy)]
pub(crate) struct ThreadCount(usize);

impl ThreadCount {
    pub(crate) const ONE: Self = Self(1);
}

impl<'py> FromPyObject<'_, 'py> for ThreadCount {
    type Error = PyErr;

    fn extract(value: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        static CORES: LazyLock<usize> =
            LazyLock::new(|| thread::available_parallelism().map_or(1, NonZero::get));
        match extract::<isize>("threads", &value)? {
            count @ 1.. => Ok(Self(count.unsigned_abs().min(*CORES))),
            count => Err(PyValueError::new_err(format!(
                "threads must be at least 1, not {count}"
            ))),
        }
    }
}

/// A pool of that many threads, or none for the caller alone. The last one is kept for the next call.
///
/// Call it attached, so that no Python thread can fork while the lock is held.
pub(crate) fn pool(ThreadCount(count): ThreadCount) -> PyResult<Option<Arc<ThreadPool>>> {
    static LAST: Mutex<Option<(u32, Arc<ThreadPool>)>> = Mutex::new(None);
    if count == 1 {
        return Ok(None);
    }
    let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
    let pool = match last.take() {
        // A forked child, such as a data loader's worker, has none of its parent's threads.
        Some((owner, pool)) if owner != process::id() => {
            mem::forget(pool);
            None
        }
        Some((_, pool)) if pool.current_num_threads() == count => Some(pool),
        _ => None,
    };
    let build = || {
        ThreadPoolBuilder::new()
            .num_threads(count)
            .build()
            .map(Arc::new)
    };
    let pool = pool.map_or_else(build, Ok);
    let pool = pool.map_err(|error| PyOSError::new_err(error.to_string()))?;
    *last = Some((process::id(), pool.clone()));
    Ok(Some(pool))
}
