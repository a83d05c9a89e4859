//! The `files` driver: what a pattern matches, and what it must not.

use serde_json::{Value, json};

use super::host::{kdl, summary};
use crate::support::{Project, text};

/// A project that prints the paths which `driver` finds. Each of `files` holds its own path.
fn finding(driver: &str, files: &[&str]) -> Project {
    let declarations = format!(
        r#"input name string default="" trust=user; input root string default="" trust=operator
        source found map<string> trust=user {{ {driver} }}"#
    );
    let project = Project::new(&kdl(&declarations, "({{ found | keys | join(' ') }})"));
    files.iter().fold(project, |project, path| project.with(path, path))
}

#[test]
fn a_pattern_matches_as_in_a_shell() {
    let files = ["d/z.md", "d/a/x.md", "d/a/b/y.txt", "d/a-b/x.md", "d/.env", "d/.git/x.md", "d/dir.md/w"];
    for (pattern, found) in [
        ("d/*", "(d/z.md)"),
        ("d/.*", "(d/.env)"),
        ("d/*/x.md", "(d/a/x.md d/a-b/x.md)"),
        ("d/{.git,a}/?.md", "(d/.git/x.md d/a/x.md)"),
        ("d/**/*.md", "(d/z.md d/a/x.md d/a-b/x.md)"),
        ("d/**/**/[xy].txt", "(d/a/b/y.txt)"),
        ("d/a/**", "(d/a/x.md d/a/b/y.txt)"),
        ("d/z.md", "(d/z.md)"),
        ("absent/*", "()"),
    ] {
        let assembly = finding(&format!("files {pattern:?}"), &files).assemble(json!({})).unwrap();
        assert_eq!((text(&assembly).as_str(), &assembly.warnings[..]), (found, &[][..]), "{pattern}");
    }
    let error = summary(finding(r#"files "d/[a""#, &files).assemble(json!({})));
    assert!(error.contains("`[a` is not a pattern"), "{error}");
}

#[test]
fn a_value_is_never_a_wildcard() {
    let project = finding(r#"files "{{ root }}/{{ name }}*""#, &["[id]/*a", "[id]/b", "i/*a", "[id]/{b,c}"]);
    assert_eq!(project.text(json!({"root": "[id]", "name": "*"})), "([id]/*a)");
    assert_eq!(project.text(json!({"root": "[id]", "name": "{b,c}"})), "([id]/{b,c})");
    for name in ["../i/", ".."] {
        let error = summary(project.assemble(json!({"root": "[id]", "name": name})));
        assert!(error.contains("a value below `operator` cannot"), "{error}");
    }
}

#[test]
fn toward_gathers_from_the_root_down() {
    let files =
        ["r/AGENTS.md", "r/.a/AGENTS.md", "r/.a/b/c/AGENTS.md", "r/.a/b/c/d/AGENTS.md", "r/e/AGENTS.md"];
    let project = finding(r#"files "r/**/AGENTS.md"; toward "{{ name }}""#, &files);
    for toward in [json!(".a/b/c"), json!(project.join("r/.a/b/c"))] {
        assert_eq!(project.text(json!({"name": toward})), "(r/AGENTS.md r/.a/AGENTS.md r/.a/b/c/AGENTS.md)");
    }
    assert_eq!(project.text(json!({"name": "."})), "(r/AGENTS.md)");
    for toward in ["..", "absent"] {
        let error = summary(project.assemble(json!({"name": toward})));
        assert!(error.ends_with("which does not exist in the pattern's folder"), "{error}");
    }
}

#[cfg(unix)]
#[test]
fn no_link_leads_out_of_the_patterns_folder() {
    let project = finding(r#"files "d/*/*""#, &["d/a/x", "outside/secret"]);
    for (target, link) in
        [("../../outside/secret", "d/a/y"), ("../outside", "d/b"), ("a/x", "d/f"), ("x", "d/a/z")]
    {
        std::os::unix::fs::symlink(target, project.join(link)).unwrap();
    }
    let assembly = project.assemble(json!({})).unwrap();
    assert_eq!(text(&assembly), "(d/a/x d/a/z)");
    assert_eq!(
        assembly.warnings,
        [
            "source `found`: a file is left out: cannot read `d/a/y`: it is a link that leaves its folder",
            "source `found`: a folder is left out: cannot read `d/b`: it is a link that leaves its folder",
        ]
    );
    let cycle = finding(r#"files "d/**""#, &["d/x"]);
    std::os::unix::fs::symlink(".", cycle.join("d/again")).unwrap();
    assert_eq!(cycle.text(json!({})), "(d/x)");
}

#[test]
fn a_bad_file_is_left_out_with_a_warning_for_as_long_as_it_is_cached() {
    let declarations = r#"type S { name string }; source s map<S> trust=user ttl=forever { files "*.md" }"#;
    let project = Project::new(&kdl(declarations, "{{ s | keys | join }}"))
        .with("a.md", "---\nname: a\n---\n")
        .with("b.md", "No front matter.");
    let engine = project.builder().load().unwrap();
    for status in ["fetched", "cached"] {
        let assembly = engine.assemble_blocking("p", ()).unwrap();
        let warning =
            "source `s`: a file is left out: cannot read `b.md`: `s.name` is missing: expected `string`";
        assert_eq!(assembly.warnings, [warning]);
        assert_eq!(summary(Ok(assembly)), format!("a.md [{status}]"));
    }
}

#[test]
fn too_many_files_or_bytes_fail_the_source() {
    let project = finding(r#"files "{{ name }}/*""#, &[]);
    (0..=10_000).for_each(|index| project.write(&format!("many/{index}"), ""));
    (0..2).for_each(|index| project.write(&format!("large/{index}"), vec![b'a'; 9 << 20]));
    for (name, limit) in [("many", "the limit of 10000 files"), ("large", "the limit of 16 MiB")] {
        let error = summary(project.assemble(json!({"name": name})));
        assert!(error.ends_with(limit), "{error}");
    }
}

#[test]
fn only_an_absent_file_is_none() {
    let project =
        Project::new(&kdl(r#"source s string? trust=user file="d/x""#, "{{ s | default('none') }}"));
    let assembly = project.assemble(Value::Null).unwrap();
    assert_eq!((text(&assembly).as_str(), assembly.warnings.len()), ("none", 0));
    project.write("d/x/inner", "");
    assert!(summary(project.assemble(Value::Null)).ends_with("cannot read `d/x`: it is a folder"));
}

#[test]
fn files_gives_a_map() {
    let errors = Project::new(r#"source s list<string> files="*""#).errors();
    assert_eq!(errors[0].message, "`files` gives a map, from each file's path to its value");
}
