//! The pure runtime: a plan, values, a time and a conversation's state give an assembly.
//!
//! The runtime does no I/O, reads no clock and starts no thread, so it also builds for WebAssembly.

// The engine and the tools use parts of this layer that `Assembler` does not.
#![cfg_attr(not(feature = "cli"), allow(dead_code, unused_imports))]

pub(crate) mod assemble;
mod assembler;
pub(crate) mod assembly;
pub(crate) mod block_status;
pub(crate) mod call;
pub(crate) mod conversation;
pub(crate) mod data;
pub(crate) mod edits;
pub(crate) mod error;
pub(crate) mod framework;
mod generational_cache;
pub(crate) mod guard;
pub(crate) mod history;
mod host_tools;
pub(crate) mod json_text;
pub(crate) mod limits;
pub(crate) mod long_integers;
pub(crate) mod message;
#[cfg(any(feature = "http", feature = "cli"))]
pub(crate) mod percent;
pub(crate) mod providers;
pub(crate) mod review;
pub(crate) mod signing;
pub(crate) mod suggest;
pub(crate) mod template;
pub(crate) mod time;
pub(crate) mod tokens;
pub(crate) mod wording;

pub use assembler::{Assembler, Outcome};
