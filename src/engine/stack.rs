//! Grows the stack on demand. Sources resolve each other recursively, and the host chose the thread's stack size.

/// Runs `work` on a new stack segment if the current one is nearly full.
pub(crate) fn with_stack<T>(work: impl FnOnce() -> T) -> T {
    const LOW: usize = 512 * 1024;
    const MORE: usize = 4 * 1024 * 1024;
    stacker::maybe_grow(LOW, MORE, work)
}

/// [`with_stack`], for each poll of `work`.
pub(crate) fn poll_with_stack<F: Future + Unpin>(mut work: F) -> impl Future<Output = F::Output> {
    std::future::poll_fn(move |context| with_stack(|| std::pin::Pin::new(&mut work).poll(context)))
}
