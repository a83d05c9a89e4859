//! The `replay` command.

mod bills;
mod policies;
mod transcripts;

use serde_json::{Value, json};

use crate::support::{Project, Ran};

const SONNET: &str = r#"api=anthropic id="claude-sonnet-4-5""#;

/// A project whose prompt `p` has a marked system message of about 1,500 tokens, and then `items`.
pub fn agent(model: &str, items: &str) -> Project {
    Project::new(&format!(
        r#"input chat messages trust=user
        model m max-output-tokens=9 {model}
        tool read description="Read a file." {{ param path string }}
        block persona text="{}"
        prompt handover {{ user text="Write a handover." }}
        prompt p model=m {{
            tools read
            system {{ use persona; cache "1h" }}
            {items}
        }}"#,
        "word ".repeat(1_500)
    ))
}

/// A task, `steps` calls whose results have about 500 tokens each, and an answer.
pub fn task(steps: usize) -> Vec<Value> {
    let step = |number: usize| {
        let id = format!("call_{number}");
        let result = format!("file {number}: {}", "line ".repeat(500));
        [
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "read", "input": {"path": "a"}}]}),
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": result}]}),
        ]
    };
    [said("user", "Fix it.")]
        .into_iter()
        .chain((0..steps).flat_map(step))
        .chain([said("assistant", "Done.")])
        .collect()
}

fn said(role: &str, text: &str) -> Value {
    json!({"role": role, "content": text})
}

pub fn json_lines(records: &[Value]) -> String {
    records.iter().map(|record| format!("{record}\n")).collect()
}

/// Each message with a time, which `seconds` gives for its index.
pub fn timed(messages: &[Value], seconds: impl Fn(usize) -> usize) -> Vec<Value> {
    let record = |(index, message)| {
        let time = seconds(index);
        let at = format!("2026-07-25T{:02}:{:02}:{:02}Z", time / 3_600, time / 60 % 60, time % 60);
        json!({"at": at, "message": message})
    };
    messages.iter().enumerate().map(record).collect()
}

fn play(project: &Project, transcript: impl AsRef<[u8]>, flags: &[&str]) -> Ran {
    project.write("chat.jsonl", transcript);
    project.run(&[&["replay", ".", "p", "chat.jsonl"], flags].concat())
}

#[track_caller]
fn report(project: &Project, records: &[Value], flags: &[&str]) -> Value {
    let ran = play(project, json_lines(records), &[flags, &["--format", "json"]].concat());
    assert_eq!(ran.status, 0, "{}", ran.stderr);
    serde_json::from_str(&ran.stdout).unwrap()
}

/// The value at `pointer` in each item of a list.
fn column(list: &Value, pointer: &str) -> Vec<Value> {
    list.as_array().unwrap().iter().map(|item| item.pointer(pointer).unwrap().clone()).collect()
}

fn numbers(list: &Value, pointer: &str) -> Vec<u64> {
    column(list, pointer).iter().map(|number| number.as_u64().unwrap()).collect()
}
