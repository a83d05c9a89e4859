//! The simulated cache, and the bill that follows from it.

use std::time::{Duration, SystemTime};

use promptplan::{Api, ConversationState};
use serde_json::{Value, json};

use super::{SONNET, agent, column, json_lines, numbers, play, report, said, task, timed};
use crate::ledger::simulation::cache::Cache;
use crate::support::Project;

const WHOLE: &str = r#"history chat; cache "5m""#;

#[test]
fn the_bill_agrees_with_a_simulation_that_sees_only_bodies() {
    let project = agent(SONNET, r#"history chat { clear keep=3 }; cache "5m""#);
    let messages = task(40);
    // One pause outlasts the short mark, and another the long one.
    let seconds = |index: usize| 5 * index + 400 * usize::from(index > 30) + 4_000 * usize::from(index > 60);
    let report = report(&project, &timed(&messages, seconds), &[]);
    assert!(numbers(&report["breaks"], "/request").len() > 2);

    let engine = project.builder().load().unwrap();
    let mut oracle = Cache::default();
    let mut state = ConversationState::default();
    for request in report["requests"].as_array().unwrap() {
        let length = request["messages"].as_u64().unwrap() as usize;
        let now = SystemTime::UNIX_EPOCH + Duration::from_secs(seconds(length) as u64);
        let data = json!({"chat": messages[..length]});
        let assembly = engine.run_at(now).assemble_next_blocking("p", data, &state).unwrap();
        let expected = oracle.answer(&assembly.request(Api::Anthropic).unwrap().body, now, 0);
        state = assembly.state.unwrap();
        let pairs = [
            ("input", "/input_tokens"),
            ("cache_read", "/cache_read_input_tokens"),
            ("cache_write", "/cache_creation_input_tokens"),
            ("cache_write_long", "/cache_creation/ephemeral_1h_input_tokens"),
        ];
        for (ours, theirs) in pairs {
            let [ours, theirs] =
                [&request["usage"][ours], expected.pointer(theirs).unwrap()].map(|n| n.as_u64().unwrap());
            // The oracle counts the JSON around each block too.
            assert!(ours.abs_diff(theirs) <= theirs * 2 / 5, "{request} against {expected}");
        }
    }
}

#[test]
fn each_request_reads_the_one_before_it_at_the_list_price() {
    let report = report(&agent(SONNET, &format!("budget tokens=90000; {WHOLE}")), &task(5), &[]);
    let tokens = numbers(&report["requests"], "/tokens");
    assert_eq!(numbers(&report["requests"], "/usage/cache_read"), [&[0], &tokens[..5]].concat());
    assert_eq!(numbers(&report["requests"], "/budget_used"), tokens);
    assert_eq!(report["peak_tokens"], tokens[5]);

    let used = |kind: &str| report["total"]["usage"][kind].as_f64().unwrap();
    let long = used("cache_write_long");
    let cost =
        0.3 * used("cache_read") + 3.75 * (used("cache_write") - long) + 6.0 * long + 15.0 * used("output");
    assert!(long > 1_400.0 && used("output") > 0.0);
    assert!((report["total"]["cost"].as_f64().unwrap() - cost / 1e6).abs() < 1e-8);
}

#[test]
fn a_mark_sees_only_twenty_blocks_back() {
    let miss = |blocks: usize| {
        let parts = vec![json!({"type": "text", "text": "more"}); blocks];
        let long = said("user", &"line ".repeat(5_000));
        let messages = [
            long,
            said("assistant", "Yes."),
            json!({"role": "user", "content": parts}),
            said("assistant", "No."),
        ];
        report(&agent(SONNET, WHOLE), &messages, &["--no-state"])["requests"][1]["miss"].clone()
    };
    assert_eq!([miss(18), miss(19)], [Value::Null, json!("look-back")]);
}

#[test]
fn nothing_is_cached_under_the_minimum_or_after_the_last_mark() {
    let short = report(&agent(&format!("{SONNET} cache-minimum=2300"), WHOLE), &task(3), &[]);
    let is_read: Vec<_> =
        numbers(&short["requests"], "/usage/cache_read").iter().map(|read| *read > 0).collect();
    assert_eq!(is_read, [false, false, false, true]);

    let unmarked = report(&agent(SONNET, "history chat"), &task(5), &[]);
    assert_eq!(numbers(&unmarked["requests"], "/usage/cache_write")[1..], [0; 5]);
    assert_eq!(unmarked["misses"][0]["cause"], "no-mark");
}

#[test]
fn an_automatic_cache_is_read_in_steps_until_it_expires() {
    let project = agent(r#"api=openai-chat id="gpt-4o""#, "history chat");
    let report = report(&project, &timed(&task(2), |index| if index < 5 { index } else { 900 }), &[]);
    let first = report["requests"][0]["tokens"].as_u64().unwrap();
    assert_eq!(numbers(&report["requests"], "/usage/cache_read"), [0, first / 128 * 128, 0]);
    assert_eq!(report["total"]["usage"]["cache_write"], 0);
    assert_eq!(column(&report["requests"], "/miss")[2], "expired");
}

#[test]
fn with_no_price_there_are_only_tokens() {
    let project = Project::new("input chat messages trust=user\nprompt p { history chat }");
    let ran = play(&project, json_lines(&[said("user", "Hi."), said("assistant", "Hello.")]), &[]);
    assert_eq!((ran.status, ran.stderr.as_str()), (0, ""));
    assert_eq!(
        ran.stdout.lines().take(5).collect::<Vec<_>>(),
        [
            "prompt `p`, simulated with a state: 1 request",
            "times: the transcript has none, so requests are 10s apart",
            "peak: 10 tokens (estimated), at request 1",
            "usage: 10 input tokens, 0 read from the cache, 0 written to it, 11 output tokens",
            "cost: unknown; give the model a `price`, unless a request's `note` names another cause",
        ]
    );
}

#[test]
fn the_keys_of_the_json_are_stable() {
    let report = report(&agent(SONNET, r#"history chat { clear keep=1 }; cache "5m""#), &task(12), &[]);
    let keys = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<Vec<_>>().join(" ");
    assert_eq!(
        keys(&report),
        "prompt plan state interval_seconds counter budget peak_tokens failed total summaries summary_tokens misses \
         breaks requests warnings"
    );
    assert_eq!(keys(&report["breaks"][0]), "request at cause reason tokens_before tokens_after");
    assert_eq!(
        keys(&report["requests"][0]),
        "request line at messages tokens budget_used usage cost miss error"
    );
}
