//! The native half of the Python package. Its interface is private, and typed in `_native.pyi`.
//!
//! Invariant: the core is polled and dropped without the interpreter's lock wherever it can wait for a thread,
//! since any of its threads may be waiting for that lock.

mod call;
mod engine;
mod errors;
mod host;
mod objects;
mod process;
mod turn;
mod values;

/// Copying data is thousands of small allocations, which the system's allocator makes slowly in a host's heap.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[pyo3::pymodule]
mod _native {
    use std::ffi::OsString;
    use std::io::Write;
    use std::path::PathBuf;

    use pyo3::prelude::*;

    #[pymodule_export]
    use crate::{
        call::{Call, Lane},
        engine::{Engine, Run},
        host::Reply,
        process::{after_fork, before_exit},
        turn::Assembly,
    };

    #[pymodule_export]
    const VERSION: &str = env!("CARGO_PKG_VERSION");

    #[pyfunction]
    fn check(py: Python<'_>, path: PathBuf) -> PyResult<Bound<'_, PyAny>> {
        Ok(pythonize::pythonize(py, &py.detach(|| promptplan::check(path)))?)
    }

    #[pyfunction]
    fn build(py: Python<'_>, path: PathBuf) -> PyResult<String> {
        py.detach(|| promptplan::build(path)).map_err(|error| crate::errors::from_core(py, &error))
    }

    #[pyfunction]
    fn main(py: Python<'_>, args: Vec<OsString>) -> u8 {
        py.detach(|| {
            let status = promptplan::run_command(args);
            // Only a Rust program does this by itself at its end.
            let _ = std::io::stdout().flush();
            status
        })
    }
}
