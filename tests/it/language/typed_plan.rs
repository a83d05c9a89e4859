//! What the checker and the evaluator get right by working on a tree.

use serde_json::{Value, json};

use crate::support::{Project, text};

fn codes(kdl: &str) -> Vec<String> {
    Project::new(kdl).errors().iter().map(|error| json!(error)["code"].as_str().unwrap().to_owned()).collect()
}

#[test]
fn only_what_decides_a_port_must_be_trusted() {
    let is_refused = |port: &str| {
        let url =
            json!(format!("http://localhost:{port}/find?q={{{{ search }}}}{{% if search %}}&a{{% endif %}}"));
        let codes = codes(&format!(
            r#"input ports map<int> trust=operator; input search string; input items list<string>; input n int
            source s int {{ http {url} }}; prompt p {{ user text="{{{{ s }}}}" }}"#
        ));
        assert!(codes.iter().all(|code| code == "untrusted-target"), "{codes:?}");
        !codes.is_empty()
    };
    assert!(!is_refused("{{ ports['search'] | default(80) }}"));
    assert!(!is_refused("{% set port = ports.search | default(80) %}{{ port }}"));
    assert!(is_refused("{{ items | length }}"));
    assert!(is_refused("{% set port = items | length %}{{ port }}"));
    assert!(is_refused("{% for x in items %}{% if loop.last %}{{ loop.index }}{% endif %}{% endfor %}"));
    assert!(is_refused("{% for x in range(9) %}{{ x }}{% if x == n %}{% break %}{% endif %}{% endfor %}"));
}

#[test]
fn a_float_param_prints_as_a_float_whatever_it_is_given() {
    for group in [r#"when="j is number" { use b x=j }"#, r#"{ each item in="[3, 0.5][:1]"; use b x=item }"#] {
        let project = Project::new(&format!(
            r#"input j json trust=operator; block b text="{{{{ x }}}}" {{ param x float }}
            group g {group}; prompt p {{ user {{ use g }} }}"#
        ));
        assert_eq!(text(&project.assemble(json!({"j": 3})).unwrap()), "3.0", "{group}");
    }
}

#[test]
fn a_syntax_error_hides_no_other_mistake_of_its_template() {
    let template = "{{ a + }} {% if a && a %}{{ b }}{% endif %}{% for x in ) %}{{ x.y }}{% endfor %}{% set v = * %}{{ v }}{{ a | nope }}";
    let found = codes(&format!("input a int?; prompt p {{ user text={} }}", json!(template)));
    assert_eq!(found, ["template", "template", "unknown-name", "template", "template", "unknown-filter"]);
}

#[test]
fn a_plan_keeps_the_authors_names() {
    let project = Project::new(
        r#"prompt p { user text="{% for step in [1] %}{% set next = step + 1 %}{{ next }}{% endfor %}" }"#,
    );
    let plan: Value = serde_json::from_str(&promptplan::build(project.path()).unwrap()).unwrap();
    assert_eq!(plan["plan"]["templates"][0]["locals"], json!(["step", "next"]));
}

#[test]
fn the_deepest_template_that_compiles_loads_from_its_plan() {
    let nested = |inside: &str, depth| {
        format!("{}{inside}{}", "{% if on %}".repeat(depth), "{% endif %}".repeat(depth))
    };
    let project = |depth| {
        Project::new(r#"input on bool; prompt p { user template="a.j2" }"#)
            .with("a.j2", nested("{% include 'b.j2' %}", 60))
            .with("b.j2", nested("{% include 'c.j2' %}", 60))
            .with("c.j2", nested("{{ 1 }}", depth))
    };
    let engine =
        promptplan::Engine::builder_from_plan(promptplan::build(project(30).path()).unwrap()).load().unwrap();
    assert_eq!(text(&engine.assemble_blocking("p", json!({"on": true})).unwrap()), "1");
    assert!(project(31).errors()[0].message.contains("nest deeper"));
}

#[test]
fn a_syntax_error_is_one_error_however_long_its_tag_and_wherever_it_is() {
    for template in
        [format!("{{{{ a b '{}' }}}}", "x".repeat(70_000)), "{% set x | f(a=1 2) %}{% endset %}".into()]
    {
        assert_eq!(codes(&format!("prompt p {{ user text={} }}", json!(template))), ["template"]);
    }
}

#[test]
fn an_arguments_help_is_not_given_to_the_error_of_a_source_that_it_reads() {
    let project = Project::new(
        r#"model m api=anthropic id=x; source a string { ask q }; source z string { value "nosuchname" }
        block b tag=b text="{{ x }}" { param x string }; prompt q model=m { user { use b x="z" } }
        prompt p { user tag=a text="{{ a }}" }"#,
    );
    let errors = project.errors();
    assert!(errors[0].message.contains("nosuchname"), "{errors:?}");
    assert!(!format!("{errors:?}").contains("for the text itself"), "{errors:?}");
}

#[test]
fn a_local_in_a_branch_may_have_a_secrets_name() {
    let template = "{% if c %}{% set token = 1 %}{{ token }}{% endif %}";
    let kdl = format!("secret token env=T; input c bool; prompt p {{ user text={} }}", json!(template));
    assert!(!codes(&kdl).contains(&"secret".to_owned()), "{:?}", codes(&kdl));
}

#[test]
fn json_text_is_read_as_its_tree_would_be() {
    let project =
        Project::new(r#"input m map<string> trust=operator; prompt p { user text="{{ m | tojson }}" }"#);
    for (given, printed) in [
        (r#"{"b":1,"a":"x","b":"y"}"#, r#"{"b":"y","a":"x"}"#),
        (r#"{"$serde_json::private::Number":"7"}"#, r#"{"$serde_json::private::Number":"7"}"#),
    ] {
        let data = serde_json::value::RawValue::from_string(format!(r#"{{"m":{given}}}"#)).unwrap();
        let engine = promptplan::Engine::load(project.path()).unwrap();
        assert_eq!(text(&engine.assemble_blocking("p", data).unwrap()), printed);
    }
}
