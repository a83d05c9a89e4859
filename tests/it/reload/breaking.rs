//! Plans that would break the running host.

use std::convert::Infallible;

use promptplan::{Builder, ErrorKind};
use serde_json::Value;

use super::{Watched, saying};
use crate::support::Project;

const REFUSED: &str = "the new plan would break the running host: ";

/// A host whose only function is `f`.
fn host(project: &Project) -> Builder {
    project.builder().blocking_source("f", |_: Value| Ok::<_, Infallible>(1))
}

/// These declarations, and a prompt that reads `name`.
fn reading(name: &str, declarations: &str) -> String {
    format!("{declarations}\nprompt p {{ user tag=t text=\"{{{{ {name} | tojson }}}}\" }}")
}

fn x(declarations: &str) -> String {
    reading("x", declarations)
}

fn f(declarations: &str) -> String {
    reading("f", declarations)
}

fn answering(fields: &str) -> String {
    format!("type A {{ {fields} }}\nprompt p {{ output A; user text=hi }}")
}

/// A history that accepts these blocks, of which `b` has these params.
fn storing(accepted: &str, params: &str) -> String {
    format!(
        "input c messages\nblock a text=a\nblock b tag=b text=b {{ {params} }}\n\
         prompt p {{ history c {{ accept {accepted} }} }}"
    )
}

