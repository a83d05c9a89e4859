//! Sizes, in bytes, chars or tokens.

use super::AssemblyJob;
use crate::plan::{Counter, Limit, Unit};
use crate::runtime::error::Error;
use crate::runtime::message::{Media, Message, TokenCountable, Tool};

/// Tokens that an estimate adds per message, for the role and the markers around it.
const ESTIMATED_ENVELOPE: usize = 8;

/// A flat guess at media's tokens, which no counter can see into: a large image, or a few dense pages.
pub(super) fn media_tokens(media: &Media) -> usize {
    if media.is_image() { 2_000 } else { 10_000.max(media.byte_len() / 10) }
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

    pub(super) fn measure(&self, unit: Unit, message: &Message) -> Result<usize, Error> {
        self.message_size(unit, message, |text| self.size(unit, text))
    }

    /// A message's size in `unit`, where `size` measures each text.
    pub(crate) fn message_size(
        &self,
        unit: Unit,
        message: &Message,
        size: impl Fn(&str) -> Result<usize, Error>,
    ) -> Result<usize, Error> {
        let is_estimate = unit == Unit::Tokens && self.prompt.counter == Counter::Estimate;
        let mut total = if is_estimate { ESTIMATED_ENVELOPE } else { 0 };
        let mut last_error = None;
        message.for_each_counted(&mut |counted| match counted {
            TokenCountable::Text(text) => match size(text) {
                Ok(size) => total += size,
                Err(error) => last_error = Some(error),
            },
            TokenCountable::Media(media) if unit == Unit::Tokens => total += media_tokens(media),
            TokenCountable::Media(_) => {}
        });
        last_error.map_or(Ok(total), Err)
    }
}

pub(crate) fn tool_size(tool: &Tool, size: impl Fn(&str) -> Result<usize, Error>) -> Result<usize, Error> {
    let schema = tool.schema.as_ref().map(ToString::to_string);
    // An API's own fields may be long, as `input_examples` are, and only one API's are sent.
    let fields = tool.provider.values().map(|fields| serde_json::Value::from(fields.clone()).to_string());
    let fields = fields.max_by_key(String::len);
    std::iter::once(&tool.name)
        .chain(&tool.description)
        .chain(&schema)
        .chain(&fields)
        .map(|text| size(text))
        .sum()
}

/// The greatest `n` up to `most` that `fits`, or `None` if zero does not. The search gallops up from zero, since a
/// larger `n` costs more to measure. If `fits` is not monotonic, the result still fits.
pub(super) fn greatest(
    most: usize,
    mut fits: impl FnMut(usize) -> Result<bool, Error>,
) -> Result<Option<usize>, Error> {
    if !fits(0)? {
        return Ok(None);
    }
    let mut good = 0;
    let mut bad = None;
    while good < most && bad != Some(good + 1) {
        let probe = bad.map_or((2 * good + 1).min(most), |bad| usize::midpoint(good, bad));
        if fits(probe)? { good = probe } else { bad = Some(probe) }
    }
    Ok(Some(good))
}
