use serde_json::{Value, json};

use super::{human, lines, report, run};
use crate::support::{Project, Ran};

const KDL: &str = r#"
    input a string trust=operator default="aaa"
    input b string trust=operator default="bbb"
    input c string trust=operator default="ccc"
    input d string trust=operator default="ddd"
    input about string trust=operator default="Reads."
    input talk messages trust=user default="[]"
    block a text="{{ a }}"
    block b text="{{ b }}"
    block c text="{{ c }}"
    block d text="{{ d }}"
    group middle { use b c }
    tool read description="{{ about }}"
    prompt p { tools read; system { use a; cache "1h"; use middle }; user { use d }; history talk }"#;

fn after(earlier: Value) -> Project {
    let project = Project::new(KDL).with("data.json", earlier.to_string());
    let rendered = project.run(&["render", ".", "p", "--data", "data.json", "--format", "json"]);
    project.with("earlier.json", rendered.stdout)
}

#[track_caller]
fn difference(earlier: Value, now: Value) -> String {
    let difference = report(&after(earlier), now, &["--against", "earlier.json"])["difference"].take();
    lines(&json!([difference]), &["how", "name", "message", "part", "offset"]).concat()
}

#[test]
fn the_first_byte_is_named_with_its_block() {
    let shown = human(
        &after(json!({"a": "one two"})),
        json!({"a": "one\tthree", "d": "x"}),
        &["--against", "earlier.json"],
    );
    let expected = r#"
the first difference is at byte 89, in block `a`; the cache mark `1h` comes after it, and will miss
  at       messages[0].content[0], byte 3
  context  "one"
  old      " two\n\nbbb\n\nccc"
  new      "\tthree\n\nbbb\n\nccc"
"#;
    assert!(shown.ends_with(expected), "{shown}");
}

#[test]
fn a_block_that_changes_at_its_edge_is_still_the_one_named() {
    let none = || json!({});
    assert_eq!(difference(none(), json!({"b": "xbb"})), "changed | b | 0 | 1 | 2");
    assert_eq!(difference(none(), json!({"b": "bb"})), "changed | b | 0 | 1 | 4");
    assert_eq!(difference(none(), json!({"b": "bbbb"})), "changed | b | 0 | 1 | 5");
    assert_eq!(difference(none(), json!({"c": "cc"})), "changed | c | 0 | 1 | 9");
    assert_eq!(difference(none(), json!({"a": "aa"})), "changed | a | 0 | 1 | 0");
    assert_eq!(difference(json!({"b": "é"}), json!({"b": "è"})), "changed | b | 0 | 1 | 3");
    assert_eq!(
        difference(none(), json!({"about": "Reads it.", "a": "x"})),
        "changed | read | null | null | 5"
    );
}

#[test]
fn so_is_one_that_comes_or_goes() {
    for name in ["a", "b", "c", "d"] {
        let (with, without) = (json!({}), json!({name: ""}));
        let gone = difference(with.clone(), without.clone());
        assert!(gone.starts_with(&format!("removed | {name} |")), "{name}: {gone}");
        let come = difference(without, with);
        assert!(come.contains(&format!(" | {name} |")), "{name}: {come}");
    }
    assert_eq!(difference(json!({}), json!({"a": "aab", "b": ""})), "changed | a | 0 | 0 | 2");
    assert_eq!(difference(json!({}), json!({"b": "bb", "c": ""})), "changed | b | 0 | 1 | 4");
}

#[test]
fn a_history_that_grows_or_is_edited_is_told_apart() {
    let talk = |id: &str, results: &[&str]| {
        let call = json!({"role": "assistant", "content": [{"type": "call", "id": id, "name": "read", "arguments": {}}]});
        let result =
            |text| json!({"role": "tool", "content": [{"type": "result", "id": id, "content": text}]});
        json!({"talk": std::iter::once(call).chain(results.iter().map(result)).collect::<Vec<_>>()})
    };
    let mut longer = talk("1", &["yes"]);
    longer["talk"].as_array_mut().unwrap().push(json!({"role": "user", "content": "More."}));
    assert_eq!(difference(talk("1", &["yes"]), longer.clone()), "extended | talk | 4 | 0 | 0");
    assert_eq!(difference(longer, talk("1", &["yes"])), "shortened | null | null | null | null");
    assert_eq!(difference(talk("1", &["yes"]), talk("1", &["yet"])), "changed | talk | 3 | 0 | 2");
    assert_eq!(difference(talk("1", &["yes"]), talk("2", &["yes"])), "envelope | talk | 2 | 0 | 0");
}

#[test]
fn its_own_json_is_an_earlier_result_too() {
    let project = Project::new(KDL);
    project.write("earlier.json", report(&project, json!({}), &[]).to_string());
    let flags = ["--against", "earlier.json"];
    assert!(human(&project, json!({}), &flags).ends_with("\nno byte differs from the earlier result\n"));
    assert_eq!(report(&project, json!({}), &flags).get("difference"), Some(&Value::Null));
    assert_eq!(report(&project, json!({"d": "dd!"}), &flags)["difference"]["name"], "d");
}

#[test]
fn the_earlier_result_can_be_piped_in() {
    let project = after(json!({"d": "other"}));
    let explain = |flags: &[&str]| {
        let earlier = std::fs::File::open(project.join("earlier.json")).unwrap();
        Ran::of(
            project
                .command(&["explain", ".", "p", "--format=json", "--against=-"])
                .args(flags)
                .stdin(earlier),
        )
    };
    let difference = serde_json::from_str::<Value>(&explain(&[]).stdout).unwrap()["difference"].take();
    assert_eq!(lines(&json!([difference]), &["name", "context", "old", "new"]), ["d |  | other | ddd"]);
    assert_eq!(explain(&["--data=-"]).status, 2);
}

#[test]
fn anything_else_is_refused() {
    let project = Project::new(KDL);
    let body = r#"{"messages": [{"role": "user", "content": "a provider's body"}]}"#;
    for earlier in ["[]", body, r#"{"messages": [], "blocks": [1]}"#] {
        project.write("earlier.json", earlier);
        let ran = run(&project, &json!({}), &["--against", "earlier.json"]);
        let expected = "error: cannot compare with `earlier.json`: \
                        it is not the output of `render --format json` or `explain --format json`\n";
        assert_eq!((ran.status, &*ran.stdout, &*ran.stderr), (1, "", expected));
    }
}
