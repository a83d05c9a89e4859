//! Where a ledger is kept, and how it finds the few earlier requests that bear on a new one.
//!
//! Each request is filed under keys made of its content, and a key leads to the last request that had it. So
//! the work of recording does not grow with the number of conversations, and no host has to name them.

use std::sync::Arc;
use std::time::Duration;

use super::entry::Entry;
use super::request::RecordedRequest;
use super::shape::{Digest, Piece, digest};
use crate::engine::limits::{LEDGER_AGE, LEDGER_REQUESTS};
use crate::runtime::error::Error;

/// How many of a request's last messages it is filed under.
const FILED_MESSAGES: usize = 4;
/// How many keys of each kind are filed or looked up.
const KEYS: usize = 256;
/// How many requests each kind of key may bring in.
const CANDIDATES: usize = 4;

/// What the host has said of how much to keep.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Retention {
    pub requests: Option<u64>,
    pub age: Option<Duration>,
}

impl Retention {
    pub(super) fn requests(self) -> u64 {
        self.requests.unwrap_or(LEDGER_REQUESTS)
    }

    pub(super) fn millis(self) -> u64 {
        self.age.unwrap_or(LEDGER_AGE).as_millis().try_into().unwrap_or(u64::MAX)
    }
}

/// Gives all entries, oldest first. It is called once the store is unlocked, so that a report holds up no request.
pub(super) type Reading = Box<dyn FnOnce() -> Result<Vec<Entry>, Error>>;

/// Requests are numbered in the order in which they were recorded.
pub(super) trait Store: Send {
    /// Keeps other writers out until `end`.
    fn begin(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn end(&mut self, _commit: bool) -> Result<(), Error> {
        Ok(())
    }

    /// The number of the last request that was filed under `key`.
    fn find(&self, key: Digest) -> Result<Option<i64>, Error>;

    /// None once it has made room for others.
    fn past(&self, number: i64) -> Result<Option<Arc<RecordedRequest>>, Error>;

    /// Files a request under its [`keys`], and drops what is past the bounds.
    fn add(&mut self, entry: &Entry, past: RecordedRequest) -> Result<(), Error>;

    fn entries(&self) -> Reading;

    #[cfg(feature = "cli")]
    fn store_pending(&mut self, id: &str, request: super::Request) -> Result<(), Error>;

    #[cfg(feature = "cli")]
    fn take(&mut self, id: &str) -> Result<Option<super::Request>, Error>;
}

/// Leads to a request that cached this very prefix, from whichever prompt.
fn prefix_key(past: &RecordedRequest, piece: &Piece) -> Digest {
    digest([&past.request.cache.to_le_bytes()[..], &piece.prefix.to_le_bytes()])
}

fn prompt_key(past: &RecordedRequest, kind: &str, content: Digest) -> Digest {
    digest([past.request.prompt.as_bytes(), kind.as_bytes(), &content.to_le_bytes()])
}

/// From the last message back. Each is taken with the one before it, since many conversations say "yes".
fn message_keys(past: &RecordedRequest) -> Vec<Digest> {
    let history: Vec<_> = past.shape().pieces.iter().filter(|piece| piece.is_history()).collect();
    let pairs =
        history.array_windows().rev().map(|[first, second]| first.content.rotate_left(1) ^ second.content);
    let contents = pairs.take(KEYS).chain(history.first().map(|piece| piece.content));
    contents.map(|content| prompt_key(past, "history", content)).collect()
}

/// Of its values and its blocks, which tell tenants apart where there is no history.
fn content_keys(past: &RecordedRequest) -> Vec<Digest> {
    let values = past.shape().values.iter().map(|(name, value)| prompt_key(past, name, *value));
    let blocks = past.shape().pieces.iter().filter(|piece| piece.is_named());
    values.chain(blocks.map(|piece| prompt_key(past, "block", piece.content))).take(KEYS).collect()
}

pub(super) fn keys(past: &RecordedRequest) -> Vec<Digest> {
    let (pieces, messages) = (&past.shape().pieces, message_keys(past));
    let marked = past.marks().into_iter().filter_map(|mark| pieces.get(mark.pieces.checked_sub(1)?));
    let prefixes = marked.chain(pieces.last()).rev().take(KEYS).map(|piece| prefix_key(past, piece));
    let messages = messages.iter().take(FILED_MESSAGES).chain(messages.last()).copied();
    prefixes.chain(messages).chain(content_keys(past)).chain([prompt_key(past, "any", 0)]).collect()
}

/// The earlier requests that share most with this one, oldest first.
pub(super) fn candidates(
    store: &dyn Store,
    this: &RecordedRequest,
) -> Result<Vec<Arc<RecordedRequest>>, Error> {
    let pieces = &this.shape().pieces;
    let ends = pieces.iter().rev().take(KEYS).chain(pieces.iter().rev().skip(KEYS).rev().take(KEYS).rev());
    let mut numbers = found(store, ends.map(|piece| prefix_key(this, piece)), CANDIDATES)?;
    numbers.extend(found(store, message_keys(this), CANDIDATES)?);
    // What all tenants share leads to the newest request, so the older finds are those of this one's own.
    let mut by_content = found(store, content_keys(this), KEYS)?;
    by_content.sort_unstable();
    numbers.extend(by_content.iter().take(CANDIDATES).chain(by_content.iter().rev().take(CANDIDATES)));
    numbers.extend(store.find(prompt_key(this, "any", 0))?);
    numbers.sort_unstable();
    numbers.dedup();
    numbers.into_iter().filter_map(|number| store.past(number).transpose()).collect()
}

/// The first `most` requests that these keys lead to.
fn found(store: &dyn Store, keys: impl IntoIterator<Item = Digest>, most: usize) -> Result<Vec<i64>, Error> {
    let mut numbers = Vec::new();
    for key in keys {
        numbers.extend(store.find(key)?.filter(|number| !numbers.contains(number)));
        if numbers.len() == most {
            break;
        }
    }
    Ok(numbers)
}
