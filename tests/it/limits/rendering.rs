//! Small projects and data that ask for a vast prompt, or for endless work.

use serde_json::{Value, json};

use super::capped::{RENDER, WITH_DATA, assert_refused};
use super::{MIB, template};
use crate::support::Project;

const TOO_MUCH_TEXT: &str = "the text is larger than the limit of 64 MiB";
const TEMPLATE_STEPS: &str = "more than the limit of 20000000 steps";
const ASSEMBLY_STEPS: &str = "more than the limit of 50000000 steps";

#[track_caller]
fn assert_refused_with(project: Project, data: Value, cause: &str) {
    assert_refused(&project.with("data.json", data.to_string()), WITH_DATA, cause);
}

/// With 1 MiB of text as `v`.
#[track_caller]
fn assert_refused_on_text(project: Project, cause: &str) {
    assert_refused_with(project, json!({"v": "x".repeat(MIB)}), cause);
}

fn repeated(body: &str, times: usize) -> Project {
    let block = format!("block b {body} {{ each i in=\"range({times})\" }}");
    Project::new(&format!(
        "input v string trust=operator default=x\n{block}\nprompt p {{ user {{ use b }} }}"
    ))
}

#[test]
fn a_long_string() {
    for text in [
        format!("{{% set a = v %}}{}{{{{ a ~ 'x' }}}}", "{% set a = a ~ a %}".repeat(4)),
        "{% set v = v ~ v %}".repeat(60),
        "{{ v | replace('x', v) }}".to_owned(),
        "{{ v | indent(1000000000000, true) }}".to_owned(),
    ] {
        assert_refused_on_text(template(&text), "a string is larger than the limit of 16 MiB");
    }
}

#[test]
fn a_long_prompt() {
    for project in [
        template("{% for _ in range(64) %}{{ v }}{% endfor %}x"),
        template(&format!("{{{{ [{}] | join }}}}", "v, ".repeat(2_000))),
        repeated("text=\"{{ v }}\"", 100_000),
    ] {
        assert_refused_on_text(project, TOO_MUCH_TEXT);
    }
}

#[test]
fn a_repeated_history() {
    let kdl =
        "input h messages trust=user\ngroup g { each i in=\"range(9999)\"; history h }\nprompt p { use g }";
    let history = json!([{"role": "user", "content": "x".repeat(MIB)}]);
    assert_refused_with(Project::new(kdl), json!({"h": history}), TOO_MUCH_TEXT);
}

#[test]
fn many_stored_blocks() {
    let kdl = "input h messages trust=user\nblock b file=\"long.md\"\nprompt p { history h { accept b } }";
    let history =
        json!([{"role": "user", "content": vec![json!({"type": "block", "name": "b", "args": {}}); 9_999]}]);
    let project = Project::new(kdl).with("long.md", "x".repeat(MIB));
    assert_refused_with(project, json!({"h": history}), TOO_MUCH_TEXT);
}

#[test]
fn much_reading() {
    let looped = |body: &str| template(&format!("{{% for _ in range(9999) %}}{body}{{% endfor %}}"));
    assert_refused_on_text(looped("{% set a = v | length %}"), TEMPLATE_STEPS);
    assert_refused_on_text(
        looped("{% set a = m[v] %}").with("m.kdl", "const m map<int> { k 1 }"),
        TEMPLATE_STEPS,
    );
    assert_refused_on_text(looped("{% set a = v < v %}"), TEMPLATE_STEPS);
    assert_refused_on_text(repeated("text=\"{{ v | length }}\"", 100_000), ASSEMBLY_STEPS);
}

#[test]
#[ignore = "slow"]
fn many_blocks_that_are_off() {
    let kdl = format!(
        r#"block b text=x; group off when="false" {{ use{} }}
        prompt p {{ user {{ each i in="range(40000)"; use off }} }}"#,
        " b".repeat(5_000)
    );
    assert_refused(&Project::new(&kdl), RENDER, ASSEMBLY_STEPS);
}

#[test]
#[ignore = "slow"]
fn much_work() {
    let loops = "{% for _ in range(9999) %}".repeat(3) + &"{% endfor %}".repeat(3);
    let shared = "{% set a = [a, a] %}{% set b = [b, b] %}".repeat(50);
    for text in [
        loops,
        format!("{{% set a = [1] %}}{{% set b = [1] %}}{shared}{{{{ a == b }}}}"),
        "{% for _ in range(99999) %}{% set a = v[-1:] %}{% endfor %}".to_owned(),
    ] {
        assert_refused_with(template(&text), json!({"v": "x".repeat(MIB / 4)}), TEMPLATE_STEPS);
    }
    assert_refused_on_text(repeated("text=x receipt=\"[v]\"", 100_000), ASSEMBLY_STEPS);
}

#[test]
#[ignore = "slow"]
fn long_json() {
    let text = format!("{{% set a = [v] %}}{}{{{{ a | tojson }}}}", "{% set a = [a, a] %}".repeat(50));
    assert_refused_on_text(template(&text), "the JSON is larger than the limit of 64 MiB");
}

#[test]
#[ignore = "slow"]
fn many_blocks() {
    let nested = r#"block b text="" { each i in="range(9999)" }
        group g { each j in="range(9999)"; use b }
        prompt p { user { each k in="range(9999)"; use g } }"#;
    for project in [repeated("text=x", 50_000), Project::new(nested)] {
        assert_refused(&project, RENDER, "more than the limit of 50000 blocks");
    }
}

#[test]
fn a_long_list() {
    for text in [
        "{{ range(1000000000000) | length }}".to_owned(),
        "{{ v | split('x') | length }}".to_owned(),
        format!("{{% set a = [1] %}}{}", "{% set a = a + a %}".repeat(60)),
    ] {
        assert_refused_on_text(template(&text), "a list has more than the limit of 1000000 items");
    }
}

#[test]
#[ignore = "slow"]
fn many_pieces() {
    for body in ["x", "{{ a }}"] {
        let text = format!(
            "{{% for a in range(1001) %}}{{% for b in range(1001) %}}{body}{{% endfor %}}{{% endfor %}}"
        );
        assert_refused(&template(&text), RENDER, "more than the limit of 1000000 texts and values");
    }
}

#[test]
fn a_long_history_that_no_budget_cuts() {
    let data = json!({"h": vec![json!({"role": "user", "content": "x"}); 25_001]});
    let prompt = |body| Project::new(&format!("input h messages trust=user\nprompt p {{ {body} }}"));
    assert_refused_with(prompt("history h"), data.clone(), "more than the limit of 50000 messages and parts");
    assert_eq!(prompt("budget bytes=3; history h priority=1").assemble(data).unwrap().messages.len(), 3);
}

#[test]
fn a_slice_pays_only_for_the_text_up_to_its_end() {
    let project = template("{% for i in range(9999) %}{{ v[1:3] }}{% endfor %}");
    assert!(project.text(json!({"v": "éab".repeat(100_000)})).contains(&"ab".repeat(9999)));
}
