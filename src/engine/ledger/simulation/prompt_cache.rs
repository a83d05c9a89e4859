//! A provider's prompt cache, by its documented rules. Unlike a real one, it never evicts a prefix early.

use std::collections::HashMap;

use super::super::diagnose::AUTOMATIC_STEP;
use super::super::request::{LONG_SECONDS, RecordedRequest};
use super::super::shape::Digest;
use crate::runtime::limits::CACHE_MARKS;
use crate::runtime::message::Usage;

/// The digests of a model's cache and of a prefix in it.
type PrefixKey = (Digest, Digest);

#[derive(Default)]
pub(super) struct PromptCache(HashMap<PrefixKey, CachedPrefix>);

struct CachedPrefix {
    last_used: u64,
    seconds: u64,
}

/// A request up to the end of one of its segments.
struct RequestPrefix {
    key: PrefixKey,
    tokens: u64,
    /// The number of the provider's content blocks in it.
    parts: u32,
}

impl PromptCache {
    /// Reads and writes the cache as `request` would. `tokens` has its size up to the end of each segment.
    pub fn serve(&mut self, request: &RecordedRequest, tokens: &[u64]) -> Usage {
        self.0.retain(|_, cached| {
            request.sent.saturating_sub(cached.last_used) <= cached.seconds.saturating_mul(1_000)
        });
        let prefixes = request.segments().iter().zip(tokens).map(|(segment, tokens)| RequestPrefix {
            key: (request.snapshot.cache, segment.prefix),
            tokens: *tokens,
            parts: segment.parts,
        });
        let prefixes: Vec<_> = prefixes.collect();
        let cached = match request.caching.is_automatic {
            true => self.serve_automatically(request, &prefixes),
            false => self.serve_by_marks(request, &prefixes),
        };
        let total = tokens.last().copied().unwrap_or(0);
        Usage { input: total.saturating_sub(cached.prompt_tokens()), ..cached }
    }

    /// Every prefix is stored, at no charge.
    fn serve_automatically(&mut self, request: &RecordedRequest, prefixes: &[RequestPrefix]) -> Usage {
        let seconds = request.caching.retention(None);
        let mut read = 0;
        for prefix in prefixes.iter().filter(|prefix| prefix.is_long_enough(request)) {
            if self.0.insert(prefix.key, CachedPrefix { last_used: request.sent, seconds }).is_some() {
                read = prefix.tokens;
            }
        }
        Usage { cache_read: read - read % AUTOMATIC_STEP, ..Usage::default() }
    }

    /// The longest stored prefix that a mark can see is read, and the rest is written, up to the last mark.
    fn serve_by_marks(&mut self, request: &RecordedRequest, prefixes: &[RequestPrefix]) -> Usage {
        let marks = request.marks();
        let marks = marks.iter().skip(marks.len().saturating_sub(CACHE_MARKS)).filter_map(|mark| {
            let (marked, earlier) = prefixes.get(..mark.segments)?.split_last()?;
            marked.is_long_enough(request).then_some((marked, earlier, mark.seconds))
        });
        let look_back = request.caching.look_back.unwrap_or(u32::MAX);
        let hits = marks.clone().filter_map(|(marked, earlier, _)| {
            let in_sight = earlier.iter().rev().take_while(|prefix| marked.parts - prefix.parts < look_back);
            std::iter::once(marked).chain(in_sight).find(|prefix| self.0.contains_key(&prefix.key))
        });
        let mut usage = Usage::default();
        if let Some(hit) = hits.max_by_key(|hit| hit.tokens) {
            usage.cache_read = hit.tokens;
            self.0.entry(hit.key).and_modify(|cached| cached.last_used = request.sent);
        }
        for (marked, _, seconds) in marks {
            let written = marked.tokens.saturating_sub(usage.prompt_tokens());
            usage.cache_write += written;
            usage.cache_write_long += if seconds >= LONG_SECONDS { written } else { 0 };
            self.0.insert(marked.key, CachedPrefix { last_used: request.sent, seconds });
        }
        usage
    }
}

impl RequestPrefix {
    fn is_long_enough(&self, request: &RecordedRequest) -> bool {
        self.tokens >= request.pricing.minimum.unwrap_or(0)
    }
}