/// Before, after, and the reason.
fn breaking_changes() -> Vec<(String, String, &'static str)> {
    let (plain, input_type) = (|| saying("hi"), "the type of input `x` has changed");
    let asking = "model m\nprompt q model=m { user text=hi }";
    let with_secret = r#"secret key env=PROMPTPLAN_UNSET
        source x int { http "https://example.com/" { header "Authorization" "{{ key }}" } }"#;
    let unset = "prompt `p` now needs the environment variable `PROMPTPLAN_UNSET`";
    let argument = "the argument `a` of source `f` is gone or has another type";
    let args = "the stored block `b` no longer takes the same `args`";
    vec![
        (storing("a b", ""), storing("a", ""), "prompt `p` no longer accepts the stored block `b`"),
        (storing("b", ""), storing("b", "param n int"), args),
        (storing("b", "param n int default=1"), storing("b", "param n int"), args),
        (storing("b", "param n float"), storing("b", "param n int"), args),
        (plain() + "prompt q { user text=hi }", plain(), "prompt `q` is gone"),
        (plain(), x("input x int"), "prompt `p` now needs input `x`"),
        (x("input x int default=1"), x("input x int"), "prompt `p` now needs input `x`"),
        (f("source f int"), f("input a int\nsource f int { args a }"), "prompt `p` now needs input `a`"),
        (plain(), x("source x int"), "prompt `p` now needs the host's function `x`"),
        (
            plain(),
            x(&format!("{asking}\nsource x string {{ ask q }}")),
            "prompt `p` now needs the host's model `m`",
        ),
        (
            plain(),
            x("source x string { exec echo hi }"),
            "prompt `p` now needs permission to run the program of source `x`",
        ),
        (plain(), x("source x string { env PROMPTPLAN_UNSET }"), unset),
        (plain(), x(with_secret), unset),
        (
            plain(),
            "prompt p { budget tokens=99 tokenizer=host; user text=hi }".to_owned(),
            "prompt `p` now needs the tokenizer `host`",
        ),
        (
            plain(),
            x("model m api=anthropic id=claude-sonnet-4-5; source x string { ask q }
                prompt q model=m { budget tokens=99 tokenizer=host; user text=hi }"),
            "prompt `p` now needs the tokenizer `host`",
        ),
        (x("input x string"), x("input x int"), input_type),
        (x("input x list<float>"), x("input x list<int>"), input_type),
        (x("enum E a b\ninput x E"), x("enum E a\ninput x E"), input_type),
        (x("type T { a int }\ninput x T"), x("type T { a int; b int }\ninput x T"), input_type),
        (x("type T { a int? }\ninput x T"), x("type T { a json }\ninput x T"), input_type),
        (f("source f int"), f("source f string"), "the type of source `f` has changed"),
        (x("source x int"), x("source x int { each a in=\"['a']\" }"), "the type of source `x` has changed"),
        (f("source f int { args a=\"1\" }"), f("source f int"), argument),
        (f("source f int { args a=\"1\" }"), f("source f int { args a=\"'one'\" }"), argument),
        (f("source f int ttl=\"1h\" { invalidate-on e }"), f("source f int ttl=\"1h\""), "event `e` is gone"),
        (answering("a int; b int"), answering("a int"), "the `output` of prompt `p` has changed"),
    ]
}

/// Loads the first project and reloads each of the others. Returns why the last was refused.
fn refusal(steps: &[&str], allow: bool) -> Option<String> {
    let project = Project::new(steps[0]);
    let engine = host(&project).allow_breaking_reloads(allow).load().unwrap();
    for (generation, kdl) in (2..).zip(&steps[1..]) {
        project.write("main.kdl", kdl);
        if let Err(error) = engine.reload() {
            assert_eq!(error.kind(), ErrorKind::Incompatible, "{kdl}\n{error}");
            assert_eq!(
                (generation, engine.status().generation + 1),
                (steps.len() as u64, generation),
                "{error}"
            );
            return Some(error.to_string().strip_prefix(REFUSED).unwrap().to_owned());
        }
        assert_eq!(engine.status().generation, generation, "{kdl}");
    }
    None
}

#[test]
fn each_kind_is_refused_with_its_reason_unless_the_host_opts_in() {
    for (before, after, reason) in breaking_changes() {
        assert_eq!(refusal(&[&before, &after], false).as_deref(), Some(reason), "{after}");
        assert_eq!(refusal(&[&before, &after], true), None);
    }
}

#[test]
fn changes_that_the_host_cannot_notice_are_taken() {
    let plain = || saying("hi");
    for (before, after) in [
        (plain(), plain() + "input y int\nprompt q { user text=\"{{ y }}\" }"),
        (plain(), x("input x int?")),
        (plain(), x("input x int default=1")),
        (plain(), f("source f int")),
        (plain(), x("source x string? { env PROMPTPLAN_UNSET }")),
        (x("input x int"), plain()),
        (x("input x int"), x("input x float")),
        (x("input x int?"), x("input x int default=1")),
        (x("enum E a\ninput x E"), x("enum E a b\ninput x E")),
        (x("type T { a int; b int }\ninput x T"), x("type Renamed { a int; c int? }\ninput x Renamed")),
        (f("source f int"), f("source f int { args a=\"1\" }")),
        (x("source x int { args a=\"1\" }"), x("source x int")),
        (answering("a int"), answering("a int; b int")),
    ] {
        assert_eq!(refusal(&[&before, &after], false), None, "{after}");
    }
}

#[test]
fn an_edit_can_be_undone() {
    let first = x("input x int");
    for edit in [saying("hi"), x("input x float"), x("input x int default=1")] {
        assert_eq!(refusal(&[&first, &edit, &first], false), None, "{edit}");
    }
}

#[test]
fn harmless_steps_do_not_add_up_to_a_harmful_one() {
    let steps = [&*x("input x string"), &saying("hi"), &x("input x int default=1")];
    assert_eq!(refusal(&steps, false).unwrap(), "the type of input `x` has changed");
}

#[test]
fn a_prompt_that_a_reload_added_is_protected_too() {
    let (one, two) = (saying("hi"), saying("hi") + "prompt q { user text=hi }");
    assert_eq!(refusal(&[&one, &two, &saying("edited")], false).unwrap(), "prompt `q` is gone");
}

#[test]
fn earlier_files_can_always_be_put_back() {
    let first = saying("first");
    let second = saying("second")
        + "prompt q { user text=hi }\nsource s int ttl=forever { value \"1\"; invalidate-on saved }";
    let third = second.clone() + "\nprompt r { user text=hi }";
    let project = Project::new(&first);
    let engine = project.builder().load().unwrap();
    for kdl in [&second, &third, &second, &first] {
        project.write("main.kdl", kdl);
        engine.reload().unwrap();
    }
    assert_eq!(super::says(&engine), "first");
    assert_eq!(engine.assemble_blocking("q", ()).unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(engine.invalidate_blocking("saved", ()).unwrap_err().kind(), ErrorKind::NotFound);
}

#[test]
fn so_is_a_block_that_a_reload_accepted() {
    let (one, two) = (storing("a", ""), storing("a b", ""));
    assert_eq!(
        refusal(&[&one, &two, &(one.clone() + "\nprompt q { user text=hi }")], false).unwrap(),
        "prompt `p` no longer accepts the stored block `b`"
    );
}

#[test]
fn the_watcher_refuses_and_opts_in_alike() {
    let project = Project::new(&(saying("one") + "prompt q { user text=hi }"));
    let (strict, lenient) =
        (Watched::new(project.builder()), Watched::new(project.builder().allow_breaking_reloads(true)));
    project.write("main.kdl", saying("two"));
    assert_eq!(strict.comes_to_refuse("").to_string(), format!("{REFUSED}prompt `q` is gone"));
    assert_eq!(super::says(&strict.engine), "one");
    lenient.comes_to_say("two");
    project.write("q.kdl", "prompt q { user text=back }");
    strict.comes_to_say("two");
}
