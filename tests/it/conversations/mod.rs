//! Append-only conversations.

mod breaks;
mod holds;
mod properties;
mod state;
mod thinking;
mod tools;
mod updates;

use std::time::Duration;

use promptplan::{Assembly, ConversationState, Error};
use serde_json::{Value, json};

use crate::support::{Clock, Project, unenclosed};

const CLAUDE: &str = "model m api=anthropic id=\"claude-opus-5-5\" max-output-tokens=100\n";
/// The same model behind a server that takes no changes of tools in a conversation.
const FIXED_TOOLS: &str =
    "model m api=anthropic id=\"claude-opus-5-5\" max-output-tokens=100 { cannot tool-changes }\n";
const OLDER_CLAUDE: &str = "model m api=anthropic id=\"claude-sonnet-4-5\" max-output-tokens=100\n";
const HISTORY: &str = "input conversation messages trust=user\n";

/// A host that restarts before each request, and keeps only the history and the state's JSON.
struct Host {
    project: Project,
    clock: Clock,
    history: Vec<Value>,
    state: String,
}

impl Host {
    fn new(model: &str, kdl: &str) -> Host {
        let project = Project::new(kdl).with("model.kdl", model).with("history.kdl", HISTORY);
        Host { project, clock: Clock::default(), history: vec![user("u1")], state: "{}".to_owned() }
    }

    fn try_request(&mut self, mut data: Value) -> Result<Assembly, Error> {
        data["conversation"] = self.history.clone().into();
        let engine = self.project.builder().clock(self.clock.reader()).load()?;
        let state = ConversationState::from_json(&self.state)?;
        let assembly = engine.run().assemble_next_blocking("p", data, &state)?;
        self.state = assembly.state.as_ref().unwrap().to_json();
        Ok(assembly)
    }

    fn request(&mut self, data: Value) -> Assembly {
        self.try_request(data).unwrap()
    }

    /// The model answers, a minute passes, and the user writes again.
    fn turn(&mut self, data: Value) -> Assembly {
        let number = self.history.len() / 2 + 1;
        self.history.extend([assistant(&format!("a{number}")), user(&format!("u{}", number + 1))]);
        self.clock.advance(Duration::from_secs(60));
        self.request(data)
    }
}

fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

fn assistant(text: &str) -> Value {
    json!({"role": "assistant", "content": text})
}

/// Each message as `role: text`.
fn lines(assembly: &Assembly) -> Vec<String> {
    assembly
        .messages
        .iter()
        .map(|message| format!("{}: {}", message.role.name(), unenclosed(&message.text())))
        .collect()
}

/// What `next` adds to `last`, which it must begin with.
#[track_caller]
fn appended(last: &Assembly, next: &Assembly) -> Vec<String> {
    assert_eq!(prefix(next)["status"], "extended", "{}", prefix(next));
    let (before, mut after) = (lines(last), lines(next));
    let added = after.split_off(before.len());
    assert_eq!(after, before);
    added
}

fn prefix(assembly: &Assembly) -> Value {
    json!(assembly.prefix)
}

fn replaced(block: &str, text: &str) -> String {
    format!(
        "<context_update block=\"{block}\" status=\"replaces its earlier text\">\n{text}\n</context_update>"
    )
}

fn new(block: &str, text: &str) -> String {
    format!("<context_update block=\"{block}\" status=\"new\">\n{text}\n</context_update>")
}

fn withdrawn(block: &str, opening: &str) -> String {
    let notice = format!("The earlier text that starts with \"{opening}\" no longer applies.");
    format!("<context_update block=\"{block}\" status=\"withdrawn\">\n{notice}\n</context_update>")
}
