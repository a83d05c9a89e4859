//! Sources, their drivers and their caches.

mod cached_asks;
mod drivers;
#[cfg(unix)]
mod exec;
mod failures;
mod fan_out;
mod files;
pub mod host;
#[cfg(feature = "http")]
pub mod http;
mod interleavings;
mod invalidation;
mod keeping;
#[cfg(feature = "mcp")]
mod mcp;
#[cfg(feature = "http")]
mod oracle;
#[cfg(feature = "http")]
mod questions;
mod readers;
#[cfg(feature = "redis")]
mod redis;
#[cfg(feature = "http")]
mod responses;
mod runs;
mod runtimes;
#[cfg(all(unix, feature = "http"))]
mod secrets;
pub mod spans;
