//! Where our tasks run: on the caller's Tokio runtime if there is one, and otherwise on our own.

use std::sync::OnceLock;

use tokio::runtime::{Builder, Handle, Runtime};

use crate::error::{Error, ErrorKind};

fn own() -> Result<&'static Runtime, Error> {
    static RUNTIME: OnceLock<Result<Runtime, String>> = OnceLock::new();
    let start =
        || Builder::new_multi_thread().worker_threads(2).thread_name("promptplan").enable_all().build();
    let runtime = RUNTIME.get_or_init(|| start().map_err(|error| format!("cannot start a runtime: {error}")));
    runtime.as_ref().map_err(|cause| Error::new(ErrorKind::Setup, cause))
}

/// Makes sure that a runtime is at hand whenever `work` is polled, whichever executor polls it.
pub(crate) async fn ensure<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let handle = Handle::try_current().or_else(|_| own().map(|runtime| runtime.handle().clone()))?;
    let mut work = std::pin::pin!(work);
    std::future::poll_fn(|context| {
        let _entered = handle.enter();
        work.as_mut().poll(context)
    })
    .await
}

/// Works inside an async function too, since it never waits for the thread that it blocks.
pub(crate) fn block_on<T>(work: impl Future<Output = Result<T, Error>>) -> Result<T, Error> {
    let _entered = own()?.enter();
    // A task's budget of operations would never be refilled while its thread is blocked here.
    futures_executor::block_on(tokio::task::unconstrained(work))
}
