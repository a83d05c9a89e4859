//! Bytes and tokens, counted as a budget counts them.

use std::collections::BTreeMap;
use std::iter::Sum;

use serde::Serialize;

use super::RequestPlace;
use super::node_tree::NodeTree;
use crate::engine::token_counters::TokenCounters;
use crate::plan::{Counter, Unit};
use crate::runtime::assemble::tool_size;
use crate::runtime::assembly::Assembly;
use crate::runtime::error::Error;
use crate::runtime::message::Message;

#[derive(Clone, Copy, Default, Serialize)]
pub(super) struct TextSize {
    pub bytes: usize,
    pub tokens: usize,
}

impl Sum for TextSize {
    fn sum<I: Iterator<Item = TextSize>>(amounts: I) -> TextSize {
        let add = |a: Self, b: Self| Self { bytes: a.bytes + b.bytes, tokens: a.tokens + b.tokens };
        amounts.fold(Self::default(), add)
    }
}

pub(super) struct RequestSizes<'a> {
    counters: &'a TokenCounters,
    pub counter: Counter,
    /// The size of each tool and message part. A message's overhead is added to its first part.
    places: BTreeMap<RequestPlace, TextSize>,
}

impl<'a> RequestSizes<'a> {
    pub fn new(tree: &NodeTree<'_>, assembly: &Assembly, counters: &'a TokenCounters) -> Result<Self, Error> {
        // The prompt may have assembled without its counter, so a missing counter must not fail the explanation.
        let own = &tree.prompt.counter;
        let counter = if counters.count(own, "", None).is_ok() { own.clone() } else { Counter::Estimate };
        let count_tokens = |text: &str| counters.count(&counter, text, None);
        let job = tree.trace.measuring_job(tree.prompt, &count_tokens);
        let bytes = |text: &str| Ok(text.len());
        let of_message = |message: &Message| -> Result<_, Error> {
            let tokens = job.message_size(Unit::Tokens, message, count_tokens)?;
            Ok(TextSize { bytes: job.message_size(Unit::Bytes, message, bytes)?, tokens })
        };

        let mut places = BTreeMap::new();
        for (index, tool) in assembly.tools.iter().enumerate() {
            let size = TextSize { bytes: tool_size(tool, bytes)?, tokens: tool_size(tool, count_tokens)? };
            places.insert(RequestPlace::Tool { tool: index }, size);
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
                places.insert(RequestPlace::Part { message: index, part }, size);
            }
        }
        Ok(RequestSizes { counters, counter, places })
    }

    pub fn of_text(&self, text: &str) -> Result<TextSize, Error> {
        Ok(TextSize { bytes: text.len(), tokens: self.counters.count(&self.counter, text, None)? })
    }

    pub fn at(&self, place: RequestPlace) -> TextSize {
        self.places.get(&place).copied().unwrap_or_default()
    }

    pub fn through(&self, place: RequestPlace) -> TextSize {
        self.places.range(..=place).map(|(_, size)| *size).sum()
    }

    pub fn starts(&self) -> BTreeMap<RequestPlace, usize> {
        let mut end = 0;
        let start = |(place, size): (&RequestPlace, &TextSize)| {
            end += size.bytes;
            (*place, end - size.bytes)
        };
        self.places.iter().map(start).collect()
    }

    pub fn total(&self) -> TextSize {
        self.places.values().copied().sum()
    }
}
