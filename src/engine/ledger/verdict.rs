//! Decides whether a read fell short, and of the possible causes names the one to put right first.
//!
//! Two yardsticks are taken from the earlier requests. What is *readable* is the longest prefix that any of them
//! left in the cache. What is *reusable* is all that this request has in common with the one it follows on from.
//! Reading less than the first is the provider's doing; the distance to the second is the request's own.

use std::sync::Arc;

use super::compare::{Comparison, Sameness, When};
use super::entry::{Cause, Miss};
use super::request::RecordedRequest;
use crate::plan::NOW;
use crate::runtime::suggest::quoted;
use crate::runtime::time::format_millis;

/// An automatic cache is read in steps of this many tokens.
const AUTOMATIC_STEP: u64 = 128;
/// Repeated text after the last mark is worth a mark of its own from this many tokens.
const WORTH_A_MARK: u64 = 1_024;

pub(super) fn judge(this: &RecordedRequest, earlier: &[Arc<RecordedRequest>]) -> Option<Miss> {
    let unread = this.usage.input + this.usage.cache_write;
    if unread == 0 {
        return None;
    }
    let all: Vec<_> = earlier.iter().map(|earlier| Comparison::new(this, earlier)).collect();
    let of_prompt = all.iter().filter(|other| other.earlier.request.prompt == this.request.prompt);
    // Of equals, this takes the newest.
    let case = Case { this, kin: of_prompt.max_by_key(|other| other.similarity()), all: &all };
    let causes = [Case::uncached, Case::changed, Case::expired, Case::unread, Case::unmarked, Case::first];
    let miss = causes.into_iter().find_map(|cause| cause(&case))?;
    Some(Miss { tokens: miss.tokens.min(unread), ..miss })
}

struct Case<'a> {
    this: &'a RecordedRequest,
    /// The request that this one follows on from, or else the most similar of its prompt.
    kin: Option<&'a Comparison<'a>>,
    all: &'a [Comparison<'a>],
}

