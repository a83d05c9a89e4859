//! Decides whether a request missed the cache, and names the cause to put right first.
//!
//! The read is measured against two sizes. *Readable* is the longest prefix that any earlier request left in the
//! cache. *Reusable* is all that the request has in common with its predecessor. A read below the readable size
//! is the provider's doing; the gap from readable to reusable is the request's own.

use std::collections::HashSet;
use std::sync::Arc;

use super::compare::{CachedAt, Comparison, ReuseRule};
use super::entry::{Cause, Miss};
use super::request::RecordedRequest;
use crate::plan::{HIDDEN_NOW, NOW};
use crate::runtime::time::format_millis;
use crate::runtime::wording::quoted;

/// An automatic cache is read in steps of this many tokens.
pub(super) const AUTOMATIC_STEP: u64 = 128;
/// Repeated text after the last mark is worth a mark of its own from this many tokens.
const WORTH_A_MARK: u64 = 1_024;

pub(super) fn diagnose_miss(current: &RecordedRequest, earlier: &[Arc<RecordedRequest>]) -> Option<Miss> {
    let unread = current.usage.input + current.usage.cache_write;
    if unread == 0 {
        return None;
    }
    let all: Vec<_> = earlier.iter().map(|earlier| Comparison::new(current, earlier)).collect();
    let of_prompt = all.iter().filter(|other| other.earlier.snapshot.prompt == current.snapshot.prompt);
    // Among equals, `max_by_key` takes the last, which is the newest.
    let predecessor = of_prompt.max_by_key(|other| other.similarity());
    let miss = Evidence { current, predecessor, all: &all }.first_cause()?;
    Some(Miss { tokens: miss.tokens.min(unread), ..miss })
}

/// The evidence about one request. Each method that returns an `Option<Miss>` tests for one kind of cause.
struct Evidence<'a> {
    current: &'a RecordedRequest,
    /// The previous request of the conversation, or else the most similar request of the same prompt.
    predecessor: Option<&'a Comparison<'a>>,
    all: &'a [Comparison<'a>],
}

