//! Keys. Invariant: two fetches share a cache key only if they would ask the same question.

use std::sync::Arc;

use super::drivers::Question;
use super::{Arguments, Hash, SharedValue};
use crate::plan::Driver;
use crate::runtime::assemble::{LiveSource, Program};
use crate::runtime::error::Error;
use crate::runtime::template::ValueExt;

/// A hash as the key of a table, which need not hash all of it again.
#[derive(Clone, Copy, Eq)]
pub(super) struct Key(pub Hash);

impl PartialEq for Key {
    fn eq(&self, other: &Key) -> bool {
        self.0.as_bytes() == other.0.as_bytes()
    }
}

impl std::hash::Hash for Key {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.as_bytes().first_chunk().copied().map_or(0, u64::from_le_bytes));
    }
}

/// One hash of several. The `purpose` keeps hashes of different things apart.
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
        hasher
            .update(&(name.len() as u64).to_le_bytes())
            .update(name.as_bytes())
            .update(value.hash()?.as_bytes());
    }
    Ok(hasher.finalize())
}

/// A fetch's key within one run, where the time is fixed: the source's definition and its arguments.
pub(super) fn run_key(live: &LiveSource, args: &Arguments) -> Result<Hash, Error> {
    if args.is_empty() { Ok(live.digest) } else { hash_arguments(live, args) }
}

/// A fetch's key between runs: the definition, the [`keyed_arguments`] and the question.
pub(super) fn cache_key(
    program: &Program,
    live: &LiveSource,
    run_key: Hash,
    args: &Arguments,
    question: &Question,
) -> Result<Hash, Error> {
    let Some(question) = question.hash()? else { return Ok(run_key) };
    let args = if live.source.version.is_some() {
        hash_arguments(live, keyed_arguments(program, live, args))?
    } else {
        run_key
    };
    Ok(combine("question", [args, question]))
}

/// The arguments that are in the cache key by value.
///
/// Under a `version`, a fetched record or list counts only by what the driver prints of it, so that a change to
/// its other fields causes no fetch. What a host's function reads of one cannot be seen, so there all of it counts.
pub(super) fn keyed_arguments<'a>(
    program: &'a Program,
    live: &'a LiveSource,
    args: &'a Arguments,
) -> impl Iterator<Item = &'a (String, Arc<SharedValue>)> {
    let source = &live.source;
    let counts_by_print =
        source.version.is_some() && !matches!(source.driver, Driver::Host | Driver::Value(_));
    let is_fetched = |name: &str| {
        let declared = source.args.iter().find(|arg| arg.name == name);
        let template = declared.and_then(|arg| program.template(arg.value).ok());
        template
            .is_some_and(|template| template.reads.iter().any(|read| program.plan.sources.contains_key(read)))
    };
    args.iter().filter(move |(name, datum)| {
        let value = &datum.value;
        !(counts_by_print && (value.has_fields() || value.list().is_some()) && is_fetched(name))
    })
}
