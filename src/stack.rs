//! Room for the parsers that we depend on, which recurse.

/// Only the pages that are touched are ever paid for.
const STACK_BYTES: usize = 256 * 1024 * 1024;

/// Runs `work` on a thread whose stack holds whatever our limits let through.
pub(crate) fn with_room<T: Send>(work: impl FnOnce() -> T + Send) -> Result<T, String> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES).spawn_scoped(scope, work);
        let thread = thread.map_err(|error| format!("cannot start a thread to compile on: {error}"))?;
        thread.join().map_err(|_| "the compiler crashed, which is a bug in promptplan".to_owned())
    })
}
