//! One task of 2,000 tool calls, whose late requests must cost little more than its early ones.

use std::time::Duration;

use promptplan::{ConversationState, Engine};
use serde_json::{Value, json};

use crate::measure::{at_most, goal, heading, medians, project, repeats, row};
use crate::peak;

const CALLS: usize = 2_000;
const RESULT_BYTES: usize = 20_000;

/// The prompt `reads` takes in the same history and sends none of it, which is the cost that no rule can save.
const PROJECT: &str = r#"
model m api=anthropic id="claude-sonnet-4-5" max-output-tokens=8192
input h messages trust=user
tool read description="Read a file." { param path string }
prompt turn model=m {
    tools read
    budget tokens=150000
    system text="You are a careful programmer."
    history h priority=1 { clear keep=10 }
    cache "5m"
}
prompt reads { user text="{{ h.last_role | default('') }}" }
"#;

fn step(number: usize) -> [Value; 2] {
    let line = |line| format!("let value_{number}_{line} = compute(input, {line});\n");
    let mut text: String = (0..RESULT_BYTES / 30).map(line).collect();
    text.truncate(RESULT_BYTES);
    let id = format!("toolu_{number:024}");
    let call =
        json!({"type": "tool_use", "id": id, "name": "read", "input": {"path": format!("src/{number}.rs")}});
    let result = json!({"type": "tool_result", "tool_use_id": id, "content": text});
    [json!({"role": "assistant", "content": [call]}), json!({"role": "user", "content": [result]})]
}

/// What one request takes, and what only reading its history takes.
struct RequestCost {
    messages: usize,
    time: Duration,
    reading_time: Duration,
    heap: usize,
    reading_heap: usize,
}

fn costs(engine: &Engine, data: &Value, state: &ConversationState) -> RequestCost {
    let whole = || engine.run().assemble_next_blocking("turn", data, state).unwrap().messages.len();
    let mut reading = || drop(engine.assemble_blocking("reads", data).unwrap());
    let [time, reading_time] = medians(repeats(9), [&mut || _ = whole(), &mut reading]);
    let (heap, messages) = peak(whole);
    RequestCost { messages, time, reading_time, heap, reading_heap: peak(reading).0 }
}

pub fn run() {
    let folder = project(PROJECT);
    let engine = Engine::builder(folder.path()).load().unwrap();
    let mut data = json!({"h": [{"role": "user", "content": "Review every file."}]});
    let mut state = ConversationState::default();
    let mut failed = 0;
    // A request's size rises and falls between cuts, so each figure is a mean over the calls around its mark.
    let windows = [CALLS / 10 - 50..CALLS / 10 + 50, CALLS - 100..CALLS];
    let mut samples = [Vec::new(), Vec::new()];
    for number in 0..CALLS {
        data["h"].as_array_mut().unwrap().extend(step(number));
        let window = windows.iter().position(|window| window.contains(&number));
        if let Some(window) = window.filter(|_| number % 10 == 0) {
            samples[window].push(costs(&engine, &data, &state));
        }
        match engine.run().assemble_next_blocking("turn", &data, &state) {
            Ok(assembly) if assembly.messages[1].text() == "Review every file." => {
                state = assembly.state.unwrap()
            }
            _ => failed += 1,
        }
    }
    goal("requests that failed or lost the task", &format!("{failed} of {CALLS}"), "none", failed == 0);
    heading("near call 2,000; ratio to near call 200");
    let [early, late] = samples.map(|all| {
        let mean = |of: fn(&RequestCost) -> f64| all.iter().map(of).sum::<f64>() / all.len() as f64;
        [
            mean(|cost| cost.messages as f64),
            mean(|cost| cost.reading_time.as_secs_f64() * 1e3),
            mean(|cost| cost.time.saturating_sub(cost.reading_time).as_secs_f64() * 1e3),
            mean(|cost| cost.reading_heap as f64 / 1024.0),
            mean(|cost| cost.heap.saturating_sub(cost.reading_heap) as f64 / 1024.0),
        ]
    });
    // The heap may peak while the history is read, and then nothing is beyond that.
    let growth = |figure: usize| if late[figure] == 0.0 { 0.0 } else { late[figure] / early[figure] };
    let names = [
        "messages sent",
        "ms of reading the history",
        "ms beyond that",
        "peak KiB of reading",
        "KiB beyond that",
    ];
    for (figure, name) in names.into_iter().enumerate() {
        row(&format!("{name}, from {:.1}", early[figure]), &format!("{:.1}", late[figure]), growth(figure));
    }
    at_most("time of a late request, beyond reading its history", growth(2), 2.0);
    at_most("peak heap of a late request, beyond reading its history", growth(4), 2.0);
}
