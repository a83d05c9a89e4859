//! Tool flow in `map` and `diff`.

use serde_json::Value;

use super::{MAIL, TURN};
use crate::support::Project;

#[test]
fn the_map_shows_each_prompts_flow_and_each_tools_effect() {
    let map = Project::new(&format!("{MAIL}{TURN}").replace("erase effect=writes", "erase effect=sends"))
        .run(&["map", "."])
        .stdout;
    for line in [
        "| input `contacts`<br>the result of `inbox` | `erase`, `mail` | **`erase`** |",
        "| `mail` | sends | untrusted | `cc` by user<br>`to` by user |",
        "| `inbox` | reads | untrusted, private |",
        "| `other` | not stated |",
        "Declared private: input `contacts`.",
    ] {
        assert!(map.contains(line), "{line}\n{map}");
    }
    assert!(!Project::new("prompt p { user text=Hi }").run(&["map", "."]).stdout.contains("Tool flow"));
}

/// The findings of a change, between built plans, which have no declarations to read.
fn findings(from: &str, to: &str) -> Vec<String> {
    let old = format!("{MAIL}{TURN}\nmodel m refuse-private=#true\ntype T {{ a string private=#true }}");
    assert!(old.contains(from));
    let project = Project::new("");
    for (name, kdl) in [("old.json", &old), ("new.json", &old.replacen(from, to, 1))] {
        project.write(name, promptplan::build(Project::new(kdl).path()).unwrap());
    }
    let diff: Value =
        serde_json::from_str(&project.run(&["diff", "old.json", "new.json", "--format", "json"]).stdout)
            .unwrap();
    assert_ne!(diff["changes"], serde_json::json!([]), "{from}");
    let line = |finding: &Value| {
        format!("{}: {}", finding["kind"].as_str().unwrap(), finding["message"].as_str().unwrap())
    };
    diff["findings"].as_array().unwrap().iter().map(line).collect()
}

#[test]
fn a_diff_reports_each_weakening() {
    for (from, to, finding) in [
        ("operator private=#true", "operator", "protection-lost: input `contacts` is no longer private"),
        ("string private=#true", "string", "protection-lost: field `a` of `T` is no longer private"),
        ("result private=#true", "", "protection-lost: the result of `inbox` is no longer private"),
        ("refuse-private=#true", "", "protection-lost: model `m` no longer refuses private text"),
        (
            "effect=sends",
            "effect=writes",
            "protection-lost: the effect of `mail` was `sends` and is now `writes`",
        ),
        (
            "other desc",
            "other effect=reads desc",
            "protection-lost: the effect of `other` was not stated and is now `reads`",
        ),
        (
            "chosen-by=user",
            "chosen-by=model",
            "protection-lost: the `chosen-by` of `to` in `mail` was `user` and is now `model`",
        ),
        ("chosen-by=user", "", "protection-lost: the `chosen-by` of `to` in `mail` was `user` and is gone"),
        (
            "\"Erase.\"",
            "\"Erase.\" { result trust=user }",
            "trust-raised: the result of `erase` was `untrusted` and is now `user`",
        ),
    ] {
        assert_eq!(findings(from, to), [finding]);
    }
    assert_eq!(
        findings("effect=writes", "effect=sends"),
        ["input `contacts`", "the result of `inbox`"].map(|origin| format!(
            "new-flow: untrusted text could now have `erase` send private text from {origin} anywhere"
        ))
    );
}

#[test]
fn a_diff_finds_no_fault_with_a_tightening() {
    for (from, to) in [
        ("chosen-by=user", "chosen-by=operator"),
        ("lookup effect=reads", "lookup effect=writes"),
        ("page string", "page string private=#true"),
    ] {
        assert_eq!(findings(from, to), [""; 0]);
    }
}
