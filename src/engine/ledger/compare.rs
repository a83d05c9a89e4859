//! How a request stands to an earlier one.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};

use super::request::RecordedRequest;
use super::shape::{Digest, Piece, Source};

pub(super) struct Comparison<'a> {
    pub this: &'a RecordedRequest,
    pub earlier: &'a RecordedRequest,
    pub common: Common,
    /// The size of the earlier history's messages that are here too, and of those that are not.
    kept_history: u64,
    lost_history: u64,
}

/// How many pieces of each request make the prefix that they share.
#[derive(Clone, Copy, Default)]
pub(super) struct Common {
    pub this: usize,
    pub earlier: usize,
}

/// What of a request counts as having been sent before.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Sameness {
    Text,
    /// Also new text, in the blocks that the author put before a mark.
    Name,
}

/// Whether lifetimes count.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum When {
    Now,
    Ever,
}

impl<'a> Comparison<'a> {
    pub fn new(this: &'a RecordedRequest, earlier: &'a RecordedRequest) -> Comparison<'a> {
        let ends: HashMap<_, _> = earlier.shape().pieces.iter().map(|piece| piece.prefix).zip(1..).collect();
        let mut pieces = this.shape().pieces.iter().enumerate().rev();
        let common = pieces
            .find_map(|(index, piece)| Some(Common { this: index + 1, earlier: *ends.get(&piece.prefix)? }));
        let here = contents(&this.shape().pieces);
        let (mut kept_history, mut lost_history) = (0, 0);
        for (piece, bytes) in earlier.shape().sized().filter(|(piece, _)| piece.is_history()) {
            *if here.contains(&piece.content) { &mut kept_history } else { &mut lost_history } +=
                bytes.max(1);
        }
        Comparison { this, earlier, common: common.unwrap_or_default(), kept_history, lost_history }
    }

    /// Whether the earlier request may be of the same conversation: it has no history, or this request has half
    /// of it, or it makes up a good part of this one's. Sharing a greeting or a "yes" is not enough.
    pub fn is_same_conversation(&self) -> bool {
        let history = self.this.shape().sized().filter(|(piece, _)| piece.is_history());
        let (messages, own) =
            history.fold((0, 0), |(count, sum), (_, bytes)| (count + 1, sum + bytes.max(1)));
        // A new state with a longer history may be one that the host has lost.
        if self.this.request.is_started && messages <= 1 {
            return false;
        }
        // With no history, it is another run of the same work.
        messages == 0
            || self.kept_history >= self.lost_history
            || self.kept_history > 0 && 4 * self.kept_history >= own
    }

    pub fn has_history(&self) -> bool {
        self.this.shape().pieces.iter().any(Piece::is_history)
    }

    pub fn shares_history(&self) -> bool {
        self.kept_history > 0
    }

    /// Greatest for the request that this one follows on from: by history, then by values and text.
    pub fn similarity(&self) -> impl Ord + use<> {
        let (this, earlier) = (self.this.shape(), self.earlier.shape());
        let there = contents(&earlier.pieces);
        let shared = this.sized().filter(|(piece, _)| !piece.is_history() && there.contains(&piece.content));
        let values = this.values.iter().filter(|(name, value)| earlier.values.get(*name) == Some(value));
        let lost = if self.has_history() { self.lost_history } else { 0 };
        let history = self.is_same_conversation().then_some((self.kept_history, Reverse(lost)));
        let is_extended = self.common.earlier >= self.earlier.marked().max(1);
        (
            history,
            self.is_same_cache() && is_extended,
            shared.map(|(_, bytes)| bytes).sum::<u64>(),
            values.count(),
        )
    }

    pub fn is_same_cache(&self) -> bool {
        self.this.request.cache == self.earlier.request.cache
    }

    /// The time since the earlier request, in milliseconds.
    pub fn gap(&self) -> u64 {
        self.this.sent.saturating_sub(self.earlier.sent)
    }

    /// The counts of pieces at which the provider cached the earlier request.
    fn cached(&self, when: When) -> impl Iterator<Item = usize> {
        let Comparison { this, earlier, .. } = *self;
        let marks = earlier.marks().into_iter().filter(move |mark| {
            let tokens = earlier.tokens(earlier.shape().bytes(mark.pieces));
            // A provider may keep a prefix for longer than it promises, and then a read shows it.
            let was_read = if earlier.caching.is_automatic { 1 } else { tokens - tokens / 10 };
            let is_alive =
                self.gap() <= mark.seconds.saturating_mul(1_000) || this.usage.cache_read >= was_read.max(1);
            let is_long_enough =
                mark.pieces == earlier.marked() || tokens >= earlier.tariff.minimum.unwrap_or(0);
            earlier.held() > 0 && is_long_enough && (is_alive || when == When::Ever)
        });
        marks.map(|mark| mark.pieces)
    }

    /// The bytes at the start of this request that the earlier one left in the cache.
    pub fn readable(&self, when: When) -> u64 {
        let cached = self.cached(when).filter(|_| self.is_same_cache());
        let pieces = match self.earlier.caching.is_automatic {
            true => cached.last().map(|_| self.common.earlier),
            false => cached.filter(|pieces| *pieces <= self.common.earlier).last(),
        };
        let bytes = self.earlier.shape().bytes(pieces.unwrap_or(0));
        let is_too_short = self.earlier.tokens(bytes) < self.earlier.tariff.minimum.unwrap_or(0);
        if is_too_short && self.earlier.caching.is_automatic { 0 } else { bytes }
    }

    /// The bytes of this request that it could have read if nothing had changed: those that the earlier one
    /// cached too.
    pub fn reusable(&self, when: When, sameness: Sameness) -> u64 {
        let by_name = sameness == Sameness::Name;
        let cached = self.cached(when).last().unwrap_or(0);
        let pieces = self.earlier.shape().pieces.get(..cached).unwrap_or_default();
        let meant = pieces.iter().rposition(|piece| piece.mark.is_some()).map_or(0, |last| last + 1);
        let meant = pieces.iter().take(if by_name { meant } else { 0 });
        let names: HashSet<_> = meant.filter(|piece| piece.is_named()).map(|piece| &piece.of).collect();
        let (there, is_same) = (contents(pieces), self.is_same_conversation());
        // A replay does not say which blocks it holds.
        let has_replay = by_name && pieces.iter().any(|piece| piece.of == Source::Replay);
        let is_reusable = |piece: &Piece| {
            has_replay && piece.is_named()
                || names.contains(&piece.of)
                || there.contains(&piece.content) && (is_same || !piece.is_history())
        };
        let (shape, marked) = (self.this.shape(), self.this.marked());
        let rest = shape.sized().take(marked).skip(self.common.this).filter(|(piece, _)| is_reusable(piece));
        let prefix = shape.bytes(self.common.this.min(marked)).min(self.earlier.shape().bytes(cached));
        prefix + if self.common.earlier < cached { rest.map(|(_, bytes)| bytes).sum() } else { 0 }
    }
}

fn contents(pieces: &[Piece]) -> HashSet<Digest> {
    pieces.iter().map(|piece| piece.content).collect()
}
