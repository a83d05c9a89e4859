//! What the compiler refuses: each just past its limit and, where a little text can ask for much, far past it.

use super::capped::{CHECK, assert_fails, assert_refused, capped, endless, with_sparse};
use super::{MIB, chain, template};
use crate::support::Project;

const TOO_DEEP: &str = "deeper than the limit of 64";
const TOO_MANY_USES: &str = "written out, the project is past the limit of 100000";
const GROUPS: &str = "block gLAST text=x\nprompt p { user { use g0 } }";

/// Each of `count` files includes the next so many `times`.
fn includes(count: usize, times: usize) -> Project {
    let first = template("{% include '0.j2' %}").with(&format!("{count}.j2"), "");
    (0..count).fold(first, |project, n| {
        project.with(&format!("{n}.j2"), format!("{{% include '{}.j2' %}}", n + 1).repeat(times))
    })
}

fn using(declarations: &str, times: usize) -> Project {
    Project::new(&format!("{declarations}\nprompt p {{ user {{ use {} }} }}", "b ".repeat(times)))
}

fn nested(open: &str, inside: &str, close: &str, depth: usize) -> String {
    format!("{}{inside}{}", open.repeat(depth), close.repeat(depth))
}

#[test]
fn a_large_file() {
    let cause = "larger than the limit of 8 MiB";
    for bytes in [8 * MIB + 1, 64 * 1024 * MIB] {
        assert_refused(&with_sparse(template(""), "t.j2", bytes), CHECK, cause);
        let project = with_sparse(Project::new(""), "main.kdl", bytes);
        [CHECK, &["fmt", "."]].iter().for_each(|args| assert_refused(&project, args, cause));
    }
    assert_fails(capped(&Project::new(""), &["fmt", "-"]).stdin(endless()), cause);
}

#[test]
fn deep_declarations() {
    for depth in [65, 1_000] {
        let nodes = Project::new(&nested("a {", "", "}", depth));
        assert_refused(&nodes, CHECK, "children are nested more than 64 deep");
        let types = Project::new(&format!("input v {}", nested("list<", "int", ">", depth)));
        assert_refused(&types, CHECK, "a type may nest 64 deep at most");
        assert_refused(
            &chain(depth, |n, next| format!("group g{n} {{ use g{next} }}"), GROUPS),
            CHECK,
            TOO_DEEP,
        );
        let rules = chain(depth, |n, next| format!("escape e{n:04} {{ use e{next:04} }}"), "");
        rules.write("last.kdl", format!("escape e{depth:04} {{ use xml }}"));
        assert_refused(&rules, CHECK, TOO_DEEP);
        let levels = chain(depth, |n, next| format!("trust l{n} below=l{next}"), "trust lLAST below=user");
        assert_refused(&levels, CHECK, TOO_DEEP);
        let sources = chain(depth, |n, next| format!("source s{n} int value=s{next}"), "const sLAST int 1");
        assert_refused(&sources, CHECK, "a chain longer than the limit of 64");
    }
}

#[test]
fn deep_templates() {
    assert_refused(&includes(65, 1), CHECK, TOO_DEEP);
    for depth in [65, 3_000] {
        for text in [
            nested("{% if v %}", "", "{% endif %}", depth),
            format!("{{{{ {} | length }}}}", nested("[", "v", "]", depth)),
            format!("{{{{ v{} }}}}", " | trim".repeat(depth)),
            format!("{{{{ {}v }}}}", "not ".repeat(depth)),
        ] {
            assert_refused(&template(&text), CHECK, TOO_DEEP);
        }
    }
    for expression in [nested("(", "v", ")", 3_000), nested("1 < (", "1", ") < 2", 30)] {
        assert_refused(&template(&format!("{{{{ {expression} }}}}")), CHECK, TOO_DEEP);
    }
}

#[test]
fn wide_templates() {
    let tokens = |count: usize| format!("{{{{ [{}] }}}}", "1,".repeat(count / 2));
    let branches = |count| format!("{{% if v %}}{}{{% endif %}}", "{% elif v %}".repeat(count));
    let names = |count| "{% set a = v %}".repeat(count);
    let parts = |doublings| "{% set v = {'l': v, 'r': v} %}".repeat(doublings);
    for (texts, cause) in [
        ([10_000, 200_000].map(tokens), "10000 tokens in one expression"),
        ([257, 10_000].map(branches), "256 `elif` branches"),
        ([2_002, 10_000].map(names), "more than the limit of 2000 names"),
        ([13, 60].map(parts), "past the limit of 10000 parts"),
    ] {
        texts.iter().for_each(|text| assert_refused(&template(text), CHECK, cause));
    }
}

#[test]
fn small_bounds() {
    let marks = format!("prompt p {{ {} }}", "user text=x; cache \"5m\"; ".repeat(5));
    assert_refused(&Project::new(&marks), CHECK, "5 cache marks, and providers take four at most");
    assert_refused(&Project::new(&format!("tool {}", "t".repeat(65))), CHECK, "up to 64");
    assert_refused(&template("{{ '%1000d' | format(1) }}"), CHECK, "three digits at most");
    let date = format!("{{{{ now | date('{}') }}}}", "x".repeat(4_097));
    assert_refused(&template(&date), CHECK, "longer than 4096 bytes");
}

#[test]
fn many_mistakes() {
    assert_refused(&Project::new(&"a true\n".repeat(101)), CHECK, "more than 100 problems in this file");
    let json = ["check", ".", "--format=json"];
    assert_refused(&template(&"{{ no }}\n".repeat(502)), &json, "2 more diagnostics are not shown");
}

#[test]
#[ignore = "slow"]
fn many_files() {
    let project = template("");
    (0..100_000 - 1).for_each(|n| project.write(&n.to_string(), ""));
    assert_refused(&project, CHECK, "more than the limit of 100000 files and folders");
}

#[test]
#[ignore = "slow"]
fn many_uses() {
    let doubling = chain(40, |n, next| format!("group g{n} {{ use g{next} g{next} }}"), GROUPS);
    let attachments = format!("input m media?\ngroup b {{ {} }}", "attach m;".repeat(1_000));
    let condition = format!("input v int\nblock b text=x when=\"[{}]\"", "v,".repeat(4_000));
    for project in [
        using("block b text=x", 100_000),
        doubling,
        includes(40, 2),
        using(&attachments, 5_000),
        using(&condition, 5_000),
        template(&"{{v}}".repeat(1_000_000)),
    ] {
        assert_refused(&project, CHECK, TOO_MANY_USES);
    }
}

#[test]
#[ignore = "slow"]
fn text_that_each_use_repeats() {
    let long = "x".repeat(MIB);
    let prints = format!("block b text=\"{}\"", "{{ v }}".repeat(5_000));
    for project in [
        using("block b file=\"long.md\"", 5_000).with("long.md", &long),
        using(&format!("block b text=x about={long}"), 5_000),
        using(&format!("input v string escape=none reason={long}\n{prints}"), 1),
        using(&format!("escape e {{ replace a {long} }}\ninput v string trust=user escape=e\n{prints}"), 1),
    ] {
        assert_refused(&project, CHECK, TOO_MANY_USES);
    }
}
