//! Values, expressions and filters. No other module uses minijinja.

mod arithmetic;
#[cfg(feature = "compiler")]
pub(crate) mod ast;
mod conform;
mod evaluator;
pub(crate) mod filters;
mod json;
#[cfg(feature = "compiler")]
pub(crate) mod parse;
mod same;
mod steps;
pub(crate) mod tape;
mod value;

pub(crate) use conform::{Conformed, Conformer, conform};
pub(crate) use evaluator::{Emitted, evaluate, run};
pub(crate) use json::{to_json, to_json_value, write_json};
pub(crate) use minijinja::Value;
pub(crate) use same::are_same;
pub(crate) use value::{ValueExt, map_of, timestamp, without_field};