impl Case<'_> {
    /// The request could not be cached at all.
    fn uncached(&self) -> Option<Miss> {
        let (this, marked) = (self.this, self.this.marked());
        if this.held() > 0 {
            return None;
        }
        let repeated = self.repeated();
        let tokens = |pieces: usize| this.tokens(this.shape().bytes(pieces));
        if marked == 0 {
            return Some(Miss {
                tokens: tokens(repeated),
                ..Miss::new(Cause::NoMark, "the request has no cache mark")
            });
        }
        let size = tokens(marked);
        // The size is an estimate, and that nothing was written speaks for the minimum.
        let miss = match this.tariff.minimum {
            Some(minimum) if size < minimum + minimum / 4 => {
                let size = size.min(minimum.saturating_sub(1));
                let message =
                    format!("the prefix has about {size} tokens, and the model caches none under {minimum}");
                Miss::new(Cause::UnderMinimum, message)
            }
            // It may have reported no write, so the other causes still apply.
            Some(_) => return None,
            None if self.all.iter().any(|other| other.is_same_cache() && other.earlier.held() > 0) => {
                return None;
            }
            None => Miss::new(Cause::Unknown, "nothing was cached, and the model's minimum is not known"),
        };
        Some(Miss { tokens: tokens(repeated.min(marked)), ..miss })
    }

    /// It differs from the request that it follows on from, within what that one cached.
    fn changed(&self) -> Option<Miss> {
        let kin = self.kin?;
        let (miss, sameness) = self.difference(kin);
        let readable = self.holder(When::Now).map_or(0, |(_, bytes)| bytes);
        let lost = self.this.tokens(kin.reusable(When::Now, sameness).saturating_sub(readable));
        let tokens = lost.min(kin.earlier.held().saturating_sub(self.this.usage.cache_read));
        (tokens > self.noise()).then_some(Miss { tokens, ..miss })
    }

    /// Also says what counts as lost. For a new conversation, new text in a block does not.
    fn difference(&self, kin: &Comparison) -> (Miss, Sameness) {
        if !kin.is_same_cache() {
            let message = match (&kin.earlier.request.model.id, &self.this.request.model.id) {
                (Some(old), Some(new)) if old != new => {
                    format!("the model changed from {} to {}", quoted(old), quoted(new))
                }
                _ => "the model, its address or its key changed".to_owned(),
            };
            let sameness = if kin.is_same_conversation() { Sameness::Name } else { Sameness::Text };
            return (Miss::new(Cause::Model, message), sameness);
        }
        let miss = kin.first_difference();
        let is_for_all = self.this.request.broke.is_some()
            || miss.cause == Cause::Reload
            || miss.values.iter().any(|value| value == NOW);
        let is_new_run = miss.cause == Cause::HistoryEdited && !kin.has_history();
        if kin.is_same_conversation() && !is_new_run || is_for_all {
            return (miss, Sameness::Name);
        }
        // Another conversation's values are not a change, but text that all share is lost behind them.
        let message = match (&miss.block, &miss.tool) {
            (Some(name), _) => format!("a new conversation, which parts from the others at {}", quoted(name)),
            (_, Some(name)) => {
                format!("a new conversation, which parts from the others at the tool {}", quoted(name))
            }
            _ => "a new conversation".to_owned(),
        };
        (Miss { cause: Cause::First, message, excerpt: None, ..miss }, Sameness::Text)
    }

    fn expired(&self) -> Option<Miss> {
        let alive = self.holder(When::Now).map_or(0, |(_, bytes)| bytes);
        let of_kin = self.kin.filter(|kin| kin.is_same_cache() && kin.is_same_conversation());
        let of_kin = of_kin
            .filter(|kin| kin.reusable(When::Ever, Sameness::Text) > kin.reusable(When::Now, Sameness::Text));
        let of_kin = of_kin.map(|kin| (kin, kin.reusable(When::Ever, Sameness::Text)));
        let longest = of_kin.into_iter().chain(self.holder(When::Ever)).max_by_key(|(_, bytes)| *bytes);
        let (other, bytes) = longest.filter(|(_, bytes)| *bytes > alive)?;
        let marks = other.earlier.marks().into_iter();
        let lifetime =
            marks.map(|mark| mark.seconds.saturating_mul(1_000)).filter(|time| *time < other.gap()).max()?;
        let (gap, lifetime) = (format_millis(other.gap() / 1_000 * 1_000), format_millis(lifetime));
        let keeps = if other.earlier.caching.is_automatic { "may be gone after" } else { "is kept for" };
        let message = format!("the prefix was last used {gap} earlier, and {keeps} {lifetime}");
        Some(Miss { tokens: self.shortfall(other, bytes)?, ..Miss::new(Cause::Expired, message) })
    }

    /// A prefix was in the cache, as far as we know, and was not read.
    fn unread(&self) -> Option<Miss> {
        let (this, (holder, bytes)) = (self.this, self.holder(When::Now)?);
        let (tokens, earlier) = (self.shortfall(holder, bytes)?, holder.earlier);
        let pieces = &this.shape().pieces;
        let cached =
            pieces.iter().take_while(|piece| piece.end <= bytes).last().map_or(0, |piece| piece.parts);
        let marked = this.marks().into_iter().filter_map(|mark| pieces.get(mark.pieces.checked_sub(1)?));
        let distance =
            marked.filter(|piece| piece.end >= bytes).map(|piece| piece.parts.saturating_sub(cached)).min();
        let miss = match distance.zip(this.caching.look_back) {
            _ if distance.is_none() => {
                Miss::new(Cause::NoMark, "the last cache mark is before the end of the cached prefix")
            }
            Some((distance, most)) if distance >= most => Miss::new(
                Cause::LookBack,
                format!(
                    "{distance} content blocks came after the cached prefix, and the provider looks at {most}"
                ),
            ),
            _ if this.request.settings != earlier.request.settings => Miss::new(
                Cause::Model,
                "the model's parameters, its headers or the type of its answer changed",
            ),
            _ if earlier.recorded > this.sent && earlier.usage.cache_read < tokens => {
                Miss::new(Cause::Concurrent, "the request that wrote the prefix had not been answered yet")
            }
            _ => {
                Miss::new(Cause::Unknown, "the prefix is the same and within its lifetime, but was not read")
            }
        };
        Some(Miss { tokens, ..miss })
    }

    /// Much that was sent before comes after the last mark.
    fn unmarked(&self) -> Option<Miss> {
        let (this, shape) = (self.this, self.this.shape());
        let repeated = shape.bytes(self.kin?.common.this).saturating_sub(shape.bytes(this.marked()));
        let tokens = this.tokens(repeated).min(this.usage.input);
        let message = format!("about {tokens} tokens that were sent before come after the last cache mark");
        (tokens >= WORTH_A_MARK).then(|| Miss { tokens, ..Miss::new(Cause::NoMark, message) })
    }

    fn first(&self) -> Option<Miss> {
        let (this, repeated) = (self.this, self.repeated());
        match (this.usage.cache_read, this.held()) {
            (0, 0) => Some(Miss {
                tokens: this.tokens(this.shape().bytes(repeated.min(this.marked()))),
                ..Miss::new(
                    Cause::Unknown,
                    "the prefix is marked and long enough, but the provider cached none of it",
                )
            }),
            (0, _) => Some(Miss::new(Cause::First, "no recorded request had cached this prefix")),
            _ => None,
        }
    }

    /// How many of its first pieces are as in the request that it follows on from.
    fn repeated(&self) -> usize {
        self.kin.map_or(0, |kin| kin.common.this)
    }

    /// The request that left the longest prefix of this one in the cache, and that prefix's size.
    fn holder(&self, when: When) -> Option<(&Comparison<'_>, u64)> {
        let sizes = self.all.iter().map(|other| (other, other.readable(when)));
        sizes.filter(|(_, bytes)| *bytes > 0).max_by_key(|(other, bytes)| (*bytes, other.earlier.sent))
    }

    /// By how many tokens the read is less than `bytes` of an earlier request, if by more than we may be wrong.
    fn shortfall(&self, other: &Comparison, bytes: u64) -> Option<u64> {
        let (earlier, read) = (other.earlier, self.this.usage.cache_read);
        let expected = earlier.tokens(bytes).min(earlier.held());
        // The provider has counted all that it held. Of a part we know only the bytes, and texts differ in density.
        let is_counted = bytes >= earlier.shape().bytes(earlier.marked());
        let doubt = self.noise() + if is_counted { expected / 20 } else { expected * 2 / 3 };
        (read == 0 || expected > read + doubt)
            .then(|| expected.saturating_sub(read))
            .filter(|tokens| *tokens > 0)
    }

    fn noise(&self) -> u64 {
        if self.this.caching.is_automatic { AUTOMATIC_STEP } else { 0 }
    }
}
