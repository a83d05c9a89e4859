//! Limits on sources, caches and the ledger. Re-exports the runtime's limits.

pub(crate) use crate::runtime::limits::*;

/// Bytes in a built plan.
pub(crate) const PLAN_BYTES: usize = 256 * MIB;
/// Bytes in a model's streamed response, in which each few characters come with an event's worth of JSON.
#[cfg(feature = "http")]
pub(crate) const STREAM_BYTES: usize = 128 * MIB;
/// Bytes in the id of a run, of a trace, or of a request that waits for its usage.
pub(crate) const RUN_ID_BYTES: usize = 256;
/// Items that one source's `each` may fetch.
pub(crate) const FAN_OUT_ITEMS: usize = 10_000;
/// Bytes of memory that the results of one source's `each` or `files` may take together.
pub(crate) const FAN_OUT_BYTES: usize = 256 * MIB;
/// Files that one `files` pattern may match.
pub(crate) const MATCHED_FILES: usize = 10_000;
/// Files and folders that are looked at to find them.
pub(crate) const SEARCHED_ENTRIES: usize = 100_000;
/// Values and keys in one YAML text, with its aliases written out.
pub(crate) const YAML_NODES: usize = 1_000_000;
/// The factor by which aliases may grow a YAML text.
pub(crate) const YAML_EXPANSION: usize = 100;
/// Pages in one list from an MCP server.
#[cfg(feature = "mcp")]
pub(crate) const LISTED_PAGES: usize = 1_000;
/// Connections to MCP servers that one engine keeps.
#[cfg(feature = "mcp")]
pub(crate) const SERVER_CONNECTIONS: usize = 256;
/// Subscriptions on one connection, past which no more resources get one.
#[cfg(feature = "mcp")]
pub(crate) const SERVER_SUBSCRIPTIONS: usize = 100;
/// The time for which a server may leave every request unanswered before its connection is replaced.
#[cfg(feature = "mcp")]
pub(crate) const SERVER_SILENCE: std::time::Duration = std::time::Duration::from_secs(60);
/// Invalidations that the journal retains. A cache entry that goes unread for this many is fetched again.
pub(crate) const JOURNAL_ENTRIES: usize = 10_000;
/// The default bound of the in-process cache, in bytes.
pub(crate) const CACHE_BYTES: u64 = 64 * MIB as u64;
/// The requests that a ledger keeps by default.
pub(crate) const LEDGER_REQUESTS: u64 = 20_000;
/// How long a ledger keeps a request by default.
pub(crate) const LEDGER_AGE: std::time::Duration = std::time::Duration::from_secs(90 * 86_400);
/// Bytes of earlier requests that a ledger keeps for comparison. Requests awaiting their usage get as many again.
pub(crate) const LEDGER_SHAPE_BYTES: usize = 64 * MIB;
/// Bytes of the latest summaries that an engine remembers, for retries.
pub(crate) const REMEMBERED_SUMMARY_BYTES: usize = 4 * MIB;
