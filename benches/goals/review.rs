//! The review of one call, against the assembly of its request.

use std::hint::black_box;

use promptplan::{Engine, Verdict};
use serde_json::{Value, json};

use crate::measure::{at_most, heading, medians, micros, project, repeats, row};

const KDL: &str = r#"
input contacts list<string> trust=operator private=#true
input conversation messages trust=user
tool inbox effect=reads description="List the unread mail." { result private=#true }
tool mail effect=sends description="Send a mail." { param to string chosen-by=user; param body string }
prompt p {
    budget tokens=150000
    tools inbox mail
    system text="You handle mail. The user's contacts are {{ contacts | join(', ') }}."
    history conversation priority=1
}"#;

/// Each turn has a request of 200 bytes, a call, a result of 2 KB and an answer.
fn data(turns: usize) -> Value {
    let turn = |number: usize| {
        let id = format!("call_{number}");
        let result = format!("Mail {number}: the quarterly report is late again. ").repeat(45);
        [
            json!({"role": "user", "content": format!("Is there news of order {number}? Tell me in brief. ").repeat(4)}),
            json!({"role": "assistant", "content": [{"type": "tool_use", "id": id, "name": "inbox", "input": {}}]}),
            json!({"role": "user", "content": [{"type": "tool_result", "tool_use_id": id, "content": result}]}),
            json!({"role": "assistant", "content": "The report is late."}),
        ]
    };
    let contacts: Vec<_> = (0..50).map(|number| format!("person{number}@a.example")).collect();
    json!({"contacts": contacts, "conversation": Vec::from_iter((0..turns).flat_map(turn))})
}

pub fn run() {
    let folder = project(KDL);
    let engine = Engine::load(folder.path()).unwrap();
    // No text names this address, so the review parses the call, searches all trusted text and words a reason.
    let arguments = json!(json!({"to": "eve@b.example", "body": "The report is late."}).to_string());
    heading("a review that asks; ratio to its request's assembly");
    for turns in [1, 10, 500] {
        let data = data(turns);
        let assembly = engine.assemble_blocking("p", &data).unwrap();
        let mut assemble = || drop(black_box(engine.assemble_blocking("p", &data).unwrap()));
        let mut review = || assert_eq!(assembly.review("mail", &arguments).verdict, Verdict::Ask);
        let [assembled, reviewed] = medians(repeats(1_001), [&mut assemble, &mut review]);
        let ratio = reviewed.as_secs_f64() / assembled.as_secs_f64();
        row(&format!("{} messages, assembled in {}", 4 * turns, micros(assembled)), &micros(reviewed), ratio);
        at_most(&format!("review, {} messages", 4 * turns), ratio, 0.1);
    }
}
