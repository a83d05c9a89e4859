//! Input that would overflow a stack, fill the memory or never end is refused by name.
//!
//! The command runs under caps on its memory and its CPU time, so a refusal that comes too late is a crash.
//! `cargo test --test it limits -- --ignored` runs the cases that take seconds each.

#[cfg(target_os = "linux")]
mod capped;
#[cfg(target_os = "linux")]
mod data;
#[cfg(target_os = "linux")]
mod projects;
#[cfg(target_os = "linux")]
mod rendering;
#[cfg(target_os = "linux")]
mod sources;
mod table;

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
