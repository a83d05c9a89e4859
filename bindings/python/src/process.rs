//! What keeps our threads and locks safe when the interpreter exits or the process forks.

use std::cell::Cell;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicUsize};
use std::time::{Duration, Instant};

use pyo3::exceptions::PySystemExit;
use pyo3::prelude::*;

use crate::errors;

/// How long an exit waits for Python code that we have called.
const EXIT_PATIENCE: Duration = Duration::from_secs(2);

static IS_EXITING: AtomicBool = AtomicBool::new(false);
static VISITS: AtomicUsize = AtomicUsize::new(0);
static FORKS: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static RUNS_EXIT: Cell<bool> = const { Cell::new(false) };
}

/// Held while we call Python code. An exiting interpreter kills any other thread that wants it, which aborts
/// the process if that thread has Rust frames, so the exit waits for these and no more are given out.
pub struct Visit {
    forks: usize,
}

impl Visit {
    /// `SystemExit` ends a daemon thread quietly, as the interpreter is about to.
    pub fn begin() -> PyResult<Visit> {
        VISITS.fetch_add(1, SeqCst);
        let visit = Visit { forks: FORKS.load(SeqCst) };
        if is_exiting() && !RUNS_EXIT.get() { Err(PySystemExit::new_err(())) } else { Ok(visit) }
    }
}

impl Drop for Visit {
    fn drop(&mut self) {
        if self.forks == FORKS.load(SeqCst) {
            VISITS.fetch_sub(1, SeqCst);
        }
    }
}

/// Calls into Python from any thread, unless it is too late for that.
pub fn visit<T>(work: impl FnOnce(Python<'_>) -> T) -> Option<T> {
    let _visit = Visit::begin().ok()?;
    Python::try_attach(work)
}

pub fn is_exiting() -> bool {
    IS_EXITING.load(SeqCst)
}

#[pyfunction]
pub fn before_exit(py: Python<'_>) {
    RUNS_EXIT.set(true);
    IS_EXITING.store(true, SeqCst);
    let deadline = Instant::now() + EXIT_PATIENCE;
    py.detach(|| {
        while VISITS.load(SeqCst) > 0 && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(1));
        }
    });
}

#[pyfunction]
pub fn after_fork() {
    FORKS.fetch_add(1, SeqCst);
    VISITS.store(0, SeqCst);
}

/// A value that rests on threads or locks, which a forked child must neither use nor drop.
pub struct Local<T> {
    value: Option<T>,
    forks: usize,
}

impl<T> Local<T> {
    pub fn new(value: T) -> Local<T> {
        Local { value: Some(value), forks: FORKS.load(SeqCst) }
    }

    pub fn is_inherited(&self) -> bool {
        self.forks != FORKS.load(SeqCst)
    }

    pub fn get(&self, py: Python<'_>) -> PyResult<&T> {
        let value = self.value.as_ref().filter(|_| !self.is_inherited());
        value.ok_or_else(|| {
            errors::new(py, "Setup", "a run cannot cross a fork; start a new one in this process")
        })
    }
}

impl<T> Drop for Local<T> {
    fn drop(&mut self) {
        if self.is_inherited() {
            std::mem::forget(self.value.take());
        }
    }
}
