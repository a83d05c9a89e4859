//! Runs work off the event loop, and reports its end to JavaScript.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;
use std::task::{Context, Poll, Waker};

use napi::bindgen_prelude::{Either, External, FnArgs, Function, Unknown};
use napi::threadsafe_function::ThreadsafeFunctionCallMode::NonBlocking;
use napi_derive::napi;
use serde::Serialize;
use tokio::runtime::{Builder, Runtime};
use tokio::task::AbortHandle;

use crate::failure::Failure;
use crate::json;

/// One for the process, so that all worker threads share it.
static RUNTIME: LazyLock<std::io::Result<Runtime>> = LazyLock::new(|| {
    let workers = std::thread::available_parallelism().map_or(1, usize::from).clamp(2, 8);
    Builder::new_multi_thread().worker_threads(workers).thread_name("promptplan").enable_all().build()
});

fn runtime() -> Result<&'static Runtime, Failure> {
    RUNTIME.as_ref().map_err(|error| Failure::setup(format!("cannot start a runtime: {error}")))
}

/// Called exactly once for a task, with a failure or else with a result and its handle.
/// It keeps the process alive till then.
pub type Done<'a> = Function<'a, Unknown<'static>, Unknown<'static>>;

/// A result, and what stays on this side.
pub struct Output<T> {
    pub json: String,
    /// With a guess at its size in bytes, which the collector cannot see.
    pub handle: Option<(T, usize)>,
}

impl Output<()> {
    pub fn plain(value: &impl Serialize) -> Result<Self, Failure> {
        Ok(Output { json: json::write(value)?, handle: None })
    }
}

type Outcome<T> = Result<Output<T>, Failure>;

/// Work under way. It is cancelled with its handle, as when its worker thread is terminated.
pub struct Task(AbortHandle);

impl Drop for Task {
    fn drop(&mut self) {
        self.0.abort();
    }
}

#[napi]
pub fn cancel(task: &External<Task>) {
    task.0.abort();
}

pub(crate) fn spawn<T: Send + 'static>(
    done: Done,
    work: impl Future<Output = Outcome<T>> + Send + 'static,
) -> napi::Result<External<Task>> {
    let runtime = runtime()?;
    let done = done.build_threadsafe_function::<Outcome<T>>().build_callback(|call| {
        Ok(FnArgs::from(match call.value {
            Ok(Output { json, handle }) => {
                let handle = handle.map(|(handle, bytes)| External::new_with_size_hint(handle, bytes));
                (None, Some(json), handle)
            }
            Err(failure) => (Some(failure.to_json().to_string()), None, None),
        }))
    })?;
    let work = runtime.spawn(work);
    let task = Task(work.abort_handle());
    runtime.spawn(async move {
        done.call(work.await.unwrap_or_else(|error| Err(Failure::setup(error))), NonBlocking);
    });
    Ok(External::new(task))
}

/// Does on this thread what can be done without waiting. If that gives a result, there is no task, and `done` is
/// never called.
pub(crate) fn start_here<T: Send + 'static>(
    done: Done,
    work: impl Future<Output = Outcome<T>> + Send + 'static,
) -> napi::Result<Either<Output<T>, External<Task>>> {
    let mut work = Box::pin(work);
    let _entered = runtime()?.enter();
    let task = match catch_unwind(AssertUnwindSafe(|| {
        work.as_mut().poll(&mut Context::from_waker(Waker::noop()))
    })) {
        Ok(Poll::Ready(Ok(output))) => return Ok(Either::A(output)),
        Ok(Poll::Ready(Err(failure))) => spawn::<T>(done, async { Err(failure) }),
        Ok(Poll::Pending) => spawn(done, work),
        Err(_) => spawn::<T>(done, async { Err(Failure::setup("the call panicked")) }),
    };
    task.map(Either::B)
}

/// For work that reads the disk or compiles, which must not hold up the runtime's few threads.
pub(crate) fn spawn_blocking<T: Send + 'static>(
    done: Done,
    work: impl FnOnce() -> Outcome<T> + Send + 'static,
) -> napi::Result<External<Task>> {
    spawn(done, async { tokio::task::spawn_blocking(work).await.map_err(Failure::setup)? })
}
