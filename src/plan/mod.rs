//! The typed assembly plan: the contract between the compiler and the runtime.

mod escaping;
mod model;

pub(crate) use escaping::{Delimiters, Key, Step};
pub use model::Api;
pub(crate) use model::Model;
