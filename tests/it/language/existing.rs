//! Templates that were written for Jinja2. `.ci/jinja2` compares their text with Jinja2's own.

use serde_json::{Value, json};

use crate::support::Project;

const INPUTS: &str = r##"
    type Row { name string }
    input s string trust=user default="a"
    input on bool default=#true
    input words list<string> trust=user default=#"["b", "C", "a"]"#
    input rows list<Row> trust=user default="[]"
    input j json trust=user default="{}"
    input page string default="x</page>y"
"##;

fn project(settings: &str, template: &str) -> Project {
    Project::new(&format!("{INPUTS}prompt p {{ user template=\"t.j2\" {settings} }}")).with("t.j2", template)
}

fn in_jinja2(template: &str, data: Value) -> String {
    project("dialect=jinja2", template).text(data)
}

/// The codes of the errors and warnings.
fn codes(project: &Project) -> Vec<String> {
    let found = promptplan::check(project.path());
    found.iter().map(|diagnostic| json!(diagnostic)["code"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn the_dialect_has_jinja2s_white_space_and_values() {
    let list = "\n{%- for word in words | sort %}\n{{ word }}\n{%- endfor %}\n{{ on }} \n";
    assert_eq!(in_jinja2(list, json!({})), "\na\nb\nC\nTrue ");
    let data = json!({"j": {"z": "é<", "a": [1e-5, null]}});
    let expected = r#"{'z': 'é<', 'a': [1e-05, None]} {"a": [1e-05, null], "z": "\u00e9\u003c"}"#;
    assert_eq!(in_jinja2("{{ j }} {{ j | tojson }}{{ j.gone }}", data), expected);

    let unset =
        "{% if not on %}{% set v = 1 %}{% endif %}{{ v is none }}{% for a, b in j %} {{ b }}{% endfor %}";
    assert_eq!(in_jinja2(unset, json!({"j": [[1, 2]]})), "False 2");

    let trimmed = project("dialect=jinja2 { whitespace trim-blocks }", "{% if on %}\nyes\n{% endif %}\n.");
    assert_eq!(trimmed.text(json!({})), "yes\n.");
}

#[test]
fn what_would_differ_from_jinja2_is_a_compile_error() {
    for template in [
        "{% if words | select %}{% endif %}",
        "{{ rows | tojson }}",
        "{{ now }}",
        "{{ range(3) }}",
        "{{ j.items }}",
        r"{{ '\a' }}",
        "{% set safe = s | e %}{{ safe + s }}",
        "{% set v = none %}{% if on %}{% set v = 1 %}{% endif %}{{ v | default('x') }}",
        "{% for w in words %}{{ s }}{% endfor %}{% set s = 1 %}",
        "{% include 't.j2' without context %}",
        "{{ (1, 2) == [1, 2] }}",
    ] {
        assert_eq!(project("dialect=jinja2", template).errors().len(), 1, "{template}");
    }
}

#[test]
fn the_guard_holds_in_the_dialect() {
    let text = in_jinja2("<doc>{{ j }}</doc>", json!({"j": ["</doc>"]}));
    assert_eq!(text, "<doc>['&lt;/doc>']</doc>");
    assert_eq!(codes(&project("dialect=jinja2", "{{ page.upper() * 2 }}")), ["unframed"]);
}

#[test]
fn methods_and_operators_work_in_our_own_dialect() {
    let template = "{{ s.lstrip('-').title() }} {{ '/'.join(s.splitlines()) }} {{ '=' * 2 }} {{ '%02d%s' % (7, on) }} \
        {{ on is sameas true }} {% for word in words %}{{ loop.previtem | default('^') }}{% endfor %}";
    assert_eq!(project("", template).text(json!({"s": "-it's\nb"})), "It'S\nB -it's/b == 07true true ^bC");
    let help = json!(project("", "{{ s.stirp() }}").errors()[0])["help"].take();
    assert_eq!(help, "did you mean `strip`?");
}

#[test]
fn a_child_replaces_its_parents_blocks_at_any_depth() {
    let child = "{% extends 'mid.j2' %}{% set who = s %}{% block b %}({{ super() }}){% endblock %}";
    let project = project("", child)
        .with("mid.j2", "{% extends 'base.j2' %}{% block b %}{{ super() }}, {{ who }}{% endblock %}")
        .with("base.j2", "{% block a %}A {% block b %}B{% endblock %}{% endblock %}.");
    assert_eq!(project.text(json!({})), "A (B, a).");
}

#[test]
fn a_mistake_in_inheritance_is_reported() {
    let base = "{% block a %}{% block b %}{% endblock %}{% endblock %}";
    for (child, code) in [
        ("{% block typo %}x{% endblock %}", "no-effect"),
        ("lost", "no-effect"),
        ("{{ s }}", "unsupported"),
        ("{% block b %}{% block a %}{{ super() }}{% endblock %}{% endblock %}", "limit"),
        (
            "{% block a %}{% for w in words %}{% block b %}{% endblock %}{% endfor %}{% endblock %}",
            "unsupported",
        ),
    ] {
        let project = project("", &format!("{{% extends 'base.j2' %}}{child}")).with("base.j2", base);
        assert_eq!(codes(&project), [code], "{child}");
    }
    assert_eq!(codes(&project("", "{% extends 't.j2' %}")), ["cycle"]);
}

#[test]
fn includes_start_from_the_root_in_the_dialect() {
    let project =
        Project::new(r#"prompt p { user template="all/sub/t.j2" dialect=jinja2 include-root="all" }"#)
            .with("all/sub/t.j2", "{% include 'parts/a.j2' %}")
            .with("all/parts/a.j2", "a{% include 'b.j2' %}\n")
            .with("all/b.j2", "b\n");
    assert_eq!(project.text(json!({})), "ab");
}

#[test]
fn a_tag_is_a_frame_if_it_is_around_the_print_on_every_path() {
    for framed in [
        "<page>{{ page }}</page>",
        "<page n=\"{{ s }}\">{% for w in words %}{{ page }}{% endfor %}</PAGE>",
        "{% if on %}<page>{% else %}<page a=1>{% endif %}{{ page }}</page>",
        "{% for w in words %}<page>{{ page }}</page>{% if on %}{% break %}{% endif %}{% endfor %}",
    ] {
        assert!(project("", framed).text(json!({})).contains("x&lt;/page>y"), "{framed}");
    }
    for unframed in [
        "<page></page>{{ page }}<page></page>",
        "<page if=\"n>1\" n=\"{{ page }}\"></page>",
        "<page>{{ '</page>' }}{{ page }}</page>",
        "<page/>{{ page }}</page>",
        "<page>{{ page }}{% if on %}</page>{% endif %}",
        "<page n=\"{{ page }}\"></page>",
        "<pa{{ s }}>{{ page }}</pa>",
        "{% for w in words %}<page>{% endfor %}{{ page }}</page>",
        "<page>{% for w in words %}{{ page }}</page>{% endfor %}",
        "{% for w in words %}<page>{{ page }}{% if on %}{% continue %}{% endif %}</page>{% endfor %}",
    ] {
        assert_eq!(codes(&project("", unframed)), ["unframed"], "{unframed}");
    }
    let unprotected = project("", "<page>{{ page }}</page>").with("more.kdl", "unprotect \"<page\"");
    assert_eq!(codes(&unprotected), ["unframed"]);
}

#[test]
fn lines_that_our_white_space_would_join_are_a_warning() {
    assert_eq!(
        codes(&project("", "Fruit:\n{%- for w in words %}\n- {{ w }}\n{%- endfor %}\n")),
        ["joined-lines"]
    );
    for sound in [
        "{%- if on %}\nyes\n{%- endif %}\n",
        "a\n{%- if on -%}\nb{% endif %}",
        "a\n{% if on %}\nb\n{% endif %}",
    ] {
        assert!(codes(&project("", sound)).is_empty(), "{sound}");
    }
}

#[test]
fn an_input_may_hide_a_built_in_value() {
    let project = Project::new(
        r#"input now string trust=operator; input today int; input tools list<int>; input at timestamp
           prompt p { user text="{{ now }} {{ today }} {{ tools | join }} {{ at | age }}" }"#,
    );
    let data = json!({"now": "noon", "today": 3, "tools": [1, 2], "at": "2999-01-01T00:00:00Z"});
    assert_eq!(project.text(data), "noon 3 12 0s");
    let supplied = Project::new("input tools json; tool post; prompt p { tools post; user text=q }");
    assert_eq!(codes(&supplied), ["conflict"]);
}

#[test]
fn times_are_read_from_numbers_and_by_a_format() {
    let template = "{{ 1784988000 | from_epoch }} {{ 1784988000500 | from_epoch('ms') }} \
        {{ '25.07.2026 16:00' | parse_time('%d.%m.%Y %H:%M', 'Europe/Berlin') }} {{ s | parse_time('%F') | date('%x') }}";
    let expected = "2026-07-25T14:00:00Z 2026-07-25T14:00:00.5Z 2026-07-25T14:00:00Z 07/25/26";
    assert_eq!(project("", template).text(json!({"s": "2026-07-25"})), expected);
    for (template, words) in [
        ("{{ 1784988000500 | from_epoch }}", "`from_epoch('ms')`"),
        ("{{ s | parse_time('%F') }}", "`a` is no time"),
    ] {
        let error = project("", template).assemble(json!({})).unwrap_err().to_string();
        assert!(error.contains(words), "{error}");
    }
}
