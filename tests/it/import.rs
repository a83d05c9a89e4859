//! `promptplan import`.

use serde_json::json;

use crate::support::{Project, Ran};

const TEMPLATE: &str = "Help {{ user.name }}.
{%- for step in steps | selectattr('is_open') %}
<step>{{ step.label }}{% if step.note %}: {{ step.note }}{% endif %}</step>
{%- endfor %}
<env>{% for key, value in env.items() %}{{ key }}={{ value }} {% endfor %}{{ extra | tojson }}</env>
{% include 'parts/end.j2' %}
";

/// A folder whose `main.kdl` is taken.
fn templates() -> Project {
    Project::new("// mine")
        .with("all/agent/system.j2", TEMPLATE)
        .with("all/parts/end.j2", "<n>{{ count }}</n>")
}

fn run(project: &Project, args: &[&str]) -> Ran {
    Ran::of(&mut project.command(args))
}

#[test]
fn the_project_compiles_has_inferred_types_and_lists_what_is_to_decide() {
    let sample = json!({"user": {"name": "Ada"}, "env": {"A": 1}, "extra": {"b": null}, "count": 2,
        "steps": [{"label": "Pack", "is_open": true, "note": "light"}, {"label": "Go", "is_open": true}]});
    let project = templates().with("sample.json", sample.to_string());
    let ran =
        run(&project, &["import", "all/agent/system.j2", "--data", "sample.json", "-o", "all/main.kdl"]);
    assert!(ran.status == 0 && ran.stderr.ends_with("`trust=unreviewed`:\n  user\n"), "{ran:?}");

    let kdl = std::fs::read_to_string(project.path().join("all/main.kdl")).unwrap();
    for line in [
        "type StepsItem {\n    is_open bool?\n    label string\n    note string?\n}",
        "input steps list<StepsItem>\ninput env map<int>\ninput extra json\ninput count int\n",
        "// To decide",
        "input user User trust=unreviewed\n",
    ] {
        assert!(kdl.contains(line), "{line}\n{kdl}");
    }
    assert_eq!(run(&project, &["fmt", "--check", "all"]).status, 0);
    let text = "Help Ada.\n<step>Pack: light</step>\n<step>Go</step>\n<env>A=1 {\"b\": null}</env>\n<n>2</n>";
    assert!(run(&project, &["render", "all", "system", "--data", "sample.json"]).stdout.contains(text));
}

#[test]
fn a_value_that_is_used_unchecked_is_required_and_one_of_two_kinds_is_json() {
    let project = templates()
        .with("new/t.j2", "<a>{% if a %}{% endif %}{{ a }}{{ b.x }}{{ b }}{{ c | default(1) }}</a>");
    assert_eq!(run(&project, &["import", "new/t.j2"]).status, 0);
    let kdl = std::fs::read_to_string(project.path().join("new/main.kdl")).unwrap();
    assert!(kdl.starts_with("input a string\ninput b json\ninput c string?\n"), "{kdl}");
}

#[test]
fn no_file_is_overwritten() {
    let project = templates().with("t.j2", "Hi.");
    let ran = run(&project, &["import", "t.j2"]);
    assert!(ran.status == 1 && ran.stderr.contains("is there already"), "{ran:?}");
    assert_eq!(std::fs::read_to_string(project.path().join("main.kdl")).unwrap(), "// mine");
}

#[test]
fn a_template_that_cannot_compile_still_gets_its_project_and_its_errors() {
    let project = templates().with("new/t.j2", "{{ a | custom }}");
    let ran = run(&project, &["import", "new/t.j2"]);
    assert!(ran.status == 1 && ran.stderr.contains("unknown filter `custom`"), "{ran:?}");
    assert!(project.path().join("new/main.kdl").exists());
}
