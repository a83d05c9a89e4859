//! Token counters: exact ones, loaded at their first use, and an estimate.

#[cfg(feature = "openai-tokens")]
mod bpe;
mod counts;
mod estimate;
#[cfg(feature = "openai-tokens")]
mod openai;

use parking_lot::RwLock;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::plan::Counter;
use crate::runtime::error::{BoxError, Error, ErrorKind};
use counts::CountCache;

/// The built-in token counters, with a cache of counts for each counter in use.
#[derive(Default)]
pub(crate) struct CachedCounters(RwLock<BTreeMap<Counter, Arc<CountCache>>>);

pub(crate) fn counter_error(counter: &Counter, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Setup, format!("cannot count tokens with `{}`: {cause}", counter.name()))
}

/// Converts the result of the host's counter. `None` means that the host gave no counter.
pub(crate) fn host_count(counter: &Counter, count: Option<Result<usize, BoxError>>) -> Result<usize, Error> {
    let count = count.ok_or_else(|| counter_error(counter, "the host gave no counter"))?;
    count.map_err(|cause| Error::from_hook("token counter", cause))
}

/// Splits text where no token of OpenAI's encodings can span: after a blank line, before anything but a space or
/// `/`. Counts are cached by paragraph, so a long message is recounted only where it changed.
fn paragraphs(text: &str) -> impl Iterator<Item = &str> {
    let starts_piece =
        |at: &usize| text.as_bytes().get(*at).is_some_and(|next| next.is_ascii_graphic() && *next != b'/');
    let breaks = memchr::memchr_iter(b'\n', text.as_bytes());
    let blank_lines = breaks.filter(|at| text.as_bytes().get(at + 1) == Some(&b'\n')).map(|at| at + 2);
    let mut start = 0;
    blank_lines
        .filter(starts_piece)
        .chain([text.len()])
        .filter_map(move |end| text.get(std::mem::replace(&mut start, end)..end))
}

impl CachedCounters {
    /// Counts the tokens of `text`. `external` does so for a counter that is not built in: the host's, or a file's.
    pub fn count(
        &self,
        counter: &Counter,
        text: &str,
        external: impl FnOnce() -> Result<usize, Error>,
    ) -> Result<usize, Error> {
        match counter {
            Counter::Estimate => Ok(estimate::count(text)),
            Counter::Host | Counter::File(_) => self.cache(counter).get_or(text, external),
            Counter::O200kBase | Counter::Cl100kBase => {
                let cache = self.cache(counter);
                paragraphs(text).map(|text| cache.get_or(text, || openai_count(counter, text))).sum()
            }
        }
    }

    fn cache(&self, counter: &Counter) -> Arc<CountCache> {
        let known = self.0.read().get(counter).cloned();
        known.unwrap_or_else(|| self.0.write().entry(counter.clone()).or_default().clone())
    }
}

#[cfg(feature = "openai-tokens")]
fn openai_count(counter: &Counter, text: &str) -> Result<usize, Error> {
    Ok(if *counter == Counter::O200kBase { openai::O200K.count(text) } else { openai::CL100K.count(text) })
}

#[cfg(not(feature = "openai-tokens"))]
fn openai_count(counter: &Counter, _: &str) -> Result<usize, Error> {
    Err(counter_error(counter, "this build lacks the `openai-tokens` feature"))
}