impl Evidence<'_> {
    fn first_cause(&self) -> Option<Miss> {
        let causes = [
            Self::uncached,
            Self::planned,
            Self::changed,
            Self::expired,
            Self::unread,
            Self::unmarked,
            Self::cold,
        ];
        causes.into_iter().find_map(|cause| cause(self))
    }

    /// The request could not be cached at all.
    fn uncached(&self) -> Option<Miss> {
        let current = self.current;
        if current.cached_tokens() > 0 {
            return None;
        }
        let repeated = self.repeated();
        let marked = current.marked_len();
        if marked == 0 {
            let tokens = current.prefix_tokens(repeated);
            return Some(Miss { tokens, ..Miss::new(Cause::NoMark, "the request has no cache mark") });
        }
        let size = current.prefix_tokens(marked);
        let has_cached = |other: &Comparison| other.is_same_cache() && other.earlier.cached_tokens() > 0;
        // The size is only an estimate, and the lack of a write suggests that it is under the minimum.
        let miss = match current.pricing.minimum {
            Some(minimum) if size < minimum + minimum / 4 => {
                let size = size.min(minimum.saturating_sub(1));
                let message =
                    format!("the prefix has about {size} tokens, and the model caches none under {minimum}");
                Miss::new(Cause::UnderMinimum, message)
            }
            // The provider may have reported no write, so the other causes still apply.
            Some(_) => return None,
            None if self.all.iter().any(has_cached) => return None,
            None => Miss::new(Cause::Unknown, "nothing was cached, and the model's minimum is not known"),
        };
        Some(Miss { tokens: current.prefix_tokens(repeated.min(marked)), ..miss })
    }

    /// A clearing or a summary changed the request on purpose. What it wrote again is counted from the provider's
    /// figures, as its own clearing does not show in the request.
    fn planned(&self) -> Option<Miss> {
        let current = self.current;
        let (cause @ (Cause::Clearing | Cause::Summary), message) = current.snapshot.prefix_break.as_ref()?
        else {
            return None;
        };
        let sent_before: HashSet<_> = self
            .all
            .iter()
            .flat_map(|other| other.earlier.segments())
            .map(|segment| segment.content)
            .collect();
        let last_old = current.segments().iter().rfind(|segment| sent_before.contains(&segment.content));
        let whole = current.shape().bytes(current.segments().len());
        let appended = current.tokens_in(whole - last_old.map_or(0, |segment| segment.end));
        let tokens = (current.usage.input + current.usage.cache_write).saturating_sub(appended);
        (tokens > self.granularity()).then(|| Miss { tokens, ..Miss::new(*cause, message) })
    }

    /// The request differs from its predecessor, within the prefix that the predecessor cached.
    fn changed(&self) -> Option<Miss> {
        let predecessor = self.predecessor?;
        let (miss, rule) = self.difference(predecessor);
        let readable = self.longest_readable(CachedAt::Now).map_or(0, |(_, bytes)| bytes);
        let lost = self.current.tokens_in(predecessor.reusable(CachedAt::Now, rule).saturating_sub(readable));
        let tokens =
            lost.min(predecessor.earlier.cached_tokens().saturating_sub(self.current.usage.cache_read));
        (tokens > self.granularity()).then_some(Miss { tokens, ..miss })
    }

    /// The cause of the difference, and the rule for what counts as lost. New text in a new conversation does not.
    fn difference(&self, predecessor: &Comparison) -> (Miss, ReuseRule) {
        if !predecessor.is_same_cache() {
            let message = match (&predecessor.earlier.snapshot.model.id, &self.current.snapshot.model.id) {
                (Some(old), Some(new)) if old != new => {
                    format!("the model changed from {} to {}", quoted(old), quoted(new))
                }
                _ => "the model, its address or its key changed".to_owned(),
            };
            let rule = if predecessor.is_same_conversation() { ReuseRule::Name } else { ReuseRule::Text };
            return (Miss::new(Cause::Model, message), rule);
        }
        let miss = predecessor.first_difference();
        let affects_all = self.current.snapshot.prefix_break.is_some()
            || miss.cause == Cause::Reload
            || miss.values.iter().any(|value| value == NOW || value == HIDDEN_NOW);
        let is_new_run = miss.cause == Cause::HistoryEdited && !predecessor.has_history();
        if predecessor.is_same_conversation() && !is_new_run || affects_all {
            return (miss, ReuseRule::Name);
        }
        // Another conversation's values are not a change, but text that all share is lost behind them.
        let message = match (&miss.block, &miss.tool) {
            (Some(name), _) => format!("a new conversation, which parts from the others at {}", quoted(name)),
            (_, Some(name)) => {
                format!("a new conversation, which parts from the others at the tool {}", quoted(name))
            }
            _ => "a new conversation".to_owned(),
        };
        (Miss { cause: Cause::First, message, excerpt: None, ..miss }, ReuseRule::Text)
    }

    fn expired(&self) -> Option<Miss> {
        let alive = self.longest_readable(CachedAt::Now).map_or(0, |(_, bytes)| bytes);
        let lapsed = self
            .predecessor
            .filter(|other| other.is_same_cache() && other.is_same_conversation())
            .map(|other| (other, other.reusable(CachedAt::Ever, ReuseRule::Text)))
            .filter(|(other, bytes)| *bytes > other.reusable(CachedAt::Now, ReuseRule::Text));
        let longest =
            lapsed.into_iter().chain(self.longest_readable(CachedAt::Ever)).max_by_key(|(_, bytes)| *bytes);
        let (other, bytes) = longest.filter(|(_, bytes)| *bytes > alive)?;
        let marks = other.earlier.marks().into_iter();
        let lifetime =
            marks.map(|mark| mark.seconds.saturating_mul(1_000)).filter(|time| *time < other.gap()).max()?;
        let gap = format_millis(other.gap() / 1_000 * 1_000);
        let keeps = if other.earlier.caching.is_automatic { "may be gone after" } else { "is kept for" };
        let message =
            format!("the prefix was last used {gap} earlier, and {keeps} {}", format_millis(lifetime));
        Some(Miss { tokens: self.shortfall(other, bytes)?, ..Miss::new(Cause::Expired, message) })
    }

    /// A prefix was in the cache, as far as we know, and was not read.
    fn unread(&self) -> Option<Miss> {
        let (other, bytes) = self.longest_readable(CachedAt::Now)?;
        let Comparison { current, earlier, .. } = *other;
        let tokens = self.shortfall(other, bytes)?;
        let cached = current.segments().iter().take_while(|segment| segment.end <= bytes);
        let cached_parts = cached.last().map_or(0, |segment| segment.parts);
        let later_marks = current.segments_at_marks().filter(|segment| segment.end >= bytes);
        let distance = later_marks.map(|segment| segment.parts.saturating_sub(cached_parts)).min();
        let miss = match distance.zip(current.caching.look_back) {
            _ if distance.is_none() => {
                Miss::new(Cause::NoMark, "the last cache mark is before the end of the cached prefix")
            }
            Some((distance, most)) if distance >= most => Miss::new(
                Cause::LookBack,
                format!(
                    "{distance} content blocks came after the cached prefix, and the provider looks at {most}"
                ),
            ),
            _ if current.snapshot.settings != earlier.snapshot.settings => Miss::new(
                Cause::Model,
                "the model's parameters, its headers or the type of its answer changed",
            ),
            _ if earlier.recorded > current.sent && earlier.usage.cache_read < tokens => {
                Miss::new(Cause::Concurrent, "the request that wrote the prefix had not been answered yet")
            }
            _ => {
                Miss::new(Cause::Unknown, "the prefix is the same and within its lifetime, but was not read")
            }
        };
        Some(Miss { tokens, ..miss })
    }

    /// Much text that was sent before comes after the last mark.
    fn unmarked(&self) -> Option<Miss> {
        let current = self.current;
        let shape = current.shape();
        let repeated =
            shape.bytes(self.predecessor?.common.current).saturating_sub(shape.bytes(current.marked_len()));
        let tokens = current.tokens_in(repeated).min(current.usage.input);
        let message = format!("about {tokens} tokens that were sent before come after the last cache mark");
        (tokens >= WORTH_A_MARK).then(|| Miss { tokens, ..Miss::new(Cause::NoMark, message) })
    }

    fn cold(&self) -> Option<Miss> {
        match (self.current.usage.cache_read, self.current.cached_tokens()) {
            (0, 0) => {
                let tokens = self.current.prefix_tokens(self.repeated().min(self.current.marked_len()));
                let message = "the prefix is marked and long enough, but the provider cached none of it";
                Some(Miss { tokens, ..Miss::new(Cause::Unknown, message) })
            }
            (0, _) => Some(Miss::new(Cause::First, "no recorded request had cached this prefix")),
            _ => None,
        }
    }

    /// The number of leading segments that the request shares with its predecessor.
    fn repeated(&self) -> usize {
        self.predecessor.map_or(0, |predecessor| predecessor.common.current)
    }

    /// The earlier request that left the longest readable prefix in the cache, and that prefix's size.
    fn longest_readable(&self, when: CachedAt) -> Option<(&Comparison<'_>, u64)> {
        let sizes = self.all.iter().map(|other| (other, other.readable(when)));
        sizes.filter(|(_, bytes)| *bytes > 0).max_by_key(|(other, bytes)| (*bytes, other.earlier.sent))
    }

    /// The tokens by which the read falls short of `bytes` of an earlier request, if beyond the margin of error.
    fn shortfall(&self, other: &Comparison, bytes: u64) -> Option<u64> {
        let earlier = other.earlier;
        let read = self.current.usage.cache_read;
        let expected = earlier.tokens_in(bytes).min(earlier.cached_tokens());
        // The provider has counted all that it held. Of a part we know only the bytes, and texts differ in density.
        let is_counted = bytes >= earlier.shape().bytes(earlier.marked_len());
        let margin = self.granularity() + if is_counted { expected / 20 } else { expected * 2 / 3 };
        (expected > read && (read == 0 || expected > read + margin)).then(|| expected - read)
    }

    fn granularity(&self) -> u64 {
        if self.current.caching.is_automatic { AUTOMATIC_STEP } else { 0 }
    }
}
