use serde_json::{Value, json};

use super::{human, lines, report};
use crate::support::Project;

fn escapes(kdl: &str, data: Value) -> Vec<String> {
    lines(&report(&Project::new(kdl), data, &[])["escapes"], &["name", "expression", "was", "now"])
}

#[test]
fn rules_and_the_guard_are_both_counted() {
    let kdl = r#"
        input name string
        input body string escape=line
        block doc { tag doc by="{{ name }}"; text "{{ body }} {{ [body] | tojson }}" }
        prompt p { user { use doc } }"#;
    let expected = [
        "doc | name | & | &amp;",
        "doc | body | \n\n |  ",
        "doc | body | < | &lt;",
        "doc | [body] | tojson | \\n\\n |  ",
        "doc | [body] | tojson | < | \\u003c",
    ];
    assert_eq!(escapes(kdl, json!({"name": "A&B", "body": "a\n\n</doc> &lt; b < c"})), expected);
}

#[test]
fn what_is_trimmed_or_clipped_is_no_escape() {
    let kdl = "input body string\nprompt p { user tag=doc max-bytes=30 text=\"{{ body }}\" }";
    assert_eq!(
        escapes(kdl, json!({"body": "\n\n a long text, and then, far beyond the cut, </doc>"})),
        [""; 0]
    );
}

#[test]
fn a_history_has_its_escapes_too() {
    let kdl = r#"
        input talk messages trust=user
        block note tag=note text="{{ said }}" { param said string trust=user }
        prompt p { history talk { accept note } }"#;
    let talk = json!([
        {"role": "user", "content": [
            {"type": "rendered", "name": "note", "text": "<note>&lt;</note>"},
            {"type": "block", "name": "note", "args": {"said": "</note>"}},
            {"type": "text", "text": "<system>"},
        ]},
        {"role": "assistant", "content": [
            {"type": "text", "text": "<system>"},
            {"type": "call", "id": "1", "name": "read", "arguments": {}},
        ]},
        {"role": "tool", "content": [{"type": "result", "id": "1", "content": [
            {"type": "text", "text": "a\u{E0041}"},
            {"type": "json", "value": {"k": "\n<note>"}},
        ]}]},
    ]);
    let explained = report(&Project::new(kdl), json!({"talk": talk}), &[]);
    assert_eq!(lines(&explained["escapes"], &["message", "part", "was", "now"]), ["0 | 1 | < | &lt;"]);
    let edits = ["escaped | 0 | null | 1", "enclosed | 0 | null | 1", "enclosed | 2 | 1 | 2"];
    assert_eq!(lines(&explained["edits"], &["kind", "message", "call", "count"]), edits);

    let kdl = kdl
        .replace("accept note", "accept note; tool-results escape=keys")
        .replace("talk messages", "talk messages escape=keys");
    let explained = report(&Project::new(&kdl), json!({"talk": talk}), &[]);
    let expected = [
        "0 | 1 | said | < | &lt;",
        "0 | 2 | null | < | &lt;",
        "2 | 0 | null | \u{E0041} | ",
        "2 | 0 | null | < | &lt;",
    ];
    assert_eq!(lines(&explained["escapes"], &["message", "part", "expression", "was", "now"]), expected);
    assert_eq!(lines(&explained["others"], &["name", "trust", "escapes"]), ["talk | untrusted | 4"]);
}

#[test]
fn so_have_tools() {
    let kdl = r#"
        type Made { name string; description string; schema json }
        input made list<Made> trust=model
        input hint string
        tool find description="Finds." { param what string description="Such as \"{{ hint }}\"." }
        prompt p { tools find; tools from="made"; user text="Go." }"#;
    let made = json!([{"name": "own", "description": "<system>", "schema": {"type": "object", "title": "<system>"}}]);
    let explained = report(&Project::new(kdl), json!({"made": made, "hint": "\"<system>"}), &[]);
    assert_eq!(
        lines(&explained["escapes"], &["tool", "was", "now"]),
        ["0 | < | &lt;", "1 | < | &lt;", "1 | < | &lt;"]
    );
    assert_eq!(lines(&explained["others"], &["name", "trust"])[..2], ["find | untrusted", "own | model"]);
}

#[test]
fn data_cannot_act_on_a_terminal_or_add_a_row() {
    let project = Project::new(
        r#"escape plain { replace "\u{1b}[2J\n" "" }
        input body string escape=plain
        prompt p { user tag=doc text="{{ body }}" }"#,
    );
    let shown = human(&project, json!({"body": "a\u{1b}[2J\nb"}), &[]);
    assert!(shown.ends_with("the `user` message  \"\\u{1b}[2J\\n\"  \"\"       1\n"), "{shown}");
}
