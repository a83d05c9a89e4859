//! A history's life: repairs, clipping, clearing, a budget's cuts and summaries.

mod budgets;
mod clearing;
mod estimate;
mod generate;
mod properties;
mod providers;
mod repairs;
mod reuse;
mod stored_shapes;
mod summaries;
mod validity;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use promptplan::{Api, Assembly, Builder, ConversationState, EditKind, Engine};
use serde_json::{Value, json};

use crate::support::{Clock, Project};

const CLAUDE: &str = r#"api=anthropic id="claude-sonnet-4-5""#;
const APIS: [Api; 5] = [Api::Anthropic, Api::OpenaiChat, Api::OpenaiResponses, Api::Gemini, Api::Bedrock];

/// A project whose prompt `p` has the tools `read`, `bash` and `skill`, a system message and then `body`.
fn project(model: &str, body: &str) -> Project {
    Project::new(&format!(
        r#"model m {model} max-output-tokens=100
        input h messages trust=user
        input goal string trust=operator default="Ship it."
        tool read description="Reads." {{ param path string }}
        tool bash description="Runs." {{ param command string }}
        tool skill description="Loads." {{ param name string }}
        block persona text="PERSONA"
        block goal text="GOAL: {{{{ goal }}}}"
        prompt p model=m {{ tools read bash skill; system {{ use persona goal; cache "1h" }}; {body} }}
        prompt handover {{ user text="HANDOVER" }}"#
    ))
}

/// A host in a tool loop, which stores the state as JSON between requests.
struct Agent {
    project: Project,
    engine: Engine,
    clock: Clock,
    history: Vec<Value>,
    goal: &'static str,
    state: String,
    calls: usize,
    /// The requests that the model has had for a summary.
    asked: Arc<Mutex<Vec<Assembly>>>,
}

impl Agent {
    fn new(model: &str, body: &str) -> Agent {
        Agent::of(project(model, body), |builder| builder)
    }

    /// The model answers each request for a summary with `SUMMARY` and its number, unless `setup` replaces it.
    fn of(project: Project, setup: impl FnOnce(Builder) -> Builder) -> Agent {
        let (clock, asked) = (Clock::default(), Arc::<Mutex<Vec<Assembly>>>::default());
        let log = asked.clone();
        let summarize = move |assembly| {
            log.lock().unwrap().push(assembly);
            std::future::ready(Ok::<_, String>(format!("SUMMARY {}.", log.lock().unwrap().len())))
        };
        let engine = setup(project.builder().clock(clock.reader()).model("m", summarize)).load().unwrap();
        let history = vec![user("TASK")];
        Agent { project, engine, clock, history, goal: "Ship it.", state: "{}".to_owned(), calls: 0, asked }
    }

    fn data(&self) -> Value {
        json!({"h": self.history, "goal": self.goal})
    }

    fn request(&mut self) -> Assembly {
        let state = ConversationState::from_json(&self.state).unwrap();
        let assembly = self.engine.run().assemble_next_blocking("p", self.data(), &state).unwrap();
        self.state = assembly.state.as_ref().unwrap().to_json();
        assembly
    }

    fn stateless(&self) -> Assembly {
        self.engine.assemble_blocking("p", self.data()).unwrap()
    }

    /// Adds call `cN` and its result, which starts with `RN.` and has about `bytes`.
    fn call(&mut self, tool: &str, bytes: usize) -> &mut Agent {
        let (id, text) = (format!("c{}", self.calls), filler(&format!("R{}.", self.calls), bytes));
        self.history.extend([calls(&[(&id, tool)]), results(&[(&id, &text)])]);
        self.calls += 1;
        self.clock.advance(Duration::from_secs(5));
        self
    }

    fn say(&mut self, messages: impl IntoIterator<Item = Value>) -> &mut Agent {
        self.history.extend(messages);
        self
    }

    fn edit(&self, old: &str, new: &str) {
        let kdl = std::fs::read_to_string(self.project.join("main.kdl")).unwrap();
        assert!(kdl.contains(old));
        self.project.write("main.kdl", kdl.replace(old, new));
        self.engine.reload().unwrap();
    }
}

fn filler(label: &str, bytes: usize) -> String {
    format!("{label}{} END", " word".repeat(bytes / 5))
}

fn user(text: &str) -> Value {
    json!({"role": "user", "content": text})
}

fn assistant(text: &str) -> Value {
    json!({"role": "assistant", "content": text})
}

fn calls(calls: &[(&str, &str)]) -> Value {
    let call = |(id, name): &(&str, &str)| json!({"type": "tool_use", "id": id, "name": name, "input": {"path": "a"}});
    json!({"role": "assistant", "content": calls.iter().map(call).collect::<Value>()})
}

fn results(results: &[(&str, &str)]) -> Value {
    let result =
        |(id, text): &(&str, &str)| json!({"type": "tool_result", "tool_use_id": id, "content": text});
    json!({"role": "user", "content": results.iter().map(result).collect::<Value>()})
}

/// The body for Anthropic, once the bodies for all five APIs have been found valid.
#[track_caller]
fn body(assembly: &Assembly) -> Value {
    let bodies = APIS.map(|api| {
        let body = assembly.request(api).unwrap().body;
        validity::check(api, &body).unwrap_or_else(|fault| panic!("{api:?}: {fault}\n{body:#}"));
        body
    });
    bodies.into_iter().next().unwrap()
}

/// The messages after the system's, a word for each part: `+c1` calls, `R1` is a whole result, `-` a cleared one,
/// `~` a clipped one and `!` a failed one. Text shows as its first word.
#[track_caller]
fn outline(assembly: &Assembly) -> String {
    let text = |content: &Value| content.as_str().or(content[0]["text"].as_str()).unwrap().to_owned();
    let first_word = |text: &str| text.split([' ', '.', ':']).next().unwrap().to_owned();
    let word = |part: &Value| match part["type"].as_str().unwrap() {
        "tool_use" => format!("+{}", part["id"].as_str().unwrap()),
        "tool_result" if part["is_error"] == true => "!".to_owned(),
        "tool_result" if text(&part["content"]).starts_with("[Cleared") => "-".to_owned(),
        "tool_result" if text(&part["content"]).contains("[Clipped") => "~".to_owned(),
        "tool_result" => first_word(&text(&part["content"])),
        "text" => first_word(part["text"].as_str().unwrap()),
        other => other.to_owned(),
    };
    let body = body(assembly);
    let words = body["messages"].as_array().unwrap().iter().flat_map(|message| match &message["content"] {
        Value::Array(parts) => parts.iter().map(word).collect(),
        plain => vec![first_word(plain.as_str().unwrap())],
    });
    words.collect::<Vec<_>>().join(" ")
}

/// The cause of the break, or else the status.
fn prefix(assembly: &Assembly) -> String {
    let prefix = json!(assembly.prefix);
    prefix["cause"].as_str().or(prefix["status"].as_str()).unwrap().to_owned()
}

fn count(assembly: &Assembly, kind: EditKind) -> usize {
    assembly.edits.iter().filter(|edit| edit.kind == kind).map(|edit| edit.count).sum()
}

/// Each message as JSON, without cache marks.
fn unmarked(assembly: &Assembly) -> Vec<Value> {
    let mut messages = assembly.messages.clone();
    messages.iter_mut().flat_map(|message| &mut message.content).for_each(|part| part.cache = None);
    messages.iter().map(|message| json!(message)).collect()
}
