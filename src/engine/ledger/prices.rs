//! The prices of tokens: a dated table, which a project's own prices override.

use serde::{Deserialize, Serialize};

use super::entry::rounded;
use super::{ReportedUsage, price_table};
use crate::plan::{Model, Price};
use crate::runtime::message::Usage;

/// Anthropic's surcharge for inference in the US, which is the same for every model that offers it.
const US_MULTIPLE: f64 = 1.1;

/// A model's prices for a prompt of some size, and the shortest prefix that it caches.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Pricing {
    price: Price,
    pub minimum: Option<u64>,
}

impl Pricing {
    /// The prices of a request that was sent at `at`. A project's own prices are final, and get no surcharge.
    pub fn of(model: &Model, prompt_tokens: u64, reported: &ReportedUsage, at: u64) -> Pricing {
        let listed = price_table::look_up(model, prompt_tokens, at);
        let multiple = listed.and_then(|listed| {
            let fast = if reported.is_fast { listed.fast_multiple? } else { 1.0 };
            let us = if reported.is_in_us { listed.us_multiple.unwrap_or(US_MULTIPLE) } else { 1.0 };
            reported.other_price.is_none().then_some(fast * us)
        });
        let table = listed.map(|listed| listed.price).unwrap_or_default();
        let rate = |own: Option<f64>, listed: Option<f64>| own.or_else(|| Some(listed? * multiple?));
        let own = model.price;
        let price = Price {
            input: rate(own.input, table.input),
            output: rate(own.output, table.output),
            cache_read: rate(own.cache_read, table.cache_read),
            cache_write: rate(own.cache_write, table.cache_write),
            cache_write_long: rate(own.cache_write_long, table.cache_write_long),
        };
        let minimum = model.cache_minimum.map(u64::from).or(listed.and_then(|listed| listed.cache_minimum));
        Pricing { price, minimum }
    }

    /// The bill, and the bill with no cache. Both or neither, so that their sums can be compared.
    pub fn bills(&self, usage: Usage) -> Option<(f64, f64)> {
        let uncached = Usage { input: usage.prompt_tokens(), output: usage.output, ..Usage::default() };
        self.cost(usage).zip(self.cost(uncached))
    }

    /// The cost of `tokens` beyond the price of a cache read. They count as cache writes, up to the usage's writes.
    pub fn surcharge(&self, tokens: u64, usage: Usage) -> Option<f64> {
        let cache_write = tokens.min(usage.cache_write);
        // Longer lifetimes come first in a prompt, and so do the tokens that a miss has lost.
        let cache_write_long = cache_write.min(usage.cache_write_long);
        let paid = Usage { input: tokens - cache_write, cache_write, cache_write_long, ..Usage::default() };
        let read = Usage { cache_read: tokens, ..Usage::default() };
        Some(rounded((self.cost(paid)? - self.cost(read)?).max(0.0)))
    }

    /// None if any kind of token that was used has no price.
    fn cost(&self, usage: Usage) -> Option<f64> {
        let Price { input, output, cache_read, cache_write, cache_write_long } = self.price;
        let kinds = [
            (usage.input, Some(input?)),
            (usage.output, output),
            (usage.cache_read, cache_read),
            (usage.cache_write.saturating_sub(usage.cache_write_long), cache_write),
            (usage.cache_write_long, cache_write_long),
        ];
        let mut used = kinds.into_iter().filter(|(tokens, _)| *tokens > 0);
        let millionths = used.try_fold(0.0, |sum, (tokens, rate)| Some(sum + tokens as f64 * rate?))?;
        Some(rounded(millionths / 1e6))
    }
}
