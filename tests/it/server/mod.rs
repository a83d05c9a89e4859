//! `promptplan serve`, as its callers and operators meet it.

mod access;
mod errors;
pub mod harness;
#[cfg(feature = "http")]
mod inspector;
#[cfg(feature = "http")]
mod ledger;
#[cfg(feature = "http")]
mod lifecycle;
mod routes;
mod runs;
