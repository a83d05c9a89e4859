//! The work that we and the peers are given, and a hand-written loop that says what each result must be.

mod chat;
mod feed;
mod prose;

use std::sync::LazyLock;

use promptplan::{Assembly, Engine};
use serde::Serialize;
use serde_json::{Map, Value};
use tokio::runtime::Runtime;

pub use chat::Chat;
pub use feed::*;
pub use prose::is_installed;

pub const US: &str = "promptplan";

/// Roles and texts.
pub type Messages = Vec<(String, String)>;

pub trait Workload {
    /// A project whose prompt `p` does the work.
    fn kdl(&self) -> String;

    /// Gives all the data, none of it seen before.
    fn start(&self) -> Change;

    /// What is new for a round's call of this number.
    fn change(&self, call: usize) -> Change;

    /// The work with no library and no checks.
    fn by_hand(&self, data: &Value) -> Messages;

    fn engine(&self) -> Engine {
        Engine::load(crate::measure::project(&self.kdl()).path()).unwrap()
    }

    fn data(&self) -> Value {
        let mut data = Value::Null;
        self.start().apply(&mut data);
        data
    }
}

/// What happens to the data between two calls.
#[derive(Serialize)]
#[serde(untagged)]
pub enum Change {
    Inputs { set: Map<String, Value> },
    History { keep: usize, add: Vec<Value> },
}

impl Change {
    pub fn apply(self, data: &mut Value) {
        match self {
            Change::Inputs { set } => set.into_iter().for_each(|(name, value)| data[name] = value),
            Change::History { keep: 0, add } => data["history"] = add.into(),
            Change::History { keep, add } => {
                let history = data["history"].as_array_mut().unwrap();
                history.truncate(keep);
                history.extend(add);
            }
        }
    }
}

/// Assembles in a new run, on Tokio as most hosts do.
pub fn assemble(engine: &Engine, data: &Value) -> Assembly {
    static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| Runtime::new().unwrap());
    RUNTIME.block_on(engine.assemble("p", data)).unwrap()
}

pub fn messages(assembly: &Assembly) -> Messages {
    assembly.messages.iter().map(|message| (message.role.name().to_owned(), message.text())).collect()
}

/// Stops the benchmark unless the messages match. Peers differ in the line breaks that end a message.
pub fn check(name: &str, got: &Messages, expected: &Messages) {
    assert_eq!(got.len(), expected.len(), "{name} gives another number of messages");
    for (got, expected) in got.iter().zip(expected) {
        let [got, expected] = [got, expected].map(|(role, text)| (role, text.trim_end_matches('\n')));
        assert_eq!(got, expected, "{name} gives another message");
    }
}

/// A name, a workload, and the same with ten times as much of what is named.
pub fn tenfold() -> [(&'static str, &'static dyn Workload, &'static dyn Workload); 3] {
    const FEED: Feed = Feed::ALL_NEW;
    const CHAT: Chat = Chat::USUAL;
    [
        ("blocks", &FEED, &Feed { blocks: 10 * FEED.blocks, changed: 10 * FEED.blocks, ..FEED }),
        ("data", &FEED, &Feed { records: 10 * FEED.records, ..FEED }),
        // With the same budget, the longer history would be little more work.
        ("history", &CHAT, &Chat { messages: 10 * CHAT.messages, budget: 10 * CHAT.budget }),
    ]
}
