//! Token counters: exact ones, loaded at their first use, and an estimate.

mod counts;
mod estimate;
#[cfg(feature = "openai-tokens")]
mod openai;

use parking_lot::RwLock;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::plan::Counter;
use crate::runtime::error::{BoxError, Error, ErrorKind};
use counts::Counts;

/// Remembers the counts of each counter that has been used.
#[derive(Default)]
pub(crate) struct Counters(RwLock<BTreeMap<Counter, Arc<Counts>>>);

pub(crate) fn unusable(counter: &Counter, cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::Setup, format!("cannot count tokens with `{}`: {cause}", counter.name()))
}

/// The outcome of the host's own counter, if it has one.
pub(crate) fn by_host(counter: &Counter, count: Option<Result<usize, BoxError>>) -> Result<usize, Error> {
    let count = count.ok_or_else(|| unusable(counter, "the host gave no counter"))?;
    count.map_err(|cause| Error::from_hook("token counter", cause))
}

/// Splits where no token of OpenAI's encodings can span: after a blank line, before anything but a space or `/`.
/// So a message of many blocks is counted again only where it has changed.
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

impl Counters {
    /// `external` counts `text` for a counter that is not built in: the host's, or a tokenizer's file.
    pub fn count(
        &self,
        counter: &Counter,
        text: &str,
        external: impl FnOnce() -> Result<usize, Error>,
    ) -> Result<usize, Error> {
        match counter {
            Counter::Estimate => Ok(estimate::count(text)),
            Counter::Host | Counter::File(_) => self.counts(counter).get_or(text, external),
            Counter::O200kBase | Counter::Cl100kBase => {
                let counts = self.counts(counter);
                paragraphs(text)
                    .map(|paragraph| counts.get_or(paragraph, || by_openai(counter, paragraph)))
                    .sum()
            }
        }
    }

    fn counts(&self, counter: &Counter) -> Arc<Counts> {
        let known = self.0.read().get(counter).cloned();
        known.unwrap_or_else(|| self.0.write().entry(counter.clone()).or_default().clone())
    }
}

#[cfg(feature = "openai-tokens")]
fn by_openai(counter: &Counter, text: &str) -> Result<usize, Error> {
    Ok(if *counter == Counter::O200kBase { openai::O200K.count(text) } else { openai::CL100K.count(text) })
}

#[cfg(not(feature = "openai-tokens"))]
fn by_openai(counter: &Counter, _: &str) -> Result<usize, Error> {
    Err(unusable(counter, "this build lacks the `openai-tokens` feature"))
}
