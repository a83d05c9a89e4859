//! Keeps prepared messages between assemblies, so that a conversation's step guards and hashes only what is new.
//!
//! Invariant: an entry is used only if all that `prepare.rs` reads is the same, so the cache can change no result.
//! Whatever else that module comes to read must be added to [`ReplayScope`] or to [`CachedMessage`].

use std::sync::Arc;

use super::{HistoryReplay, PreparedKey, PreparedMessage, counted_bytes};
use crate::plan::{Api, NodeId};
use crate::runtime::assemble::AssemblyJob;
use crate::runtime::error::Error;
use crate::runtime::generational_cache::GenerationalCache;
use crate::runtime::guard::TokenFamilies;
use crate::runtime::history::OutlinedCall;
use crate::runtime::limits::PREPARED_MESSAGE_BYTES;
use crate::runtime::message::{MessageIdentity, Part};

/// One plan's prepared messages. A reload makes a new plan, and so a new cache.
#[derive(Default)]
pub(in crate::runtime::assemble) struct PreparedCache(
    GenerationalCache<CacheKey, Arc<CachedMessage>, PREPARED_MESSAGE_BYTES>,
);

type CacheKey = (Arc<ReplayScope>, MessageIdentity, PreparedKey);

/// What all the messages of one replay depend on, beside the plan.
#[derive(PartialEq, Eq, Hash)]
pub(super) struct ReplayScope {
    node: NodeId,
    /// The prompt and the declared model decide the tokenizer, and the unit of a message's size.
    prompt: String,
    model: Option<String>,
    /// A framework's step may go to a model that is not the declared one.
    api: Option<Api>,
    families: TokenFamilies,
}

impl ReplayScope {
    pub fn new(job: AssemblyJob<'_>, node: NodeId) -> ReplayScope {
        ReplayScope {
            node,
            prompt: job.name.to_owned(),
            model: job.model.map(str::to_owned),
            api: job.model().and_then(|model| model.api),
            families: TokenFamilies::of(job.model()),
        }
    }
}

/// A prepared message, and what it took from the rest of its history.
struct CachedMessage {
    prepared: Arc<PreparedMessage>,
    calls: Vec<(usize, OutlinedCall)>,
    follows_answer: bool,
}

impl CachedMessage {
    /// The memory taken beside the given message's own. Escapes and repairs may have added any amount of text.
    fn extra_bytes(&self) -> usize {
        /// A call here, its edits, and the result that it may have been given, beside their copies of its name and id.
        const CALL_BYTES: usize = 512;
        let of_call = |(_, call): &(usize, OutlinedCall)| {
            CALL_BYTES + 4 * (call.name.len() + call.id.as_ref().map_or(0, String::len))
        };
        let PreparedMessage { messages, edits, .. } = &*self.prepared;
        let edited_bytes = if edits.is_empty() { 0 } else { messages.iter().map(counted_bytes).sum() };
        size_of::<PreparedMessage>() + edited_bytes + self.calls.iter().map(of_call).sum::<usize>()
    }
}

impl HistoryReplay<'_> {
    /// The message of an earlier assembly that had the same inputs, or else the result of `prepare`.
    pub(super) fn cached_or(
        &self,
        key: &PreparedKey,
        prepare: impl FnOnce() -> Result<PreparedMessage, Error>,
    ) -> Result<Arc<PreparedMessage>, Error> {
        let (index, _) = *key;
        let Some(identity) = self.list().identity(index) else {
            return prepare().map(Arc::new);
        };
        let PreparedCache(cache) = &self.job.program.prepared_messages;
        let key = (self.scope.clone(), identity, key.clone());
        let follows_answer = self.follows_answer(index);
        if let Some(cached) = cache.get(&key)
            && cached.follows_answer == follows_answer
            && cached.calls.iter().map(|(number, call)| (*number, call)).eq(self.calls_in(index))
        {
            return Ok(cached.prepared.clone());
        }
        let prepared = Arc::new(prepare()?);
        if !self.is_self_contained(index) {
            return Ok(prepared);
        }
        let calls = self.calls_in(index).map(|(number, call)| (number, call.clone())).collect();
        let cached = CachedMessage { prepared: prepared.clone(), calls, follows_answer };
        let bytes = identity.bytes + cached.extra_bytes();
        cache.put(key, Arc::new(cached), bytes);
        Ok(prepared)
    }

    /// False of a message with a stored block, whose rendering counts towards this request's limits, and of one that
    /// takes in a late result from another message.
    fn is_self_contained(&self, index: usize) -> bool {
        let has_stored =
            self.list().skeleton(index).is_some_and(|given| given.content.iter().any(Part::is_stored));
        !has_stored && !self.calls_in(index).any(|(_, call)| call.result.is_some() && call.lacks_result())
    }
}
