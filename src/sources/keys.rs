//! Cache keys: a source's whole definition and all its arguments, so that no tenant can be left out.

use std::sync::Arc;

use super::resolver::Resolver;
use super::settle::Origin;
use super::{Datum, Hash};
use crate::assemble::LiveSource;
use crate::error::Error;
use crate::plan::Argument;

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

impl Resolver<'_> {
    /// `values` are those of the source's arguments, then its item and whatever else its fetch is given.
    pub(super) fn key(&self, live: &LiveSource, values: &[(String, Arc<Datum>)]) -> Result<Hash, Error> {
        let LiveSource { source, digest } = live;
        if values.is_empty() {
            return Ok(*digest);
        }
        let mut hasher = blake3::Hasher::new_keyed(digest.as_bytes());
        for (index, (name, value)) in values.iter().enumerate() {
            let by_keys =
                source.args.get(index).filter(|_| source.version.is_some()).map(|arg| self.by_keys(arg));
            let hash = by_keys.transpose()?.flatten().map_or_else(|| value.hash(), Ok)?;
            hasher.update(&(name.len() as u64).to_le_bytes()).update(name.as_bytes()).update(hash.as_bytes());
        }
        Ok(hasher.finalize())
    }

    /// Under a `version`, an argument that reads sources counts by what it reads, and they by their keys.
    fn by_keys(&self, argument: &Argument) -> Result<Option<Hash>, Error> {
        let reads = &self.program.template(argument.value)?.reads;
        let is_fetched =
            |name: &String| self.settled(name).is_some_and(|value| !matches!(value.origin, Origin::Given));
        if !reads.iter().any(is_fetched) {
            return Ok(None);
        }
        self.identities("argument", reads).map(Some)
    }

    fn identities<'n>(
        &self,
        purpose: &str,
        names: impl IntoIterator<Item = &'n String>,
    ) -> Result<Hash, Error> {
        let identities: Result<Vec<_>, _> =
            names.into_iter().filter_map(|name| self.identity(name)).collect();
        Ok(combine(purpose, identities?))
    }

    /// Gives nothing for the clock, a const or an item, which are not in a key or are there already.
    fn identity(&self, name: &str) -> Option<Result<Hash, Error>> {
        let settled = self.settled(name)?;
        let compute = || match (&settled.origin, self.program.plan.sources.get(name)) {
            (Origin::Fetched(keys), Some(source)) => Ok(combine(&source.fingerprint, keys.iter().copied())),
            (Origin::Computed, Some(source)) => self.identities(&source.fingerprint, &source.reads),
            _ => settled.datum.as_ref().map_or(Ok(combine("omitted", [])), |datum| datum.hash()),
        };
        Some(settled.identity.get_or_init(compute).clone())
    }
}
