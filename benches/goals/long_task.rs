//! One task of 2,000 tool calls, whose late requests must cost little more than its early ones.

use promptplan::{ConversationState, Engine};
use serde_json::{Value, json};

use crate::measure::{at_most, goal, heading, medians, micros, project, repeats, row};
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

/// The seconds and the bytes of heap that a request takes, and those that only reading its history takes.
fn costs(engine: &Engine, data: &Value, state: &ConversationState) -> [[f64; 2]; 2] {
    let mut whole = || drop(engine.run().assemble_next_blocking("turn", data, state).unwrap());
    let mut reading = || drop(engine.assemble_blocking("reads", data).unwrap());
    let times = medians(repeats(21), [&mut whole, &mut reading]).map(|time| time.as_secs_f64());
    [times, [peak(whole).0 as f64, peak(reading).0 as f64]]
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
        if let Some(window) = window.filter(|_| number % 5 == 0) {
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
    let as_time = |seconds| micros(std::time::Duration::from_secs_f64(seconds));
    let as_size = |bytes: f64| format!("{:.0} KiB", bytes / 1024.0);
    for (cost, (what, show)) in
        [("time", &as_time as &dyn Fn(f64) -> String), ("peak heap", &as_size)].into_iter().enumerate()
    {
        let mean = |of: fn([f64; 2]) -> f64| {
            samples
                .each_ref()
                .map(|all| all.iter().map(|costs| of(costs[cost]).max(0.0)).sum::<f64>() / all.len() as f64)
        };
        let (reading, beyond) = (mean(|[_, reading]| reading), mean(|[whole, reading]| whole - reading));
        for (part, [early, late]) in [("of reading the history", reading), ("beyond that", beyond)] {
            row(&format!("{what} {part}, from {}", show(early)), &show(late), late / early);
        }
        at_most(&format!("{what} of a late request, beyond reading its history"), beyond[1] / beyond[0], 2.0);
    }
}
