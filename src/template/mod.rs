//! Values, expressions and filters. No other module uses minijinja.

#[cfg(feature = "compiler")]
pub(crate) mod ast;
pub(crate) mod code;
mod conform;
pub(crate) mod filters;
mod json;
mod machine;
#[cfg(feature = "compiler")]
pub(crate) mod parse;
mod plain;
mod same;
pub(crate) mod tape;
mod value;

pub(crate) use conform::{Conformed, Conformer, conform};
pub(crate) use json::{to_json, to_json_value, write_json};
pub(crate) use machine::{Machine, Put};
pub(crate) use minijinja::Value;
pub(crate) use same::are_same;
pub(crate) use value::{ValueExt, map_of, timestamp, without_field};
