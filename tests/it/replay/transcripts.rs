//! Transcripts as people save them, and the requests that are found in them.

use std::fs::File;

use serde_json::{Value, json};

use super::{column, json_lines, numbers, play, report, said, task, timed};
use crate::support::{Project, Ran};

fn chat() -> Project {
    Project::new("input chat messages trust=user\nprompt p { history chat }")
}

#[test]
fn the_layout_of_the_file_does_not_matter() {
    let project = chat();
    let records = timed(&task(2), |index| index);
    let lines = json_lines(&records);
    let expected = play(&project, &lines, &[]);
    assert_eq!(expected.status, 0);
    let stdin = File::open(project.join("chat.jsonl")).unwrap();
    assert_eq!(Ran::of(project.command(&["replay", ".", "p", "-"]).stdin(stdin)).stdout, expected.stdout);
    let layouts = [
        format!("\u{feff}{}", lines.replace('\n', "\r\n")),
        format!("\n{}", lines.replace('\n', "\n \n")),
        lines.trim_end().to_owned(),
        format!("{:#}", json!(records)),
        records.iter().map(|record| format!("{record:#}\n")).collect(),
    ];
    for layout in layouts {
        assert_eq!(play(&project, &layout, &[]).stdout, expected.stdout, "{layout}");
    }
}

#[test]
fn a_bad_transcript_is_refused_by_its_line() {
    let cases = [
        ("line 3 is not JSON: expected `,` or `}` at line 4 column 1", r#"{"role": "user""#),
        ("line 3: expected a message, which is a JSON object", r#""Hello.""#),
        ("line 3: messages[1]: a message needs a `role`", r#"{"content": "Hi."}"#),
        ("line 3: expected one message; give the list in `messages` alone", r#"{"messages": []}"#),
        ("line 3: a time goes beside its message", r#"{"at": "2026-07-25T14:00:00Z", "role": "user"}"#),
        ("line 3: `at` is `2026-07-25 14:00`; write a time", r#"{"at": "2026-07-25 14:00", "message": {}}"#),
        ("line 3: `at` is `1784988000`; write a time", r#"{"at": 1784988000, "message": {}}"#),
    ];
    let project = chat();
    for (cause, line) in cases {
        let ran = play(
            &project,
            format!("{}\n\n{line}\n{}\n", said("user", "Hi."), said("assistant", "Yes.")),
            &[],
        );
        let expected = format!("error: cannot read the transcript in `chat.jsonl`: {cause}");
        assert!(ran.status == 1 && ran.stdout.is_empty() && ran.stderr.starts_with(&expected), "{ran:?}");
    }
    assert!(play(&project, " \n", &[]).stderr.ends_with("it has no messages\n"));
    assert!(
        play(&project, json_lines(&[said("user", "Hi.")]), &[]).stderr.contains("no reply from the model")
    );
    assert_eq!(project.run(&["replay", ".", "p", "-", "--data", "-"]).status, 2);
}

#[test]
fn the_items_of_one_reply_are_one_request() {
    let call = |id| json!({"type": "function_call", "call_id": id, "name": "read", "arguments": "{}"});
    let result = |id| json!({"type": "function_call_output", "call_id": id, "output": "ok"});
    let reasoning = json!({"type": "reasoning", "id": "rs_1", "summary": []});
    let items = [
        said("user", "Go."),
        reasoning,
        call("a"),
        call("b"),
        result("a"),
        result("b"),
        said("assistant", "Done."),
    ];
    let report = report(&chat(), &[&items[..], &[said("user", "Thanks.")]].concat(), &[]);
    assert_eq!(numbers(&report["requests"], "/messages"), [1, 6]);
    assert_eq!(numbers(&report["requests"], "/line"), [2, 7]);
}

#[test]
fn a_greeting_answers_no_request_but_an_opening_call_does() {
    let project = Project::new("input chat messages trust=user\nprompt p { user text=Go.; history chat }");
    let greeted = [&[said("assistant", "Welcome.")], &task(1)[..]].concat();
    assert_eq!(numbers(&report(&project, &greeted, &[])["requests"], "/messages"), [2, 4]);
    assert_eq!(numbers(&report(&project, &task(1)[1..], &[])["requests"], "/messages"), [0, 2]);
}

#[test]
fn times_are_recorded_or_else_assumed() {
    let project = chat();
    let times = |report: &Value| column(&report["requests"], "/at");
    let assumed = report(&project, &task(1), &["--now", "2026-07-25T14:00:00Z", "--interval", "6m"]);
    assert_eq!(times(&assumed), ["2026-07-25T14:00:00Z", "2026-07-25T14:06:00Z"]);
    assert_eq!(assumed["interval_seconds"], 360.0);

    let mut records = timed(&task(2), |index| [1, 2, 3, 4, 9, 5][index]);
    records[3] = records[3]["message"].clone();
    let recorded = report(&project, &records, &[]);
    assert_eq!(times(&recorded), ["2026-07-25T00:00:02Z", "2026-07-25T00:00:03Z", "2026-07-25T00:00:09Z"]);
    assert_eq!(recorded["warnings"], json!(["line 6: the time goes back, so the latest one is used"]));
    assert_eq!(play(&project, json_lines(&records), &["--interval", "1m"]).status, 2);
}
