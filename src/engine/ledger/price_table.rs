//! The built-in prices, by seller and model. `tests/tools/model_data.py` writes the table, whose head gives its layout.

use std::collections::HashMap;
use std::sync::LazyLock;

use jiff::Timestamp;
use jiff::civil::{Date, DateTime, Time};
use jiff::tz::TimeZone;

use crate::plan::{Api, Model, Price};
use crate::runtime::providers::{ModelId, Spelling};

const TABLE: &str = include_str!("prices.tsv");

/// The sellers of ids that name no platform, each with its domain if others serve the same ids at other prices.
const PLAIN_SELLERS: [(&str, Option<&str>); 6] = [
    ("anthropic", None),
    ("openai", None),
    ("google", None),
    ("deepseek", Some("deepseek.com")),
    ("mistral", Some("mistral.ai")),
    ("x-ai", None),
];

/// The day on which the table was taken.
pub(super) fn date() -> &'static str {
    TABLE.lines().next().unwrap_or_default().trim_start_matches("# ")
}

#[derive(Clone, Copy)]
pub(super) struct ListedPrice {
    when: Validity,
    smallest_prompt: u64,
    pub price: Price,
    pub cache_minimum: Option<u64>,
    pub fast_multiple: Option<f64>,
    pub us_multiple: Option<f64>,
}

/// The time at which a price holds, in UTC.
#[derive(Clone, Copy)]
enum Validity {
    Always,
    Since(Date),
    /// Each day, from the first time until the second, which may be past midnight.
    Hours(Time, Time),
}

impl Validity {
    fn holds(self, at: DateTime) -> bool {
        match self {
            Validity::Always => true,
            Validity::Since(day) => day <= at.date(),
            Validity::Hours(start, end) if start <= end => (start..end).contains(&at.time()),
            Validity::Hours(start, end) => !(end..start).contains(&at.time()),
        }
    }
}

struct Listing {
    seller: &'static str,
    id: ModelId,
    /// The table's lines, which are parsed only when they are used.
    rows: &'static str,
}

/// By the model's name.
static LISTINGS: LazyLock<HashMap<String, Vec<Listing>>> = LazyLock::new(|| {
    let mut listings = HashMap::<_, Vec<_>>::new();
    let mut rest = TABLE;
    while let Some((line, after)) = rest.split_once('\n') {
        let length = after.split_inclusive('\n').take_while(|row| row.starts_with('\t')).map(str::len).sum();
        let rows;
        (rows, rest) = after.split_at(length);
        let Some((seller, ids)) = line.split_once('\t') else { continue };
        for id in ids.split_whitespace().map(ModelId::parse) {
            listings.entry(id.name.clone()).or_default().push(Listing { seller, id, rows });
        }
    }
    listings
});

/// The price of a prompt of this size at the time `at`. Only the whole name matches, since a model that is named like
/// another need not cost the same. `model.base_url` is only a host.
pub(super) fn look_up(model: &Model, prompt_tokens: u64, at: u64) -> Option<ListedPrice> {
    let wanted = ModelId::parse(model.known_as());
    let own = ModelId::parse(model.id.as_deref().unwrap_or_default()).spelling;
    let spelling = match (wanted.spelling, own) {
        (Spelling::Plain, Spelling::Plain) if model.api == Some(Api::Bedrock) => {
            Spelling::Bedrock { region: None }
        }
        // `like` may name the model, and `id` its platform.
        (Spelling::Plain, platform @ (Spelling::Bedrock { .. } | Spelling::Vertex)) => platform,
        (spelling, _) => spelling,
    };
    let is_at = |domain: &str| {
        model.base_url.as_deref().is_none_or(|host| host == domain || host.ends_with(&format!(".{domain}")))
    };
    // The lower the better.
    let rank = |Listing { seller, id, .. }: &Listing| {
        let of_platform = match (spelling, id.spelling) {
            (Spelling::FineTune, Spelling::FineTune) => 0,
            (Spelling::FineTune, _) | (_, Spelling::FineTune) => return None,
            (Spelling::Bedrock { .. }, _) if *seller != "aws" => return None,
            (Spelling::Bedrock { .. }, listed) if listed == spelling => 0,
            // Regions share a price, apart from these two.
            (Spelling::Bedrock { region: Some("global" | "us-gov") }, _)
            | (Spelling::Bedrock { .. }, Spelling::Bedrock { region: Some("global" | "us-gov") }) => {
                return None;
            }
            (Spelling::Bedrock { .. }, _) => 1,
            (Spelling::Routed, _) => (*seller == "openrouter" && is_at("openrouter.ai")).then_some(0)?,
            (Spelling::Vertex, _) => ["google", "anthropic"].iter().position(|known| known == seller)?,
            (Spelling::Plain, _) => PLAIN_SELLERS
                .iter()
                .position(|(known, domain)| known == seller && domain.is_none_or(is_at))?,
        };
        let of_snapshot = match (&wanted.snapshot, &id.snapshot) {
            (wanted, listed) if wanted == listed => 0,
            (_, None) => 1,
            _ => 2,
        };
        (id.variant == wanted.variant).then_some((of_platform, of_snapshot))
    };
    let ranked = LISTINGS.get(&wanted.name)?.iter().filter_map(|listing| Some((rank(listing)?, listing)));
    let (_, listing) = ranked.min_by_key(|(rank, _)| *rank)?;
    let at =
        Timestamp::from_millisecond(at.try_into().ok()?).ok()?.to_zoned_datetime(TimeZone::UTC).datetime();
    listing
        .rows
        .lines()
        .rev()
        .filter_map(parse_row)
        .find(|row| row.when.holds(at) && row.smallest_prompt <= prompt_tokens)
}

fn parse_row(line: &str) -> Option<ListedPrice> {
    let mut cells = line.split('\t').skip(1);
    let when = match cells.next()? {
        "-" => Validity::Always,
        hours if let Some((start, end)) = hours.split_once('/') => {
            Validity::Hours(start.parse().ok()?, end.parse().ok()?)
        }
        day => Validity::Since(day.parse().ok()?),
    };
    let smallest_prompt = cells.next()?.parse().ok()?;
    let [input, output, cache_read, cache_write, cache_write_long, minimum, fast_multiple, us_multiple] =
        std::array::from_fn(|_| cells.next()?.parse::<f64>().ok());
    Some(ListedPrice {
        when,
        smallest_prompt,
        price: Price { input, output, cache_read, cache_write, cache_write_long },
        cache_minimum: minimum.map(|tokens| tokens as u64),
        fast_multiple,
        us_multiple,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_table_is_dated_and_each_row_has_a_price_for_input() {
        assert!(date().parse::<Date>().is_ok());
        let rows: Vec<_> = LISTINGS.values().flatten().flat_map(|listing| listing.rows.lines()).collect();
        assert!(rows.len() > 1_000);
        for row in rows {
            assert!(parse_row(row).expect(row).price.input.is_some(), "{row}");
        }
    }
}
