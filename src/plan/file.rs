//! The plan file: a format version, the plan, and a hash that detects damage.

#[cfg(feature = "compiler")]
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::limits::{TEMPLATE_DEPTH, json_depth};
use super::{Plan, format1};

/// The format that this build writes, and the newest that it reads.
pub(crate) const FORMAT: u64 = 2;
/// A statement takes up to five levels of JSON, which can add up to more than serde_json allows by default.
const JSON_DEPTH: usize = 5 * TEMPLATE_DEPTH + 32;

/// A built promptplan project.
#[cfg(feature = "compiler")]
#[derive(Serialize, JsonSchema)]
#[schemars(title = "Plan")]
pub(crate) struct PlanFile<'a> {
    /// The version of this layout.
    format: u64,
    /// BLAKE3 of `plan` as compact JSON, with floats as JavaScript writes them, in hex.
    hash: &'a str,
    plan: &'a Plan,
}

#[derive(Deserialize)]
struct Envelope {
    format: Option<u64>,
    hash: Option<String>,
    plan: Option<serde_json::Value>,
}

#[derive(Debug, thiserror::Error)]
pub(crate) enum PlanError {
    #[error("the plan has format {0}, newer than the format {FORMAT} that this promptplan reads; upgrade it")]
    Newer(u64),
    #[error(
        "it is not a plan, which is JSON with a `format` that `promptplan build` writes, nor named `*.kdl`"
    )]
    NotAPlan,
    #[error("the plan is damaged: {0}; build it again")]
    Damaged(String),
}

/// Writes floats as ECMAScript specifies. serde_json promises no spelling, and a host may build with any version.
struct CanonicalFloats;

impl serde_json::ser::Formatter for CanonicalFloats {
    fn write_f64<W: ?Sized + std::io::Write>(&mut self, writer: &mut W, value: f64) -> std::io::Result<()> {
        writer.write_all(ryu_js::Buffer::new().format(value).as_bytes())
    }
}

/// Strips the byte order mark that editors on Windows may write.
pub(crate) fn without_bom(text: &str) -> &str {
    text.strip_prefix('\u{feff}').unwrap_or(text)
}

/// A hash of a value as compact JSON, in hex.
pub(crate) fn hash_of(value: &impl Serialize) -> String {
    let mut json = Vec::new();
    // Serialising plain data with string keys cannot fail.
    let _ = value.serialize(&mut serde_json::Serializer::with_formatter(&mut json, CanonicalFloats));
    blake3::hash(&json).to_hex().to_string()
}

impl Plan {
    #[cfg(feature = "compiler")]
    pub fn hash(&self) -> String {
        hash_of(self)
    }

    #[cfg(feature = "compiler")]
    pub fn to_json(&self) -> String {
        let file = PlanFile { format: FORMAT, hash: &self.hash(), plan: self };
        // As in `hash_of`, this cannot fail. An empty file would be refused as damaged.
        serde_json::to_string_pretty(&file).unwrap_or_default() + "\n"
    }

    /// Reads a plan and its hash. The hash is over the JSON's content, so re-indenting does no harm.
    pub fn from_json(text: &str) -> Result<(Plan, String), PlanError> {
        let damaged = |cause: &dyn std::fmt::Display| PlanError::Damaged(cause.to_string());
        let text = without_bom(text);
        if !text.trim_start().starts_with('{') && !text.trim().is_empty() {
            return Err(PlanError::NotAPlan);
        }
        if json_depth(text.as_bytes()) > JSON_DEPTH {
            return Err(damaged(&"it nests too deeply"));
        }
        let mut parser = serde_json::Deserializer::from_str(text);
        parser.disable_recursion_limit();
        let envelope = Envelope::deserialize(&mut parser).map_err(|error| damaged(&error))?;
        parser.end().map_err(|error| damaged(&error))?;
        match envelope.format {
            Some(1..=FORMAT) => {}
            Some(newer) if newer > FORMAT => return Err(PlanError::Newer(newer)),
            Some(other) => return Err(damaged(&format!("there is no format {other}"))),
            None => return Err(PlanError::NotAPlan),
        }
        let (Some(hash), Some(mut content)) = (envelope.hash, envelope.plan) else {
            return Err(damaged(&"it lacks its `hash` or its `plan`"));
        };
        if hash_of(&content) != hash {
            return Err(damaged(&"its content does not match its hash, which covers the order of keys too"));
        }
        if envelope.format == Some(1) {
            format1::migrate(&mut content).map_err(|cause| damaged(&cause))?;
        }
        let plan = Plan::deserialize(content).map_err(|error| damaged(&error))?;
        plan.validate().map_err(|cause| damaged(&cause))?;
        Ok((plan, hash))
    }
}
