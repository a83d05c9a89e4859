//! The typed assembly plan: the contract between the compiler and the runtime.

mod escaping;

pub(crate) use escaping::{Delimiters, Key, Step};
