//! Derives cache keys. Invariant: two fetches share a cache key only if they would run the same query.

use std::sync::Arc;

use super::drivers::DriverQuery;
use super::{FetchArgs, Hash, SharedValue};
use crate::plan::Driver;
use crate::runtime::assemble::{LiveSource, Program};
use crate::runtime::error::Error;
use crate::runtime::template::ValueExt;

/// A hash used as a map key. The map takes its first eight bytes rather than hashing all of it again.
#[derive(Clone, Copy, Eq)]
pub(super) struct HashKey(pub Hash);

impl PartialEq for HashKey {
    fn eq(&self, other: &HashKey) -> bool {
        self.0.as_bytes() == other.0.as_bytes()
    }
}

impl std::hash::Hash for HashKey {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.as_bytes().first_chunk().copied().map_or(0, u64::from_le_bytes));
    }
}

/// Combines hashes into one, with `purpose` for domain separation.
pub(super) fn combine(purpose: &str, hashes: impl IntoIterator<Item = Hash>) -> Hash {
    let mut hasher = blake3::Hasher::new();
    hasher.update(purpose.as_bytes()).update(&[0]);
    for hash in hashes {
        hasher.update(hash.as_bytes());
    }
    hasher.finalize()
}

fn hash_arguments<'a>(
    live: &LiveSource,
    args: impl IntoIterator<Item = &'a (String, Arc<SharedValue>)>,
) -> Result<Hash, Error> {
    let mut hasher = blake3::Hasher::new_keyed(live.digest.as_bytes());
    for (name, value) in args {
        hasher.update(&(name.len() as u64).to_le_bytes()).update(name.as_bytes());
        hasher.update(value.hash()?.as_bytes());
    }
    Ok(hasher.finalize())
}

/// A fetch's key within one run, where the time is fixed: the source's definition and its arguments.
pub(super) fn run_key(live: &LiveSource, args: &FetchArgs) -> Result<Hash, Error> {
    if args.is_empty() { Ok(live.digest) } else { hash_arguments(live, args) }
}

/// A fetch's key across runs: the source's definition, the [`keyed_arguments`] and the query.
pub(super) fn cache_key(
    program: &Program,
    live: &LiveSource,
    run_key: Hash,
    args: &FetchArgs,
    query: &DriverQuery,
) -> Result<Hash, Error> {
    let Some(query) = query.hash()? else { return Ok(run_key) };
    let args = if live.source.version.is_some() {
        hash_arguments(live, keyed_arguments(program, live, args))?
    } else {
        run_key
    };
    Ok(combine("query", [args, query]))
}

/// The arguments that are in the cache key by value.
///
/// If the source has a `version`, an argument that is a fetched record or list is left out. It counts only through
/// what the driver prints into the query, so a change to its other fields causes no fetch. A host's function could
/// read any field, so all its arguments count.
pub(super) fn keyed_arguments<'a>(
    program: &'a Program,
    live: &'a LiveSource,
    args: &'a FetchArgs,
) -> impl Iterator<Item = &'a (String, Arc<SharedValue>)> {
    let source = &live.source;
    let counts_by_print =
        source.version.is_some() && !matches!(source.driver, Driver::Host | Driver::Value(_));
    let is_fetched = |name: &str| {
        let declared = source.args.iter().find(|arg| arg.name == name);
        let reads = declared.and_then(|arg| program.template(arg.value).ok()).map(|template| &template.reads);
        reads.is_some_and(|reads| reads.iter().any(|read| program.plan.sources.contains_key(read)))
    };
    args.iter().filter(move |(name, shared)| {
        let value = &shared.value;
        !(counts_by_print && (value.has_fields() || value.list().is_some()) && is_fetched(name))
    })
}
