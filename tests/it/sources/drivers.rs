//! The `value`, `file` and `env` drivers.

use serde_json::json;

use super::host::{kdl, summary};
use crate::support::{Project, Ran};

#[test]
fn a_value_is_computed_from_others() {
    let declarations = r#"input xs list<int>; const k int 10; source n int { value "(xs | length) * k" }"#;
    assert_eq!(Project::new(&kdl(declarations, "{{ n }}")).text(json!({"xs": [4, 5]})), "20");
}

#[test]
fn a_file_is_text_for_a_string_and_otherwise_json() {
    let sources =
        r#"source raw string trust=operator { file "x.json" }; source xs list<int> { file "x.json" }"#;
    let project = Project::new(&kdl("", "{{ raw }}|{{ xs[1] }}")).with("sub/sources.kdl", sources);
    let project = project.with("sub/x.json", "\u{feff}[1,\r\n2]");
    assert_eq!(project.text(json!({})), "[1,\r\n2]|2");
    project.write("sub/x.json", "[1,");
    let error = summary(project.assemble(json!({})));
    assert!(error.starts_with("Source: source `xs` failed: `x.json` is not JSON"), "{error}");
}

fn notes() -> Project {
    let declarations = r#"input name string; source note int ttl=forever { file "notes/{{ name }}" }"#;
    Project::new(&kdl(declarations, "{{ note }}"))
        .with("notes/a", "1")
        .with("notes/b", "2")
        .with("outside", "3")
}

#[test]
fn what_a_driver_reads_is_in_its_key() {
    let project = notes();
    let engine = project.builder().load().unwrap();
    let seen = ["a", "b", "a"].map(|name| summary(engine.assemble_blocking("p", json!({"name": name}))));
    assert_eq!(seen, ["1 [fetched]", "2 [fetched]", "1 [cached]"]);
}

#[test]
fn data_cannot_leave_a_files_folder() {
    let project = notes();
    let mut cases = vec![
        ("../outside", "cannot hold `/` or `\\`"),
        ("..\\outside", "cannot hold `/` or `\\`"),
        ("..", "empty, `.` or `..`"),
        (".", "empty, `.` or `..`"),
        ("", "empty, `.` or `..`"),
        ("a\0", "cannot read"),
        ("absent", "cannot read `notes/absent`"),
    ];
    #[cfg(unix)]
    {
        std::os::unix::fs::symlink("../outside", project.join("notes/link")).unwrap();
        cases.push(("link", "it is a link that leaves its folder"));
    }
    for (name, expected) in cases {
        let error = summary(project.assemble(json!({"name": name})));
        assert!(error.starts_with("Source") && error.contains(expected), "{name}: {error}");
    }
}

#[test]
fn a_variable_is_text_or_json_and_none_only_if_optional() {
    let declarations = "source word string trust=operator { env WORD }; source n int? { env NUMBER }";
    let project = Project::new(&kdl(declarations, "<{{ word }} {{ n | default(0) + 1 }}>"));
    let render = |variables: &[(&str, &str)]| {
        Ran::of(
            project
                .command(&["render", ".", "p"])
                .env_remove("WORD")
                .env_remove("NUMBER")
                .envs(variables.to_vec()),
        )
    };
    assert!(render(&[("WORD", "\"hi\""), ("NUMBER", "41")]).stdout.contains("<\"hi\" 42>"));
    assert!(render(&[("WORD", "")]).stdout.contains("< 1>"));
    let unset = render(&[]);
    assert_eq!(unset.status, 1);
    assert!(unset.stderr.contains("the environment variable `WORD` is not set"), "{unset:?}");
}

#[test]
fn a_secret_can_be_read_only_by_a_header() {
    for reader in [
        r#"source s string { http "https://api.example/{{ token }}" }"#,
        r#"source s string { http "https://api.example/" body="{{ token }}" }"#,
        r#"source s string { exec echo "{{ token }}" }"#,
        r#"source s string { args token }"#,
        r#"source s string { value "token" }"#,
        r#"block b text="{{ token }}""#,
    ] {
        let errors = Project::new(&format!("secret token env=TOKEN\n{reader}")).errors();
        assert!(errors.iter().any(|error| error.message.contains("secret")), "{reader}: {errors:?}");
    }
}

#[test]
fn data_cannot_choose_a_host_or_a_program() {
    for driver in [r#"http "{{ x }}/a""#, r#"http "https://api.example{{ x }}""#, r#"exec "{{ x }}""#] {
        let errors = |trust| {
            Project::new(&format!("input x string trust={trust}\nsource s int {{ {driver} }}")).errors()
        };
        assert!(errors("user")[0].message.contains("cannot choose"), "{driver}");
        assert!(errors("operator").is_empty(), "{driver}");
    }
}

#[test]
fn a_strangers_number_cannot_choose_a_host_or_a_port() {
    for (declared, driver) in [
        ("input n int trust=LEVEL", r#"http "http://{{ n }}/a""#),
        ("input n int trust=LEVEL", r#"args n; http "https://api.example:{{ n + 1 }}/a""#),
        ("input n int trust=LEVEL", r#"http "{% if id %}http://a/x{% else %}http://a:{{ n }}/x{% endif %}""#),
        ("input n int trust=LEVEL", r#"http "http://a/{{ id }}" { header Host "s{{ n }}.example" }"#),
        ("input all list<int> trust=LEVEL", r#"each n in="all"; http "http://a:{{ n }}/{{ id }}""#),
        ("type C { id int }; input c C trust=LEVEL", r#"http "http://a:{{ c.id }}/{{ id }}?to=http://b""#),
        ("source m int trust=LEVEL; source n int value=m", r#"http "https://s{{ n }}.example/{{ id }}""#),
    ] {
        let errors = |level| {
            let declared = declared.replace("LEVEL", level);
            Project::new(&format!("input id int\n{declared}\nsource s int {{ {driver} }}")).errors()
        };
        assert!(errors("user")[0].message.contains("cannot choose a URL's host or port"), "{driver}");
        assert!(errors("operator").is_empty(), "{driver}");
    }
}

#[test]
fn a_url_may_start_with_a_value_and_hold_another_url() {
    let kdl = r#"const base string "https://a.example"; source s int { http "{{ base }}/go?to=https://b.example" }"#;
    assert!(Project::new(kdl).errors().is_empty());
}

#[test]
fn an_engine_can_have_variables_of_its_own() {
    let project = crate::support::Project::new(
        r#"source region string trust=operator env=ONLY_FOR_THIS_ENGINE; prompt p { user text="{{ region }}" }"#,
    );
    let engine = project.builder().env("ONLY_FOR_THIS_ENGINE", "north").load().unwrap();
    assert_eq!(engine.assemble_blocking("p", ()).unwrap().messages[0].text(), "north");
    assert!(project.assemble(serde_json::json!({})).unwrap_err().to_string().contains("is not set"));
}
