//! Clearing, budgets, summaries and failures, as a replay reports them.

use std::io::ErrorKind;
use std::net::TcpListener;

use serde_json::{Value, json};

use super::{SONNET, agent, column, json_lines, numbers, play, report, said, task};
use crate::support::Project;

const CLEARED: &str = r#"history chat { clear keep=2 }; cache "5m""#;

fn cost(report: &Value) -> f64 {
    report["total"]["cost"].as_f64().unwrap()
}

/// The breaks all have this cause, and each makes the request smaller.
#[track_caller]
fn assert_shrinks_by(report: &Value, cause: &str) {
    let breaks = report["breaks"].as_array().unwrap();
    assert!(!breaks.is_empty());
    for found in breaks {
        assert_eq!(found["cause"], cause, "{found}");
        assert!(found["tokens_after"].as_u64() < found["tokens_before"].as_u64(), "{found}");
    }
}

#[test]
fn clearing_is_listed_and_costs_less_with_or_without_a_state() {
    let whole = report(&agent(SONNET, r#"history chat; cache "5m""#), &task(50), &[]);
    assert_eq!(whole["breaks"], json!([]));
    for flags in [&[][..], &["--no-state"]] {
        let cleared = report(&agent(SONNET, CLEARED), &task(50), flags);
        assert_shrinks_by(&cleared, "clearing");
        assert!(cost(&cleared) < cost(&whole));
        assert_eq!((&cleared["state"], &cleared["warnings"]), (&json!(flags.is_empty()), &json!([])));
    }
}

#[test]
fn the_providers_own_clearing_is_simulated() {
    let mut messages = task(30);
    let thinking = json!({"type": "thinking", "thinking": "Hm.", "signature": "c2ln"});
    messages[1]["content"].as_array_mut().unwrap().insert(0, thinking);
    let project = agent(r#"api=anthropic id="claude-sonnet-5-5""#, CLEARED);
    assert!(project.assemble(json!({"chat": messages[..61]})).unwrap().context_management.is_some());
    let report = report(&project, &messages, &[]);
    assert_shrinks_by(&report, "clearing");
    assert!(report["peak_tokens"].as_u64() < Some(10_000));
}

#[test]
fn a_changing_block_breaks_the_prefix_only_without_a_state() {
    let project = agent(SONNET, r#"user text="It is {{ now }}."; history chat; cache "5m""#);
    assert_eq!(report(&project, &task(2), &[])["breaks"], json!([]));
    assert_eq!(column(&report(&project, &task(2), &["--no-state"])["breaks"], "/cause"), ["block", "block"]);
}

#[test]
fn summaries_fit_and_are_billed_and_no_model_is_called() {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let model = format!(r#"{SONNET} base-url="http://{}""#, listener.local_addr().unwrap());
    for budget in ["tokens=6000", "bytes=30000"] {
        let project =
            agent(&model, &format!(r#"budget {budget}; history chat {{ summarize handover }}; cache "5m""#));
        let report = report(&project, &task(30), &[]);
        assert_shrinks_by(&report, "summary");
        let summaries = report["breaks"].as_array().unwrap().len();
        assert_eq!(report["summaries"]["requests"], summaries);
        assert_eq!(report["total"]["requests"], 31 + summaries);
        assert!(report["summaries"]["usage"]["cache_read"].as_u64() > Some(0));
        assert!((430..=450).contains(&report["summary_tokens"].as_u64().unwrap()));
        assert_eq!(report["warnings"], json!([]));
    }

    let project = agent(&model, r#"user tag=hint text="{{ hint }}"; history chat"#)
        .with("ask.kdl", "prompt q model=m { user text=Hint? }\nsource hint string { ask q }");
    let ran = play(&project, json_lines(&task(1)), &[]);
    assert!(ran.status == 1 && ran.stderr.contains("a replay runs no driver"), "{ran:?}");
    assert_eq!(report(&project, &task(1), &["--set", "hint=Look."])["failed"], 0);
    assert_eq!(listener.accept().unwrap_err().kind(), ErrorKind::WouldBlock);
}

#[test]
fn a_summary_that_is_too_long_is_paid_for_and_the_budget_cuts() {
    let project = agent(SONNET, r#"budget tokens=6000; history chat { summarize handover }; cache "5m""#);
    let report = report(&project, &task(12), &["--summary-tokens", "3000"]);
    assert_shrinks_by(&report, "budget");
    assert!(report["summaries"]["usage"]["output"].as_u64() >= Some(3_000));
    assert!(report["warnings"][0].as_str().unwrap().contains("the summary takes 3000 tokens"));
}

#[test]
fn a_failed_request_is_reported_and_the_rest_are_played() {
    let project = agent(SONNET, "budget tokens=2000; history chat priority=1");
    let turn = |text: &str| [said("user", text), said("assistant", "Yes.")];
    let transcript = json_lines(&[turn("One."), turn(&"line ".repeat(900)), turn("Three.")].concat());
    let ran = play(&project, &transcript, &[]);
    assert_eq!(ran.status, 1);
    assert!(ran.stdout.starts_with("prompt `p`, simulated with a state: 3 requests, of which 1 failed\n"));
    assert!(ran.stderr.starts_with("error: request 2, before line 4: "), "{}", ran.stderr);

    let report: Value =
        serde_json::from_str(&play(&project, &transcript, &["--format", "json"]).stdout).unwrap();
    assert_eq!(
        column(&report["requests"], "/error").iter().map(Value::is_null).collect::<Vec<_>>(),
        [true, false, true]
    );
    assert_eq!(report["total"]["requests"], 2);
}

#[test]
fn a_fault_in_every_request_is_named_once() {
    let project = agent(SONNET, r#"user text="{{ goal }}"; history chat"#)
        .with("goal.kdl", "input goal string trust=operator");
    let ran = play(&project, json_lines(&task(3)), &[]);
    assert_eq!((ran.status, ran.stderr.lines().count()), (1, 1));
    assert!(ran.stderr.starts_with("error: request 1, before line 2, and the next 3: "), "{}", ran.stderr);
}

#[test]
fn the_transcript_goes_into_the_one_history_that_is_not_given() {
    let inputs = "input chat messages trust=user\ninput examples messages trust=user";
    let project = Project::new(&format!("{inputs}\nprompt p {{ history examples; history chat }}"));
    assert_eq!(
        play(&project, json_lines(&task(1)), &[]).stderr,
        "error: prompt `p` reads the histories `chat` and `examples`; give all but one in the data, and the \
         transcript goes into that one\n"
    );
    assert_eq!(
        numbers(&report(&project, &task(1), &["--set", "examples=[]"])["requests"], "/messages"),
        [1, 3]
    );
    assert_eq!(
        play(&Project::new("prompt p { user text=Hi }"), json_lines(&task(1)), &[]).stderr,
        "error: prompt `p` reads no input of the type `messages`, so the transcript has nowhere to go\n"
    );
}
