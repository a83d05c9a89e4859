//! The ledger, and a conversation's state in a file.

mod bills;
mod causes;
#[cfg(feature = "sqlite")]
mod command;
#[cfg(feature = "sqlite")]
mod file;
#[cfg(all(unix, feature = "sqlite"))]
mod killed;
mod simulated;
pub mod simulation;
mod state;

use promptplan::Engine;
use promptplan::ledger::Entry;
use serde_json::{Value, json};

use crate::support::Project;

const SONNET: &str = r#"model m api=anthropic id="claude-sonnet-5-5" max-output-tokens=9"#;

/// A prompt whose system text has about 1,000 tokens, and ends with the input `mood`.
fn moody(model: &str) -> Project {
    Project::new(&format!(
        r#"{model}
        input mood string trust=operator default=calm
        block persona text="{}"
        block mood text="You are {{{{ mood }}}}."
        prompt p model=m {{ system {{ use persona mood; cache "5m" }}; user text="Hi." }}"#,
        "word ".repeat(800)
    ))
}

fn usage(input: u64, cache_read: u64, cache_write: u64) -> Value {
    json!({"input": input, "cache_read": cache_read, "cache_write": cache_write})
}

fn record(engine: &Engine, data: Value, usage: Value) -> Entry {
    engine.record(&engine.assemble_blocking("p", data).unwrap(), usage).unwrap()
}

/// As in ``block: `mood` changed with `mood` ``.
fn why(entry: &Entry) -> String {
    entry
        .miss
        .as_ref()
        .map_or("no miss".to_owned(), |miss| format!("{}: {}", miss.cause.name(), miss.message))
}
