//! Our client, against a stand-in provider that streams.

use std::io::Read;
use std::process::Stdio;

use super::provider::Provider;
use super::*;
use crate::support::Ran;

const KEY: &str = "sk-not-a-real-key";

fn project(provider: &Provider, settings: &str) -> Project {
    Project::new(&format!(
        r#"secret k env=TEST_KEY
           model m api=openai-chat id=gpt-4.1 base-url="{}" {settings}
           prompt p model=m {{ user text=q }}"#,
        provider.url
    ))
}

fn says(text: &str) -> Value {
    json!({"choices": [{"delta": {"content": text}}]})
}

fn stops() -> Value {
    json!({"choices": [{"finish_reason": "stop"}], "usage": {"prompt_tokens": 3, "completion_tokens": 2}})
}

#[test]
fn send_prints_the_answer_as_it_comes() {
    let (provider, events) = Provider::streaming();
    let project = project(&provider, "");
    let mut child =
        project.command(&["send", ".", "p"]).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    events.send(says("One")).unwrap();
    let mut first = [0; 3];
    child.stdout.as_mut().unwrap().read_exact(&mut first).unwrap();
    assert_eq!(&first, b"One");

    [says(", two"), stops()].into_iter().for_each(|event| events.send(event).unwrap());
    drop(events);
    let rest = child.wait_with_output().unwrap();
    assert_eq!((rest.status.code(), rest.stdout.as_slice()), (Some(0), b", two\n".as_slice()));
    let body = provider.received().remove(0).body;
    assert_eq!((&body["stream"], &body["stream_options"]["include_usage"]), (&json!(true), &json!(true)));
}

#[test]
fn a_key_that_comes_back_in_pieces_is_not_printed() {
    let (provider, events) = Provider::streaming();
    let (start, end) = KEY.split_at(6);
    [says("It is "), says(start), says(end), says(", sk"), stops()]
        .into_iter()
        .for_each(|event| events.send(event).unwrap());
    drop(events);
    let ran = Ran::of(project(&provider, "key=k").command(&["send", ".", "p"]).env("TEST_KEY", KEY));
    assert_eq!(ran.stdout, "It is [key], sk\n");
}

#[test]
fn a_stream_that_breaks_off_is_no_answer_is_not_retried_and_is_recorded() {
    let (provider, events) = Provider::streaming();
    events.send(says("Half a")).unwrap();
    drop(events);
    let project = project(&provider, "");
    let ran = Ran::of(&mut project.command(&["send", ".", "p", "--ledger", "ledger"]));
    assert!(ran.status == 1 && ran.stderr.contains("ended before its answer did"), "{ran:?}");
    assert_eq!(provider.received().len(), 1);
    let report = Ran::of(&mut project.command(&["ledger", "ledger", "--format", "json"]));
    let total = &serde_json::from_str::<Value>(&report.stdout).expect(&report.stderr)["total"];
    assert_eq!((&total["requests"], &total["cost"]), (&json!(1), &Value::Null), "{total}");
}

#[test]
fn silence_fails_a_call_and_names_the_setting() {
    let (provider, events) = Provider::streaming();
    events.send(says("Half a")).unwrap();
    let engine = project(&provider, "timeout=\"2s\"").builder().load().unwrap();
    assert_fails(
        engine.run().send_blocking("p", ()),
        ErrorKind::Model,
        "sent nothing for 2s; see the model's `timeout`",
    );
}
