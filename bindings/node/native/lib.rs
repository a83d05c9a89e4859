//! The addon behind the `promptplan` package. `src/native.ts` declares its functions.
//!
//! Values cross as JSON text, which is parsed and written off the event loop unless that is quick. No other thread
//! ever holds a JavaScript value, only threadsafe functions, which turn inert when their worker ends.

pub mod engine;
mod failure;
pub mod host;
mod json;
mod pace;
pub mod run;
pub mod task;

use napi_derive::napi;

/// Copying data is thousands of small allocations, which the system's allocator makes slowly in a host's heap.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// Runs the `promptplan` command, and returns its exit status.
#[napi(catch_unwind)]
pub fn command(args: Vec<String>) -> u8 {
    promptplan::run_command(["promptplan".to_owned()].into_iter().chain(args).map(Into::into))
}
