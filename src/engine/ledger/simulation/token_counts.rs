//! Counts a request's tokens as a budget does, in place of the provider's own count.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::RandomState;
use parking_lot::Mutex;

use super::super::shape::RequestShape;
use crate::engine::Engine;
use crate::plan::Unit;
use crate::runtime::assemble::tool_size;
use crate::runtime::assembly::Assembly;
use crate::runtime::error::{Error, ErrorKind};
use crate::runtime::message::Message;

pub(super) struct RequestCounter {
    engine: Engine,
    /// The counts by a hash of the counter and the text. Nearly all of a request's text was in the one before it.
    known: Mutex<HashMap<u64, usize>>,
    hasher: RandomState,
}

impl RequestCounter {
    pub fn new(engine: Engine) -> RequestCounter {
        RequestCounter { engine, known: Mutex::default(), hasher: RandomState::default() }
    }

    /// The request's tokens up to the end of each segment of its `shape`, and the tokens of the `reply`.
    pub fn count(
        &self,
        assembly: &Assembly,
        shape: &RequestShape,
        reply: &[Message],
    ) -> Result<(Vec<u64>, u64), Error> {
        let trace =
            assembly.trace().ok_or_else(|| Error::new(ErrorKind::Setup, "the assembly has no trace"))?;
        let prompt = trace.assembled_prompt()?;
        let count = |text: &str| {
            let key = self.hasher.hash_one((prompt.counter.name(), text));
            let mut known = self.known.lock();
            if let Some(tokens) = known.get(&key) {
                return Ok(*tokens);
            }
            let tokens = self.engine.counters().count(&prompt.counter, text, None)?;
            known.insert(key, tokens);
            Ok(tokens)
        };
        let job = trace.measuring_job(prompt, &count);
        let of_message = |message: &Message| match message.content.is_empty() {
            true => Ok(0),
            false => job.message_size(Unit::Tokens, message, count),
        };
        let tools = assembly.leading_tools().iter().map(|tool| tool_size(tool, count));
        let sizes: Vec<_> =
            tools.chain(assembly.messages.iter().map(of_message)).collect::<Result<_, _>>()?;
        let output: usize = reply.iter().map(of_message).sum::<Result<_, _>>()?;
        Ok((by_segment(shape, &sizes), output as u64))
    }
}

/// The running total of `sizes`, which has one for each tool and message. A message's segments share by their bytes.
fn by_segment(shape: &RequestShape, sizes: &[usize]) -> Vec<u64> {
    let mut totals = Vec::with_capacity(shape.segments.len());
    let mut before = 0;
    for (end, size) in shape.item_ends.iter().copied().zip(sizes.iter().map(|size| *size as u64)) {
        let start = totals.len();
        let bytes = |segments| shape.bytes(segments) - shape.bytes(start);
        let share = |segments| (size * bytes(segments)).checked_div(bytes(end)).unwrap_or(size);
        totals.extend((start + 1..=end).map(|segments| before + share(segments)));
        before += size;
    }
    totals
}
