//! Runs the engine's tasks: on the caller's Tokio runtime if there is one, and otherwise on a shared runtime.

use std::sync::OnceLock;
use std::task::{Context, Poll, Waker};
use std::thread;

use tokio::runtime::{Builder, Handle, Runtime};
use tokio::task::JoinHandle;

use super::setup_error;
use crate::runtime::error::Error;

/// The shared runtime of one process. A fork inherits no threads, so each forked process links its own to the chain.
struct ProcessRuntime {
    process: u32,
    runtime: Result<Runtime, String>,
    forked: OnceLock<Box<ProcessRuntime>>,
}

pub(crate) fn shared_runtime() -> Result<&'static Runtime, Error> {
    static FIRST: OnceLock<Box<ProcessRuntime>> = OnceLock::new();
    let process = std::process::id();
    let start = || {
        let workers = thread::available_parallelism().map_or(1, usize::from).clamp(2, 8);
        let runtime = Builder::new_multi_thread()
            .worker_threads(workers)
            .thread_name("promptplan")
            .enable_all()
            .build();
        let runtime = runtime.map_err(|error| format!("cannot start a runtime: {error}"));
        Box::new(ProcessRuntime { process, runtime, forked: OnceLock::new() })
    };
    let mut shared_runtime = FIRST.get_or_init(start);
    while shared_runtime.process != process {
        shared_runtime = shared_runtime.forked.get_or_init(start);
    }
    shared_runtime.runtime.as_ref().map_err(setup_error)
}

/// Enters a Tokio runtime around each poll of `work`, so that any executor can poll it.
pub(crate) async fn with_runtime<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let handle =
        Handle::try_current().or_else(|_| shared_runtime().map(|runtime| runtime.handle().clone()))?;
    let mut work = std::pin::pin!(work);
    std::future::poll_fn(|context| {
        let _entered = handle.enter();
        work.as_mut().poll(context)
    })
    .await
}

/// Blocks the thread on `work`. Safe inside an async function too, since no task needs the blocked thread.
pub(crate) fn block_on<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let _entered = shared_runtime()?.enter();
    // Tokio's cooperative budget would never be refilled while this thread is blocked.
    let mut work = std::pin::pin!(tokio::task::unconstrained(work));
    // An executor's `block_on` panics when nested, and our caller may already be inside one.
    let (parker, unparker) = parking::pair();
    let waker = Waker::from(unparker);
    loop {
        match work.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(done) => return done,
            Poll::Pending => parker.park(),
        }
    }
}

/// Runs work that opens a pooled connection. A connection lives on the runtime that opened it, and the caller's
/// runtime may be blocked or idle by the time that another caller reuses the connection.
#[cfg(any(feature = "http", feature = "redis"))]
pub(crate) async fn on_shared_runtime<T: Send + 'static>(
    work: impl Future<Output = T> + Send + 'static,
) -> Result<T, Error> {
    let mut task = AbortOnDrop(shared_runtime()?.spawn(boxed(work)));
    (&mut task.0).await.map_err(|error| setup_error(error.to_string()))
}

/// Boxes a future to keep it out of its task's allocation. That allocation is over-aligned, so glibc cannot reuse it
/// for the next task once cache entries lie on both sides, and each entry would strand a future's worth of bytes.
pub(crate) fn boxed<F: Future>(work: F) -> std::pin::Pin<Box<F>> {
    Box::pin(work)
}

pub(crate) struct AbortOnDrop<T>(pub JoinHandle<T>);

impl<T> Drop for AbortOnDrop<T> {
    fn drop(&mut self) {
        self.0.abort();
    }
}
