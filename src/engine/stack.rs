//! More stack for sources that read each other.

/// Runs `work` on more stack if the caller's is low. A source calls on those that it reads, so a long chain of
/// them is deep, and the thread is the host's.
pub(crate) fn grown<T>(work: impl FnOnce() -> T) -> T {
    const LOW: usize = 512 * 1024;
    const MORE: usize = 4 * 1024 * 1024;
    stacker::maybe_grow(LOW, MORE, work)
}

/// [`grown`], for each poll of `work`.
pub(crate) fn growing<F: Future + Unpin>(mut work: F) -> impl Future<Output = F::Output> {
    std::future::poll_fn(move |context| grown(|| std::pin::Pin::new(&mut work).poll(context)))
}
