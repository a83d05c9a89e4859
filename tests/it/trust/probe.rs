//! `promptplan probe`.

use serde_json::{Value, json};

use super::altered_plan;
use crate::support::Project;

const DOC: &str = r#"input page string; prompt p { user tag=doc text="{{ page }}" }"#;

/// The exit status, and the report on the first prompt.
fn probe(project: &Project, path: &str) -> (i32, Value) {
    let ran = project.run(&["probe", path, "--format", "json"]);
    let report: Value = serde_json::from_str(&ran.stdout).unwrap_or_else(|_| panic!("{ran:?}"));
    (ran.status, report["prompts"][0].clone())
}

fn probe_altered(kdl: &str, change: impl FnOnce(&mut Value)) -> (i32, Value) {
    let project = Project::new(kdl);
    project.write("plan.json", altered_plan(&project, change));
    probe(&project, "plan.json")
}

#[test]
fn every_kind_of_value_is_reached_and_no_driver_runs() {
    let project = Project::new(
        r#"
        type Post { by string; text string trust=untrusted }
        input posts list<Post> trust=operator
        input table map<int>
        input blob json
        input chat messages trust=user
        source page string { exec touch "ran" }
        source derived string { value "page | trim" }
        block all tag=doc text="{% for p in posts %}{{ p.by }}{{ p.text }}{% endfor %}{{ table | keys | join }}{{ blob | tojson }}"
        block act tag=act text="{{ verb }}" { param verb string }
        tool read description="Reads {{ derived }}"
        prompt p { tools read; system { use all }; history chat { accept act } }
        "#,
    );
    let (status, report) = probe(&project, ".");
    assert_eq!((status, &report["verdict"]), (0, &json!("held")), "{report}");
    let values = [
        "blob",
        "blob (key)",
        "chat (stored act).verb",
        "chat (tool result)",
        "chat (user text)",
        "page",
        "posts[].text",
        "table (key)",
    ];
    assert_eq!(report["values"], json!(values));
    assert!(!project.join("ran").exists());
}

#[test]
fn conditional_blocks_come_on() {
    let project = Project::new(
        r#"
        enum Mood calm angry
        input x string; input kind string; input mood Mood; input flag bool; input n int; input at timestamp
        input note string?; input xs list<int>
        block a when="mood == 'angry' and not flag" text="{{ x }}"
        block b when="n == 4711" text="{{ x | trim }}"
        block c when="now - at > duration('2d') and note is none" text="{{ x | upper }}"
        block d when="kind == 'bug'" text="{{ x | lower }}"
        block e when="xs | length > 5" text="{{ x ~ '' }}"
        prompt p { user tag=t { use a b c d e } }
        "#,
    );
    assert_eq!(probe(&project, ".").1["unreached"], json!([]));
}

#[test]
fn a_plan_without_its_keys_breaks() {
    let kdl = r#"input x string
        block a tag=doc text="{{ x }}"; block b header=NOTES text="b"; block c text="c" { frame open="GO\n" close="\nSTOP" }
        prompt p { user { use a b c } }"#;
    assert_eq!(probe_altered(kdl, |_| {}).0, 0);

    let (status, report) = probe_altered(kdl, |plan| {
        plan["delimiters"] = json!({"keys": [], "any_label": false, "unprotected": []});
    });
    assert_eq!((status, &report["verdict"]), (1, &json!("broken")));
    let delimiters = ["</doc>", "<doc>", "GO", "STOP", "[FORGED]", "[NOTES]"];
    let expected = json!({"value": "x", "place": "block `a`", "expression": "x", "delimiters": delimiters, "example": " </doc>"});
    assert_eq!(report["breaks"], json!([expected]));
}

#[test]
fn a_print_that_is_wrongly_trusted_breaks() {
    let (status, report) = probe_altered(DOC, |plan| {
        let templates = plan["templates"].as_array_mut().unwrap().iter_mut();
        let prints = templates.filter_map(|template| template.pointer_mut("/pieces/0/print/level"));
        prints.for_each(|level| *level = json!(1));
    });
    assert_eq!(status, 1);
    assert!(report["breaks"][0]["delimiters"].as_array().unwrap().contains(&json!("<|im_start|>")));
}

#[test]
fn a_waiver_is_reported_with_its_reason() {
    let project =
        Project::new(&DOC.replace("page string", r#"page string escape=none reason="we wrote it""#));
    let ran = project.run(&["probe", "."]);
    let lines: Vec<_> = ran.stdout.lines().collect();
    assert_eq!(ran.status, 0);
    assert!(lines[1].starts_with("  waived: `page` can write `</arg_key>` and "), "{}", lines[1]);
    assert!(lines[1].ends_with(" more through `page` in the `user` message"), "{}", lines[1]);
    assert_eq!(lines[2..], ["    reason: we wrote it", "the structure held, except where it is waived"]);
}

#[test]
fn what_is_not_reached_or_rendered_is_no_pass() {
    let project = Project::new(
        r#"input x string; input xs list<int>
        prompt p { user tag=t text="{% if x != x %}{{ x }}{% endif %}" }
        prompt q { user text="{{ xs[99] }}" }"#,
    );
    let ran = project.run(&["probe", "."]);
    for line in ["not reached: `x` in the `user` message", "prompt `q`: incomplete", "not rendered: "] {
        assert!(ran.stdout.contains(line), "{}", ran.stdout);
    }
    assert!(ran.stdout.ends_with("no break was found, but not everything could be probed\n"));
    assert_eq!((ran.status, project.run(&["probe", ".", "--deny-incomplete"]).status), (0, 1));
}

#[test]
fn the_authors_own_delimiters_and_unprotected_keys_are_no_break() {
    let project = Project::new(
        r#"input x string; unprotect "<doc"
        prompt p { user tag=doc text="<li>{{ x | split('>') | last or '' }}</li> {{ x }}" }"#,
    );
    let ran = project.run(&["probe", "."]);
    assert!(
        ran.stdout.ends_with("not probed: `<doc` is switched off by `unprotect`\nthe structure held\n"),
        "{ran:?}"
    );
}
