//! Sizes, in bytes, chars or tokens.

use super::AssemblyJob;
use crate::plan::{Counter, Limit, Unit};
use crate::runtime::error::Error;
use crate::runtime::message::{Media, Message, TokenCountable, Tool};

/// The prompt's token counter.
pub(crate) type CountTokens<'a> = &'a (dyn Fn(&str) -> Result<usize, Error> + Sync);

/// An estimate also allows for the role and the markers around each message.
const ESTIMATED_ENVELOPE: usize = 8;

/// No counter can see into media, so it gets a flat guess: a large image, or a document of a few dense pages.
fn media_tokens(media: &Media) -> usize {
    if media.is_image() { 2_000 } else { 10_000.max(media.bytes() / 10) }
}

impl AssemblyJob<'_> {
    pub(super) fn size(&self, unit: Unit, text: &str) -> Result<usize, Error> {
        match unit {
            Unit::Bytes => Ok(text.len()),
            Unit::Chars => Ok(text.chars().count()),
            // A host's counter may say anything, and sums of sizes must not overflow.
            Unit::Tokens => (self.count_tokens)(text).map(|count| count.min(u32::MAX as usize)),
        }
    }

    /// The first of `limits` that `text` is over, and its size in that unit.
    pub(super) fn excess(&self, limits: &[Limit], text: &str) -> Result<Option<(Limit, usize)>, Error> {
        for limit in limits {
            let size = self.size(limit.unit, text)?;
            if size > limit.most {
                return Ok(Some((*limit, size)));
            }
        }
        Ok(None)
    }

    /// `size` measures a text in `unit`.
    pub(crate) fn message_size(
        &self,
        unit: Unit,
        message: &Message,
        size: impl Fn(&str) -> Result<usize, Error>,
    ) -> Result<usize, Error> {
        let is_estimate = unit == Unit::Tokens && self.prompt.counter == Counter::Estimate;
        let (mut total, mut failure) = (if is_estimate { ESTIMATED_ENVELOPE } else { 0 }, None);
        message.for_each_counted(&mut |counted| match counted {
            TokenCountable::Text(text) => match size(text) {
                Ok(size) => total += size,
                Err(error) => failure = Some(error),
            },
            TokenCountable::Media(media) if unit == Unit::Tokens => total += media_tokens(media),
            TokenCountable::Media(_) => {}
        });
        failure.map_or(Ok(total), Err)
    }
}

pub(crate) fn tool_size(tool: &Tool, size: impl Fn(&str) -> Result<usize, Error>) -> Result<usize, Error> {
    let schema = tool.schema.as_ref().map(ToString::to_string);
    [Some(&tool.name), tool.description.as_ref(), schema.as_ref()]
        .into_iter()
        .flatten()
        .map(|text| size(text))
        .sum()
}

/// The greatest `n` up to `most` that `fits`, if zero does. The search starts small, as measuring costs
/// more for more. It assumes that all below a fitting `n` fit; if not, it still returns one that does.
pub(super) fn greatest(
    most: usize,
    mut fits: impl FnMut(usize) -> Result<bool, Error>,
) -> Result<Option<usize>, Error> {
    if !fits(0)? {
        return Ok(None);
    }
    let (mut good, mut bad) = (0, None);
    while good < most && bad != Some(good + 1) {
        let probe = bad.map_or((2 * good + 1).min(most), |bad| usize::midpoint(good, bad));
        if fits(probe)? { good = probe } else { bad = Some(probe) }
    }
    Ok(Some(good))
}
