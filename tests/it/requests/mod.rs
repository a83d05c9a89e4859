//! Whole requests: sizes, budgets, marks, history, tools and models.

mod ask;
mod budgets;
mod counters;
mod history;
mod marks;
mod models;
#[cfg(feature = "http")]
pub mod provider;
mod random_budgets;
#[cfg(feature = "http")]
mod send;
mod sizes;
mod stored;
#[cfg(feature = "http")]
mod streaming;
mod tool_options;
mod tools;

use promptplan::{Api, Assembly, Error, ErrorKind};
use serde_json::{Value, json};

use crate::support::Project;

const APIS: [Api; 5] = [Api::Anthropic, Api::OpenaiChat, Api::OpenaiResponses, Api::Gemini, Api::Bedrock];
/// With no `api`, it gives a body for each, and nothing can be sent.
const MODEL: &str = "model m id=\"claude-sonnet-4-5\" max-output-tokens=100\n";

fn assemble(kdl: &str, data: Value) -> Assembly {
    Project::new(kdl).assemble(data).unwrap()
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T, Error>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(words), "{error:?}");
}

/// The codes of the project's errors and warnings.
fn codes(kdl: &str) -> Vec<String> {
    let found = promptplan::check(Project::new(kdl).path());
    found.iter().map(|diagnostic| json!(diagnostic)["code"].as_str().unwrap().to_owned()).collect()
}

fn status(assembly: &Assembly, block: &str) -> &'static str {
    assembly.block(block).unwrap().status.name()
}

fn texts(assembly: &Assembly) -> Vec<String> {
    assembly.messages.iter().map(|message| message.text()).collect()
}

fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

fn assistant(text: &str) -> Value {
    json!({"role": "assistant", "content": text})
}

/// A call and its result, in Anthropic's shape.
fn exchange(id: &str, result: &str) -> [Value; 2] {
    [
        json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "f", "input": {}}]}),
        json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": result}]}),
    ]
}
