//! Values, the evaluator and its filters. Values are minijinja's, as are a few of the filters.

mod arithmetic;
mod evaluator;
pub(crate) mod filters;
mod json;
mod python;
mod read_history;
mod render_alike;
mod steps;
pub(crate) mod tape;
mod validate_input;
mod value;

pub(crate) use evaluator::{PieceSink, evaluate, run};
pub(crate) use json::{to_json, to_json_value, write_json};
pub(crate) use minijinja::Value;
pub(crate) use read_history::DecodeCache;
pub(crate) use render_alike::render_alike;
pub(crate) use validate_input::{ValidatedValue, Validator, validate_input};
pub(crate) use value::{ValueExt, map_of, timestamp_of, without_field};
