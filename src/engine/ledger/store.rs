//! A ledger's storage, and the index that finds the few earlier requests to compare a new request with.
//!
//! Each request is indexed under keys made of its content, and a key leads to the last request that had it. So
//! the work of recording does not grow with the number of conversations, and no host has to name them.

use std::sync::Arc;
use std::time::Duration;

use super::entry::Entry;
use super::request::{RecordedRequest, RequestSnapshot};
use super::shape::{Digest, ShapeSegment, digest};
use crate::engine::limits::{LEDGER_AGE, LEDGER_REQUESTS};
use crate::runtime::conversation::Fingerprint;
use crate::runtime::error::Error;

/// The number of a request's last messages under which the request is indexed.
const INDEXED_MESSAGES: usize = 4;
/// The most keys of each kind to index or look up.
const MAX_KEYS: usize = 256;
/// The most candidates that each kind of key may contribute.
const CANDIDATES: usize = 4;

/// The host's limits on how much to keep. `None` means the default.
#[derive(Clone, Copy, Default)]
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

/// A deferred read of all entries, oldest first. It runs with the store unlocked, so a report blocks no request.
pub(super) type DeferredRead = Box<dyn FnOnce() -> Result<Vec<Entry>, Error>>;

/// Requests are numbered in the order in which they were recorded.
pub(super) trait LedgerStore: Send {
    /// Keeps other writers out until `end`.
    fn begin(&mut self) -> Result<(), Error> {
        Ok(())
    }

    fn end(&mut self, _commit: bool) -> Result<(), Error> {
        Ok(())
    }

    /// The number of the last request that was indexed under `key`.
    fn find(&self, key: Digest) -> Result<Option<i64>, Error>;

    /// The request with this number, unless it has been evicted.
    fn get(&self, number: i64) -> Result<Option<Arc<RecordedRequest>>, Error>;

    /// Stores a request under its [`index_keys`], and evicts whatever exceeds the limits.
    fn add(&mut self, entry: &Entry, request: RecordedRequest) -> Result<(), Error>;

    fn entries(&self) -> DeferredRead;

    fn store_pending(&mut self, id: &str, request: RequestSnapshot) -> Result<(), Error>;

    fn take_pending(&mut self, id: &str) -> Result<Option<RequestSnapshot>, Error>;
}

/// The key of an exact prefix in one cache, which all prompts share.
fn prefix_key(request: &RecordedRequest, segment: &ShapeSegment) -> Digest {
    digest([&request.snapshot.cache.to_le_bytes()[..], &segment.prefix.to_le_bytes()])
}

/// The key of one request of a conversation, as its state names it.
pub(super) fn request_key(request: &Fingerprint) -> Digest {
    digest([b"request", request.0.as_bytes()])
}

fn prompt_key(request: &RecordedRequest, kind: &str, content: Digest) -> Digest {
    digest([request.snapshot.prompt.as_bytes(), kind.as_bytes(), &content.to_le_bytes()])
}

/// The history's keys, newest first. Each covers two adjacent messages, since many conversations say "yes".
fn message_keys(request: &RecordedRequest) -> Vec<Digest> {
    let history: Vec<_> = request.shape().history().collect();
    let pairs =
        history.array_windows().rev().map(|[first, second]| first.content.rotate_left(1) ^ second.content);
    let contents = pairs.take(MAX_KEYS).chain(history.first().map(|segment| segment.content));
    contents.map(|content| prompt_key(request, "history", content)).collect()
}

/// The keys of a request's values and blocks, which tell tenants apart where there is no history.
fn content_keys(request: &RecordedRequest) -> Vec<Digest> {
    let values = request.shape().values.iter().map(|(name, value)| prompt_key(request, name, *value));
    let blocks = request.segments().iter().filter(|segment| segment.is_named());
    let blocks = blocks.map(|segment| prompt_key(request, "block", segment.content));
    values.chain(blocks).take(MAX_KEYS).collect()
}

pub(super) fn index_keys(request: &RecordedRequest) -> Vec<Digest> {
    let ends = request.segments_at_marks().chain(request.segments().last());
    let prefixes = ends.rev().take(MAX_KEYS).map(|segment| prefix_key(request, segment));
    let messages = message_keys(request);
    let messages = messages.iter().take(INDEXED_MESSAGES).chain(messages.last()).copied();
    let own = request.snapshot.request.iter().map(request_key).chain([prompt_key(request, "any", 0)]);
    prefixes.chain(messages).chain(content_keys(request)).chain(own).collect()
}

/// The earlier requests that share most with `current`, oldest first.
pub(super) fn candidates(
    store: &dyn LedgerStore,
    current: &RecordedRequest,
) -> Result<Vec<Arc<RecordedRequest>>, Error> {
    let segments = current.segments();
    let (head, tail) = segments.split_at(segments.len().saturating_sub(MAX_KEYS));
    let ends = tail.iter().rev().chain(head.iter().take(MAX_KEYS).rev());
    let mut numbers = look_up(store, ends.map(|segment| prefix_key(current, segment)), CANDIDATES)?;
    numbers.extend(look_up(store, message_keys(current), CANDIDATES)?);
    // Content that all tenants share leads to the newest request, so the older finds are this tenant's own.
    let mut by_content = look_up(store, content_keys(current), MAX_KEYS)?;
    by_content.sort_unstable();
    numbers.extend(by_content.iter().take(CANDIDATES).chain(by_content.iter().rev().take(CANDIDATES)));
    numbers.extend(store.find(prompt_key(current, "any", 0))?);
    numbers.sort_unstable();
    numbers.dedup();
    numbers.into_iter().filter_map(|number| store.get(number).transpose()).collect()
}

/// The first `most` requests that these keys lead to.
fn look_up(
    store: &dyn LedgerStore,
    keys: impl IntoIterator<Item = Digest>,
    most: usize,
) -> Result<Vec<i64>, Error> {
    let mut numbers = Vec::new();
    for key in keys {
        numbers.extend(store.find(key)?.filter(|number| !numbers.contains(number)));
        if numbers.len() == most {
            break;
        }
    }
    Ok(numbers)
}
