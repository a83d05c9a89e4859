//! The ledger's entry for one request, and sums of entries.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::runtime::message::Usage;

/// One recorded request.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Entry {
    /// When it was assembled, by the engine's clock, in RFC 3339.
    pub at: String,
    /// The id of its run.
    pub run: String,
    /// The trace id that the host gave its run.
    pub trace_id: Option<String>,
    /// The prompt's name.
    pub prompt: String,
    /// The provider's name for the model.
    pub model: Option<String>,
    /// The hash of the plan that it came from.
    pub plan: String,
    /// The prompt's [version](crate::Assembly::version). Requests that an older release recorded have none.
    pub version: Option<String>,
    /// Its tokens, with those of any calls that the provider made for it.
    pub usage: Usage,
    /// Its price, if that is known.
    pub cost: Option<f64>,
    /// Its price had there been no cache.
    pub cost_without_cache: Option<f64>,
    /// Why its tokens or its price are not known in full, if the response is the cause.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub note: Option<String>,
    /// Why it read less from the cache than it could have.
    pub miss: Option<Miss>,
}

/// A read from the provider's cache that fell short.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Miss {
    /// The kind of cause.
    pub cause: Cause,
    /// The first block that differs. A message with a body of its own is named by its role.
    pub block: Option<String>,
    /// The first tool that differs.
    pub tool: Option<String>,
    /// The inputs and sources behind that block or tool that differ, and `now` for the clock.
    pub values: Vec<String>,
    /// The cause in one line, for people.
    pub message: String,
    /// An estimate of the tokens that would have been read but for this cause.
    pub tokens: u64,
    /// What those tokens cost beyond the price of reading them.
    pub cost: Option<f64>,
    /// The text around the first difference, if the ledger keeps text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub excerpt: Option<Excerpt>,
}

/// Two requests, around the first byte at which they differ.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Excerpt {
    /// In the earlier request.
    pub before: String,
    /// In this one.
    pub after: String,
}

/// Why a read fell short.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Hash,
    Serialize,
    Deserialize,
    JsonSchema,
    strum::IntoStaticStr,
)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum Cause {
    /// Nothing had cached this prefix yet.
    First,
    /// A block changed, appeared or went.
    Block,
    /// The tools changed.
    Tools,
    /// A new plan changed the project's own text.
    Reload,
    /// An earlier message of the history is not as it was sent.
    HistoryEdited,
    /// The history lost earlier messages.
    HistoryTrimmed,
    /// An append-only conversation reached its budget, and started afresh.
    Budget,
    /// Old tool results were cleared.
    Clearing,
    /// A summary was asked for, or replaced the start of the history.
    Summary,
    /// The model changed, or a setting of it that the cache depends on.
    Model,
    /// The prefix had been cached for longer than its lifetime.
    Expired,
    /// The prefix is shorter than the provider's minimum.
    UnderMinimum,
    /// No cache mark covers text that was sent before.
    NoMark,
    /// The cached prefix ends further before a mark than the provider looks.
    LookBack,
    /// It was assembled before the request that wrote the prefix was answered.
    Concurrent,
    /// Nothing that the ledger can see explains it.
    Unknown,
}

impl Cause {
    /// The name used in JSON, such as `history-edited`.
    pub fn name(self) -> &'static str {
        self.into()
    }
}

impl Miss {
    pub(super) fn new(cause: Cause, message: impl Into<String>) -> Miss {
        let message = message.into();
        Miss {
            cause,
            block: None,
            tool: None,
            values: Vec::new(),
            message,
            tokens: 0,
            cost: None,
            excerpt: None,
        }
    }
}

/// The sums over some requests.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Bill {
    /// How many there are.
    pub requests: u64,
    /// How many of them have no known price. Their tokens are in `usage`, and they add nothing to the costs.
    pub unpriced: u64,
    /// Their tokens.
    pub usage: Usage,
    /// Their price, if that of any is known.
    pub cost: Option<f64>,
    /// Their price had there been no cache.
    pub cost_without_cache: Option<f64>,
}

impl Bill {
    pub(super) fn of(entries: &[Entry]) -> Bill {
        let mut bill = Bill::default();
        entries.iter().for_each(|entry| bill.add(entry));
        bill
    }

    pub(crate) fn add(&mut self, entry: &Entry) {
        self.usage = self.usage.plus(entry.usage);
        self.requests += 1;
        self.unpriced += u64::from(entry.cost.is_none());
        add_cost(&mut self.cost, entry.cost);
        add_cost(&mut self.cost_without_cache, entry.cost_without_cache);
    }
}

pub(super) fn add_cost(sum: &mut Option<f64>, cost: Option<f64>) {
    if let Some(cost) = cost {
        *sum = Some(rounded(sum.unwrap_or(0.0) + cost));
    }
}

/// Rounds to a billionth of a dollar, so that sums print without floating-point noise.
pub(super) fn rounded(dollars: f64) -> f64 {
    (dollars * 1e9).round() / 1e9
}
