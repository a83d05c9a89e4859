use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Whether a block is in the prompt.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, strum::IntoStaticStr)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum BlockStatus {
    /// It is there, whole.
    Shown,
    /// It had nothing to say.
    Empty,
    /// A `when` was false, or it is a fallback that was not needed.
    Off,
    /// One of its `shorter` forms is there.
    Shortened,
    /// Part of it is there: its text was cut, or some of its items were dropped.
    Clipped,
    /// It did not fit a size or the budget.
    Dropped,
    /// It reads a source that failed with `on-error=omit`.
    Failed,
}

impl BlockStatus {
    /// The name used in JSON, such as `shown`.
    pub fn name(self) -> &'static str {
        self.into()
    }

    pub(crate) fn is_cut(self) -> bool {
        matches!(self, BlockStatus::Shortened | BlockStatus::Clipped | BlockStatus::Dropped)
    }
}
