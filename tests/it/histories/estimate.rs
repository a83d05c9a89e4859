//! A recorded usage corrects the estimate of tokens.

use super::*;

const BODY: &str = "budget tokens=3000; history h priority=1";

fn used(assembly: &Assembly) -> usize {
    assembly.budget.as_ref().unwrap().used
}

/// The number of calls that fit before the first cut, if the provider counts `percent` of the estimate.
fn calls_that_fit(percent: Option<usize>) -> usize {
    let mut agent = Agent::new(CLAUDE, BODY);
    let unbounded = project(CLAUDE, &BODY.replace("3000", "900000"));
    loop {
        let assembly = agent.call("read", 400).request();
        if prefix(&assembly) == "budget" {
            return agent.calls - 1;
        }
        if let Some(percent) = percent {
            let counted = used(&unbounded.assemble(agent.data()).unwrap()) * percent / 100;
            assert!(counted <= 3_000, "the provider counts {counted}");
            agent.engine.record(&assembly, json!({"input": counted})).unwrap();
        }
    }
}

#[test]
fn a_conversation_fills_its_budget_by_the_providers_count() {
    let [plain, fewer, more] = [None, Some(50), Some(200)].map(calls_that_fit);
    assert!(fewer >= 2 * plain - 1 && more <= plain / 2, "{plain}, {fewer} and {more}");
}

#[test]
fn the_correction_stays_in_the_state_and_new_text_counts_in_full() {
    let mut agent = Agent::new(CLAUDE, BODY);
    let first = agent.call("read", 4_000).request();
    agent.engine.record(&first, json!({"input": 500})).unwrap();
    let second = agent.call("read", 400).request();
    assert_eq!(used(&second), 500 + used(&agent.stateless()) - used(&first));

    agent.engine = agent.project.builder().load().unwrap();
    assert_eq!(used(&agent.request()), used(&second));
}

#[cfg(feature = "sqlite")]
#[test]
fn a_ledger_file_carries_it_between_commands() {
    let project =
        project(CLAUDE, BODY).with("d.json", json!({"h": [user(&filler("TASK", 4_000))]}).to_string());
    let render = || {
        let ran = project.run(&[
            "render",
            ".",
            "p",
            "--data=d.json",
            "--state=s.json",
            "--ledger=l.db",
            "--format=json",
        ]);
        serde_json::from_str::<Value>(&ran.stdout).unwrap()["budget"]["used"].as_u64().unwrap()
    };
    assert!(render() > 800);
    project.write("usage.json", r#"{"input_tokens": 600, "output_tokens": 1}"#);
    let ran = project.run(&["record", "l.db", "--usage=usage.json"]);
    assert_eq!((ran.status, render()), (0, 600), "{ran:?}");
}
