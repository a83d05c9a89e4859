//! The comparison of a request with an earlier request.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::request::RecordedRequest;
use super::shape::{Digest, SegmentOrigin, ShapeSegment};

pub(super) struct Comparison<'a> {
    pub current: &'a RecordedRequest,
    pub earlier: &'a RecordedRequest,
    pub common: CommonPrefix,
    /// The bytes of the earlier history that the current request still has, and the bytes that it lacks.
    kept_history: u64,
    lost_history: u64,
}

/// The length of the prefix that two requests share, in the segments of each.
#[derive(Default)]
pub(super) struct CommonPrefix {
    pub current: usize,
    pub earlier: usize,
}

/// The rule by which a segment counts as having been sent before.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum ReuseRule {
    Text,
    /// Also by name, even with new text, for the blocks that the author put before a mark.
    Name,
}

/// The time at which a prefix must be cached. `Ever` ignores lifetimes.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CachedAt {
    Now,
    Ever,
}

impl<'a> Comparison<'a> {
    pub fn new(current: &'a RecordedRequest, earlier: &'a RecordedRequest) -> Comparison<'a> {
        let ends: HashMap<_, _> = earlier.segments().iter().map(|segment| segment.prefix).zip(1..).collect();
        let mut segments = current.segments().iter().enumerate().rev();
        let common = segments.find_map(|(index, segment)| {
            Some(CommonPrefix { current: index + 1, earlier: *ends.get(&segment.prefix)? })
        });
        let current_contents = contents(current.segments());
        let kept_history = history_bytes(earlier, |segment| current_contents.contains(&segment.content));
        let lost_history = history_bytes(earlier, |segment| !current_contents.contains(&segment.content));
        Comparison { current, earlier, common: common.unwrap_or_default(), kept_history, lost_history }
    }

    /// Whether the earlier request may be of the same conversation: it has no history, or the current request has
    /// half of that history, or that history is a good part of the current one. A shared greeting is not enough.
    pub fn is_same_conversation(&self) -> bool {
        let messages = self.current.shape().history().count();
        // A new state with a longer history may be one that the host has lost.
        if self.current.snapshot.is_started && messages <= 1 {
            return false;
        }
        // With no history, the request is another run of the same work.
        messages == 0
            || self.kept_history >= self.lost_history
            || self.kept_history > 0 && 4 * self.kept_history >= history_bytes(self.current, |_| true)
    }

    pub fn has_history(&self) -> bool {
        self.current.segments().iter().any(ShapeSegment::is_history)
    }

    pub fn shares_history(&self) -> bool {
        self.kept_history > 0
    }

    /// A rank that is greatest for the request's predecessor: by history, then by text and values.
    pub fn similarity(&self) -> impl Ord + use<> {
        let current = self.current.shape();
        let earlier = self.earlier.shape();
        let earlier_contents = contents(&earlier.segments);
        let blocks = current.with_sizes().filter(|(segment, _)| !segment.is_history());
        let shared = blocks.filter(|(segment, _)| earlier_contents.contains(&segment.content));
        let values = current.values.iter().filter(|(name, value)| earlier.values.get(*name) == Some(value));
        let lost = if self.has_history() { self.lost_history } else { 0 };
        let history = self.is_same_conversation().then_some((self.kept_history, Reverse(lost)));
        let is_extended = self.common.earlier >= self.earlier.marked_len().max(1);
        let shared_bytes: u64 = shared.map(|(_, bytes)| bytes).sum();
        (history, self.is_same_cache() && is_extended, shared_bytes, values.count())
    }

    pub fn is_same_cache(&self) -> bool {
        self.current.snapshot.cache == self.earlier.snapshot.cache
    }

    /// The time since the earlier request, in milliseconds.
    pub fn gap(&self) -> u64 {
        self.current.sent.saturating_sub(self.earlier.sent)
    }

    /// The lengths, in segments, at which the provider cached the earlier request.
    fn cached(&self, when: CachedAt) -> impl Iterator<Item = usize> {
        let Comparison { current, earlier, .. } = *self;
        let marks = earlier.marks().into_iter().filter(move |mark| {
            let tokens = earlier.prefix_tokens(mark.segments);
            // A provider may keep a prefix for longer than it promises, and then a read shows it.
            let was_read = if earlier.caching.is_automatic { 1 } else { tokens - tokens / 10 };
            let is_alive = self.gap() <= mark.seconds.saturating_mul(1_000)
                || current.usage.cache_read >= was_read.max(1);
            let is_long_enough =
                mark.segments == earlier.marked_len() || tokens >= earlier.pricing.minimum.unwrap_or(0);
            earlier.cached_tokens() > 0 && is_long_enough && (is_alive || when == CachedAt::Ever)
        });
        marks.map(|mark| mark.segments)
    }

    /// The bytes at the start of the current request that the earlier request left in the cache.
    pub fn readable(&self, when: CachedAt) -> u64 {
        let cached = self.cached(when).filter(|_| self.is_same_cache());
        let segments = match self.earlier.caching.is_automatic {
            true => cached.last().map(|_| self.common.earlier),
            false => cached.filter(|segments| *segments <= self.common.earlier).last(),
        };
        let bytes = self.earlier.shape().bytes(segments.unwrap_or(0));
        let is_too_short = self.earlier.tokens_in(bytes) < self.earlier.pricing.minimum.unwrap_or(0);
        if is_too_short && self.earlier.caching.is_automatic { 0 } else { bytes }
    }

    /// The bytes that the current request could have read if nothing had changed, as the earlier one cached them.
    pub fn reusable(&self, when: CachedAt, rule: ReuseRule) -> u64 {
        let by_name = rule == ReuseRule::Name;
        let cached = self.cached(when).last().unwrap_or(0);
        let (segments, _) = self.earlier.segments().split_at(cached);
        let before_mark = segments.iter().rev().skip_while(|segment| !by_name || segment.mark.is_none());
        let names: HashSet<_> =
            before_mark.filter(|segment| segment.is_named()).map(|segment| &segment.origin).collect();
        let earlier_contents = contents(segments);
        let is_same = self.is_same_conversation();
        // A replay does not say which blocks it holds.
        let has_replay = by_name && segments.iter().any(|segment| segment.origin == SegmentOrigin::Replay);
        let is_reusable = |segment: &ShapeSegment| {
            has_replay && segment.is_named()
                || names.contains(&segment.origin)
                || earlier_contents.contains(&segment.content) && (is_same || !segment.is_history())
        };
        let shape = self.current.shape();
        let marked = self.current.marked_len();
        let rest = shape.with_sizes().take(marked).skip(self.common.current);
        let rest = rest.filter(|(segment, _)| is_reusable(segment));
        let prefix = shape.bytes(self.common.current.min(marked)).min(self.earlier.shape().bytes(cached));
        prefix + if self.common.earlier < cached { rest.map(|(_, bytes)| bytes).sum() } else { 0 }
    }
}

/// The size of the selected messages of a history. An empty message counts as one byte.
fn history_bytes(request: &RecordedRequest, is_selected: impl Fn(&ShapeSegment) -> bool) -> u64 {
    let selected =
        request.shape().with_sizes().filter(|(segment, _)| segment.is_history() && is_selected(segment));
    selected.map(|(_, bytes)| bytes.max(1)).sum()
}

fn contents(segments: &[ShapeSegment]) -> HashSet<Digest> {
    segments.iter().map(|segment| segment.content).collect()
}
