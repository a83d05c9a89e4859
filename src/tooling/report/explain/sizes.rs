//! Bytes and tokens, counted as a budget counts them.

use std::collections::BTreeMap;
use std::iter::Sum;

use serde::Serialize;

use super::Place;
use super::outline::Outline;
use crate::engine::token_counters::TokenCounters;
use crate::plan::{Counter, Unit};
use crate::runtime::assemble::{AssemblyJob, tool_size};
use crate::runtime::assembly::Assembly;
use crate::runtime::error::Error;
use crate::runtime::message::Message;

#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct Amount {
    pub bytes: usize,
    pub tokens: usize,
}

impl Sum for Amount {
    fn sum<I: Iterator<Item = Amount>>(amounts: I) -> Amount {
        amounts
            .fold(Amount::default(), |a, b| Amount { bytes: a.bytes + b.bytes, tokens: a.tokens + b.tokens })
    }
}

pub(super) struct Sizes<'a> {
    counters: &'a TokenCounters,
    pub counter: Counter,
    /// Each tool and each part. A message's first part also bears what the message itself costs.
    places: BTreeMap<Place, Amount>,
}

impl<'a> Sizes<'a> {
    pub fn new(
        outline: &Outline<'_>,
        assembly: &Assembly,
        counters: &'a TokenCounters,
    ) -> Result<Self, Error> {
        // The prompt has assembled without its counter, so an account of it should not fail for the lack of one.
        let own = &outline.prompt.counter;
        let counter = if counters.count(own, "", None).is_ok() { own.clone() } else { Counter::Estimate };
        let (trace, count_tokens) = (outline.trace, |text: &str| counters.count(&counter, text, None));
        let job = AssemblyJob {
            is_degraded: &|_| false,
            program: &trace.program,
            name: &trace.prompt,
            prompt: outline.prompt,
            values: &|name| trace.values.get(name),
            now: &trace.now,
            host_tools: &[],
            count_tokens: &count_tokens,
            conversation: None,
            is_detailed: false,
        };
        let bytes = |text: &str| Ok(text.len());
        let of_message = |message: &Message| -> Result<_, Error> {
            let tokens = job.message_size(Unit::Tokens, message, count_tokens)?;
            Ok(Amount { bytes: job.message_size(Unit::Bytes, message, bytes)?, tokens })
        };

        let mut places = BTreeMap::new();
        for (index, tool) in assembly.tools.iter().enumerate() {
            let size = Amount { bytes: tool_size(tool, bytes)?, tokens: tool_size(tool, count_tokens)? };
            places.insert(Place::Tool { tool: index }, size);
        }
        for (index, message) in assembly.messages.iter().enumerate() {
            let envelope = of_message(&Message::new(message.role, Vec::new()))?.tokens;
            for (part, content) in message.content.iter().enumerate() {
                let mut alone = Message::new(message.role, vec![content.clone()]);
                if part == 0 {
                    alone.native = message.native.clone();
                }
                let mut size = of_message(&alone)?;
                size.tokens -= if part == 0 { 0 } else { envelope };
                places.insert(Place::Part { message: index, part }, size);
            }
        }
        Ok(Sizes { counters, counter, places })
    }

    pub fn of_text(&self, text: &str) -> Result<Amount, Error> {
        Ok(Amount { bytes: text.len(), tokens: self.counters.count(&self.counter, text, None)? })
    }

    pub fn at(&self, place: Place) -> Amount {
        self.places.get(&place).copied().unwrap_or_default()
    }

    pub fn through(&self, place: Place) -> Amount {
        self.places.range(..=place).map(|(_, size)| *size).sum()
    }

    pub fn starts(&self) -> BTreeMap<Place, usize> {
        let mut end = 0;
        let start = |(place, size): (&Place, &Amount)| {
            end += size.bytes;
            (*place, end - size.bytes)
        };
        self.places.iter().map(start).collect()
    }

    pub fn total(&self) -> Amount {
        self.places.values().copied().sum()
    }
}
