//! Input that would overflow a stack, fill the memory or never end is refused by name.

use serde_json::{Value, json};

use crate::support::Project;

const MIB: usize = 1 << 20;

fn template(text: &str) -> Project {
    Project::new("input v string trust=operator default=x\nprompt p { user template=\"t.j2\" }")
        .with("t.j2", text)
}

/// Declarations numbered from 0, each of which can name the next.
fn chain(count: usize, link: impl Fn(usize, usize) -> String, end: &str) -> Project {
    let links: String = (0..count).map(|n| link(n, n + 1) + "\n").collect();
    Project::new(&(links + &end.replace("LAST", &count.to_string())))
}

#[test]
fn a_project_past_a_limit_is_refused() {
    let groups = "block gLAST text=x\nprompt p { user { use g0 } }";
    let doubling = (0..40).fold(template("{% include '0.j2' %}"), |project, n| {
        project.with(&format!("{n}.j2"), format!("{{% include '{}.j2' %}}", n + 1).repeat(2))
    });
    let projects = [
        ("a large file", Project::new(&" ".repeat(8 * MIB + 1))),
        ("a large template", template(&"x".repeat(8 * MIB + 1))),
        ("nested nodes", Project::new(&format!("{}{}", "a {".repeat(5_000), "}".repeat(5_000)))),
        ("nested statements", template(&format!("{}{}", "{% if v %}".repeat(65), "{% endif %}".repeat(65)))),
        ("nested parentheses", template(&format!("{{{{ {}v{} }}}}", "(".repeat(3_000), ")".repeat(3_000)))),
        ("a chain of operators", template(&format!("{{{{ v{} }}}}", " ~ v".repeat(100_000)))),
        ("a chain of filters", template(&format!("{{{{ v{} }}}}", " | trim".repeat(1_000)))),
        ("a chain of `not`", template(&format!("{{{{ {}v }}}}", "not ".repeat(9_000)))),
        (
            "a chain of `elif`",
            template(&format!("{{% if v %}}{}{{% endif %}}", "{% elif v %}".repeat(10_000))),
        ),
        ("nested comparisons", template(&format!("{{{{ {}1{} }}}}", "1 < (".repeat(30), ") < 2".repeat(30)))),
        (
            "a doubling type",
            template(&format!("{{% set a = v %}}{}", "{% set a = {'l': a, 'r': a} %}".repeat(20))),
        ),
        ("many names", template(&"{% set a = v %}".repeat(30_000))),
        ("doubling includes", doubling.with("40.j2", "")),
        ("nested groups", chain(70, |n, next| format!("group g{n} {{ use g{next} }}"), groups)),
        ("doubling groups", chain(40, |n, next| format!("group g{n} {{ use g{next} g{next} }}"), groups)),
        (
            "a chain of sources",
            chain(1_000, |n, next| format!("source s{n} int value=s{next}"), "const sLAST int 1"),
        ),
    ];
    for (what, project) in projects {
        let errors = project.errors();
        assert!(
            !errors.is_empty() && errors.iter().all(|error| error.code == "limit"),
            "{what}: {:.400}",
            format!("{errors:?}")
        );
    }
}

#[test]
fn a_project_at_the_limits_renders_on_a_small_stack() {
    let nested =
        template(&format!("{}{{{{ v }}}}{}", "{% for _ in [1] %}".repeat(64), "{% endfor %}".repeat(64)));
    assert_eq!(nested.text(json!({})), "x");
    assert_eq!(template(&format!("{{{{ v{} }}}}", " | trim".repeat(64))).text(json!({})), "x");
    let groups = "block gLAST text=x\nprompt p { user { use g0 } }";
    assert_eq!(
        chain(63, |n, next| format!("group g{n} {{ otherwise g{next} }}"), groups).text(json!({})),
        "x"
    );
    let sum = "const sLAST int 0\nprompt p { user text=\"{{ s0 }}\" }";
    assert_eq!(
        chain(64, |n, next| format!("source s{n} int value=\"s{next} + 1\""), sum).text(json!({})),
        "64"
    );
}

#[test]
fn a_render_past_a_limit_fails() {
    for (text, cause) in [
        (
            format!("{{% set a = v %}}{}", "{% set a = a ~ a %}".repeat(40)),
            "a string is larger than the limit of 16 MiB",
        ),
        ("{{ v | replace('x', v) }}".to_owned(), "a string is larger than the limit of 16 MiB"),
        ("{{ v | indent(1000000000000, true) }}".to_owned(), "a string is larger than the limit of 16 MiB"),
        (
            "{% for _ in range(100) %}{{ v }}{% endfor %}".to_owned(),
            "the text is larger than the limit of 64 MiB",
        ),
        (
            format!("{{{{ [{}] | join }}}}", "v, ".repeat(2_000)),
            "the text is larger than the limit of 64 MiB",
        ),
        (
            "{% for _ in range(9999) %}{% set a = v | length %}{% endfor %}".to_owned(),
            "more than the limit of 20000000 steps",
        ),
    ] {
        let error = template(&text).assemble(json!({"v": "x".repeat(MIB)})).unwrap_err().to_string();
        assert!(error.ends_with(cause), "{text:.60}: {error}");
    }
}

#[test]
fn a_value_past_a_limit_is_refused() {
    let project = Project::new("input v json\nprompt p { user when=\"v\" text=x }");
    let nested = |depth| (0..depth).fold(json!(1), |inner, _| Value::Array(vec![inner]));
    let error = |value: Value| project.assemble(json!({"v": value})).err().map(|error| error.to_string());
    assert_eq!([error(nested(64)), error("x".repeat(16 * MIB).into())], [None, None]);
    assert!(error(nested(65)).unwrap().ends_with("is nested deeper than the limit of 64"));
    assert_eq!(
        error("x".repeat(16 * MIB + 1).into()).unwrap(),
        "`v` is larger than the limit of 16 MiB for one value"
    );
}
