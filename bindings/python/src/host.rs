//! Calls to the host's Python functions.

use parking_lot::Mutex;
use std::panic::{AssertUnwindSafe, catch_unwind};

use promptplan::{Assembly, BoxError, Run};
use pyo3::prelude::*;
use pythonize::pythonize;
use serde_json::Value as Json;
use serde_json::value::RawValue;
use tokio::sync::oneshot;

use crate::errors::{self, Raised};
use crate::process::{Local, Visit, visit};
use crate::{turn, values};

const EXITING: &str = "the interpreter is exiting";

/// A run's context: a `promptplan._host.Caller`, with the functions and the loop and context to run them in.
pub struct Caller(pub Py<PyAny>);

pub async fn source(run: Run, name: String, args: Json) -> Result<Box<RawValue>, BoxError> {
    let described = (&args, run.times_in_arguments(&name, &args), run.added_arguments(&name));
    call(&run, "source", &name, |py| Ok(pythonize(py, &described)?)).await
}

pub async fn model(run: Run, name: String, assembly: Assembly) -> Result<String, BoxError> {
    let is_typed = assembly.output.is_some();
    let answer =
        call(&run, "model", &name, |py| Ok(Bound::new(py, turn::Assembly(assembly))?.into_any())).await?;
    match serde_json::from_str(answer.get()) {
        Ok(text) => Ok(text),
        Err(_) if is_typed => Ok(answer.get().to_owned()),
        Err(_) => Err("its function must return a string".into()),
    }
}

async fn call(
    run: &Run,
    method: &str,
    name: &str,
    argument: impl for<'py> FnOnce(Python<'py>) -> PyResult<Bound<'py, PyAny>>,
) -> Result<Box<RawValue>, BoxError> {
    let Caller(caller) = run.context().ok_or("it was called from outside Python")?;
    let (sender, receiver) = oneshot::channel();
    let start = |py: Python<'_>| {
        let reply = Reply { name: name.to_owned(), sender: Local::new(Mutex::new(Some(sender))) };
        caller.call_method1(py, method, (name, argument(py)?, reply))
    };
    let job = visit(|py| start(py).map_err(|error| Raised::new(py, error))).ok_or(EXITING)??;
    let mut job = Unfinished(Some(job));
    let outcome = receiver.await;
    job.0 = None;
    outcome.map_err(|_| "its function was dropped before it returned")?
}

/// Cancels the job when the core stops waiting for it.
struct Unfinished(Option<Py<PyAny>>);

impl Drop for Unfinished {
    fn drop(&mut self) {
        if let Some(job) = self.0.take() {
            visit(|py| notify(py, job.call_method0(py, "cancel")));
        }
    }
}

/// Reports a failure that has nobody to be raised to.
pub fn notify<T>(py: Python<'_>, outcome: PyResult<T>) {
    if let Err(error) = outcome {
        error.write_unraisable(py, None);
    }
}

/// Takes the outcome of one call of a host's function. Only the first counts.
#[pyclass(frozen, module = "promptplan._native")]
pub struct Reply {
    name: String,
    sender: Local<Mutex<Option<Sender>>>,
}

type Sender = oneshot::Sender<Result<Box<RawValue>, BoxError>>;

#[pymethods]
impl Reply {
    fn resolve(&self, value: &Bound<'_, PyAny>) -> PyResult<()> {
        self.send(value.py(), values::read(&self.name, value).map(|data| data.json))
    }

    fn reject(&self, error: Bound<'_, PyAny>) -> PyResult<()> {
        self.send(error.py(), Err(PyErr::from_value(error)))
    }
}

impl Reply {
    fn send(&self, py: Python<'_>, outcome: PyResult<Box<RawValue>>) -> PyResult<()> {
        let _visit = Visit::begin()?;
        let outcome = outcome.map_err(|error| Raised::new(py, error).into());
        let sender = self.sender.get(py).ok().and_then(|sender| sender.lock().take());
        if let Some(sender) = sender {
            // Nobody may be waiting any more.
            let _ = sender.send(outcome);
        }
        Ok(())
    }
}

/// Calls the host's clock or token counter, whose option is `name`.
pub fn call_hook<T>(name: &str, work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T, BoxError> {
    Ok(visit(|py| work(py).map_err(|error| Raised::new(py, error).in_hook(name))).ok_or(EXITING)??)
}

/// A bug in the core, caught so that the caller gets an error and does not wait for ever.
pub struct Panicked;

pub fn catching<T>(work: impl FnOnce() -> T) -> Result<T, Panicked> {
    catch_unwind(AssertUnwindSafe(work)).map_err(|_| Panicked)
}

impl Panicked {
    pub fn into_error(self, py: Python<'_>) -> PyErr {
        errors::new(py, "Setup", "promptplan has a bug")
    }
}
