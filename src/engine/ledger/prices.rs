//! The prices of tokens: a dated table, which a project's own prices override.

use serde::{Deserialize, Serialize};

use super::entry::rounded;
use crate::plan::{Model, Price};
use crate::runtime::message::Usage;

const TABLE: &str = include_str!("prices.tsv");

/// The day on which the table was taken.
pub(super) fn date() -> &'static str {
    TABLE.lines().next().unwrap_or_default().trim_start_matches("# ")
}

/// A model's prices for a prompt of some size, and the shortest prefix that it caches.
#[derive(Default, Serialize, Deserialize)]
pub(super) struct Pricing {
    price: Price,
    pub minimum: Option<u64>,
}

impl Pricing {
    /// Only an exact id is looked up: a model that is named like another need not cost the same.
    pub fn of(model: &Model, prompt_tokens: u64) -> Pricing {
        let id = model.id.as_deref().unwrap_or_default();
        let id = id.strip_prefix("models/").unwrap_or(id);
        let rows = TABLE.lines().filter_map(|line| row(line.strip_prefix(id)?.strip_prefix('\t')?));
        let listed = rows.rev().find(|(from, _)| *from <= prompt_tokens).unwrap_or_default().1;
        let own = model.price;
        let table = listed.price;
        let price = Price {
            input: own.input.or(table.input),
            output: own.output.or(table.output),
            cache_read: own.cache_read.or(table.cache_read),
            cache_write: own.cache_write.or(table.cache_write),
            cache_write_long: own.cache_write_long.or(table.cache_write_long),
        };
        Pricing { price, minimum: model.cache_minimum.map(u64::from).or(listed.minimum) }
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

/// Parses a line of the table, after its id, into the smallest prompt that the line applies to and its prices.
fn row(cells: &str) -> Option<(u64, Pricing)> {
    let mut cells = cells.split('\t');
    let from = cells.next()?.parse().ok()?;
    let [input, output, cache_read, cache_write, cache_write_long] =
        std::array::from_fn(|_| cells.next()?.parse().ok());
    let price = Price { input, output, cache_read, cache_write, cache_write_long };
    Some((from, Pricing { price, minimum: cells.next()?.parse().ok() }))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_dated_and_each_row_has_a_price_for_input() {
        assert!(date().parse::<jiff::civil::Date>().is_ok());
        for line in TABLE.lines().filter(|line| !line.starts_with('#')) {
            let (_, pricing) = row(line.split_once('\t').unwrap().1).expect(line);
            assert!(pricing.price.input.is_some_and(|price| price > 0.0), "{line}");
        }
    }
}
