//! The limits of the command and the server. The limits of the lower layers are re-exported.

pub(crate) use crate::compiler::limits::*;
pub(crate) use crate::engine::limits::*;

/// Bytes of JSON in the data of one request, on the command line.
pub(crate) const DATA_BYTES: usize = 128 * MIB;
/// Bytes in the transcript of `replay`.
pub(crate) const TRANSCRIPT_BYTES: usize = 128 * MIB;
/// Bytes in the body of one request to the server.
#[cfg(feature = "server")]
pub(crate) const REQUEST_BYTES: usize = 32 * MIB;
/// The default bound on the server's live runs.
#[cfg(feature = "server")]
pub(crate) const LIVE_RUNS: usize = 250_000;
/// The default bound on the memory of the server's live runs, in bytes.
#[cfg(feature = "server")]
pub(crate) const RUN_BYTES: usize = 256 * MIB;
