//! Drives one of the core's futures from Python: in place while that is quick, and otherwise on a lane.

use parking_lot::Mutex;
use std::collections::HashMap;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, Waker};
use std::time::{Duration, Instant};

use promptplan::{Assembly, Error};
use pyo3::prelude::*;
use pythonize::pythonize;
use serde_json::Value as Json;
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::AbortHandle;

use crate::host::{Panicked, catching, notify};
use crate::process::{Local, is_exiting, visit};
use crate::{errors, turn};

/// How long a call may compute on an event loop's thread.
const QUICK: Duration = Duration::from_millis(2);
/// How often a blocked thread looks for Ctrl-C.
const SIGNAL_CHECKS: Duration = Duration::from_millis(50);

/// The runtime behind one event loop, or behind all blocking calls. The core shares a fetch only within a
/// runtime, so no caller ever waits on a loop that is not its own, which may be blocked or gone.
#[pyclass(frozen, module = "promptplan._native")]
pub struct Lane(Local<Workers>);

struct Workers {
    handle: Handle,
    runtime: Option<Runtime>,
}

impl Drop for Workers {
    /// A worker may be waiting for the interpreter, which we hold.
    fn drop(&mut self) {
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

#[pymethods]
impl Lane {
    #[new]
    fn new(py: Python<'_>) -> PyResult<Lane> {
        let runtime =
            Builder::new_multi_thread().worker_threads(2).thread_name("promptplan").enable_all().build();
        let runtime =
            runtime.map_err(|error| errors::new(py, "Setup", &format!("cannot start a runtime: {error}")))?;
        Ok(Lane(Local::new(Workers { handle: runtime.handle().clone(), runtime: Some(runtime) })))
    }
}

/// By prompt or source, the most data with which it has been quick since it last was not.
#[derive(Default)]
pub struct Paces(Mutex<HashMap<String, usize>>);

/// A call's place in [`Paces`].
pub struct Pace {
    pub paces: Arc<Paces>,
    pub name: String,
    pub weight: usize,
}

impl Pace {
    /// A first call never is, since it may have to load a tokenizer.
    fn is_likely_quick(&self) -> bool {
        self.paces.0.lock().get(&self.name).is_some_and(|known| self.weight / 2 <= *known)
    }

    fn note(self, spent: Duration) {
        let mut paces = self.paces.0.lock();
        if spent > QUICK {
            paces.remove(&self.name);
        } else {
            let known = paces.entry(self.name).or_default();
            *known = self.weight.max(*known);
        }
    }
}

pub enum Output {
    Assembly(Box<Assembly>),
    Json(Json),
    Answer(Box<promptplan::Answer>),
}

type Outcome = Result<Result<Output, Error>, Panicked>;

struct Work {
    future: Pin<Box<dyn Future<Output = Result<Output, Error>> + Send>>,
    pace: Option<Pace>,
    spent: Duration,
}

impl Work {
    fn poll(&mut self, context: &mut Context<'_>) -> Poll<Outcome> {
        let start = Instant::now();
        let polled = catching(|| self.future.as_mut().poll(context));
        self.spent += start.elapsed();
        if let Ok(Poll::Ready(Ok(_))) = polled
            && let Some(pace) = self.pace.take()
        {
            pace.note(self.spent);
        }
        polled.map_or_else(|panicked| Poll::Ready(Err(panicked)), |polled| polled.map(Ok))
    }
}

#[derive(Default)]
struct Progress {
    work: Option<Work>,
    task: Option<AbortHandle>,
    outcome: Option<Outcome>,
}

/// Either `wait` for it; or `advance` it, and `spawn` it if that did not finish it. Then take its `result`.
#[pyclass(frozen, module = "promptplan._native")]
pub struct Call(Local<Arc<Mutex<Progress>>>);

impl Call {
    pub fn new(
        pace: Option<Pace>,
        future: impl Future<Output = Result<Output, Error>> + Send + 'static,
    ) -> Call {
        let work = Some(Work { future: Box::pin(future), pace, spent: Duration::ZERO });
        Call(Local::new(Arc::new(Mutex::new(Progress { work, ..Progress::default() }))))
    }
}

/// Returns whether it is over. The lock is not held meanwhile, as the work may need the interpreter.
fn poll_here(progress: &Mutex<Progress>, workers: &Workers, waker: &Waker) -> bool {
    let Some(mut work) = progress.lock().work.take() else { return true };
    let _entered = workers.handle.enter();
    let Poll::Ready(outcome) = work.poll(&mut Context::from_waker(waker)) else {
        progress.lock().work = Some(work);
        return false;
    };
    progress.lock().outcome = Some(outcome);
    true
}

#[pymethods]
impl Call {
    /// Does what can be done at once, and returns whether that was all.
    fn advance(&self, py: Python<'_>, lane: &Lane) -> PyResult<bool> {
        let (progress, workers) = (self.0.get(py)?, lane.0.get(py)?);
        let is_quick = |work: &Work| work.pace.as_ref().is_none_or(Pace::is_likely_quick);
        let starts_here = progress.lock().work.as_ref().is_some_and(is_quick) || is_exiting();
        Ok(starts_here && py.detach(|| poll_here(progress, workers, Waker::noop())))
    }

    /// Does the rest on the lane, and then calls `done` from there.
    fn spawn(&self, py: Python<'_>, lane: &Lane, done: Py<PyAny>) -> PyResult<()> {
        let (progress, workers) = (self.0.get(py)?, lane.0.get(py)?);
        let work = progress.lock().work.take().filter(|_| !is_exiting());
        let mut work = work.ok_or_else(|| errors::new(py, "Setup", "the interpreter is exiting"))?;
        let shared = progress.clone();
        let task = workers.handle.spawn(async move {
            let outcome = poll_fn(move |context| work.poll(context)).await;
            shared.lock().outcome = Some(outcome);
            visit(move |py| notify(py, done.call0(py)));
        });
        progress.lock().task = Some(task.abort_handle());
        Ok(())
    }

    /// Blocks this thread, and no other, until it is over or a signal's handler raises.
    fn wait(&self, py: Python<'_>, lane: &Lane) -> PyResult<()> {
        let (progress, workers) = (self.0.get(py)?, lane.0.get(py)?);
        let (mut parker, unparker) = parking::pair();
        let waker = Waker::from(unparker);
        while !py.detach(|| poll_here(progress, workers, &waker)) {
            // A parker can be sent to another thread, but not shared.
            let parker = &mut parker;
            py.detach(move || parking::Parker::park_timeout(parker, SIGNAL_CHECKS));
            py.check_signals()?;
            self.0.get(py)?;
        }
        Ok(())
    }

    /// Ends the fetches that nobody else waits for.
    fn cancel(&self, py: Python<'_>) {
        if let Ok(progress) = self.0.get(py) {
            let left = std::mem::take(&mut *progress.lock());
            py.detach(move || {
                left.task.iter().for_each(AbortHandle::abort);
                drop(left);
            });
        }
    }

    fn result<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        let outcome = self.0.get(py)?.lock().outcome.take();
        match outcome.ok_or_else(|| errors::new(py, "Setup", "the call has no result"))? {
            Ok(Ok(Output::Assembly(assembly))) => Ok(Bound::new(py, turn::Assembly(*assembly))?.into_any()),
            Ok(Ok(Output::Answer(answer))) => turn::through_json(
                py,
                &(&answer, answer.usage.map(|usage| usage.span_attributes()).unwrap_or_default()),
            ),
            Ok(Ok(Output::Json(json))) => Ok(pythonize(py, &json)?),
            Ok(Err(error)) => Err(errors::from_core(py, &error)),
            Err(panicked) => Err(panicked.into_error(py)),
        }
    }
}
