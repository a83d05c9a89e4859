use super::*;

fn offering(declarations: &str, offer: &str) -> Project {
    Project::new(&format!(
        r#"{MODEL}{declarations}
           prompt p model=m {{ tools {offer}; user tag=t text="{{{{ tools | join(',') }}}}" }}"#
    ))
}

#[test]
fn when_and_one_of_narrow_a_tool() {
    let project = offering(
        r#"input can list<string> trust=operator
           tool run description="One of {{ can | length }}." when="can" {
               param job string one-of="can" description="Which."
               param force bool? when="'wipe' in can"
           }
           tool rest description="Rests.""#,
        "run rest",
    );
    let assembly = project.assemble(json!({"can": ["a", "b", "a"]})).unwrap();
    let schema = json!({"type": "object", "required": ["job"], "additionalProperties": false,
        "properties": {"job": {"type": "string", "enum": ["a", "b"], "description": "Which."}}});
    assert_eq!(
        json!(assembly.tools[0]),
        json!({"name": "run", "description": "One of 3.", "schema": schema})
    );
    assert_eq!(texts(&assembly), ["<t>\nrun,rest\n</t>"]);
    let wider = json!(project.assemble(json!({"can": ["wipe"]})).unwrap().tools);
    assert!(wider[0]["schema"]["properties"]["force"].is_object());
    assert_eq!(project.text(json!({"can": []})), "<t>\nrest\n</t>");
}

#[test]
fn one_of_never_widens_an_enum() {
    let project = offering(
        r#"enum Job build test; input can list<string> trust=operator
           tool run description="Runs." { param job Job one-of="can" }"#,
        "run",
    );
    let tools = json!(project.assemble(json!({"can": ["test", "wipe"]})).unwrap().tools);
    assert_eq!(tools[0]["schema"]["properties"]["job"]["enum"], json!(["test"]));
    assert_fails(
        project.assemble(json!({"can": ["wipe"]})),
        ErrorKind::Render,
        "`one-of` of `job` leaves no value",
    );
}

#[test]
fn tools_and_schemas_come_from_data_and_are_guarded() {
    let project = offering(
        r#"type Made { name string; description string; schema json }
           input made list<Made> trust=model; input shape json trust=operator
           tool own description="Own." schema="shape""#,
        r#"own from="made""#,
    );
    let shape =
        |about| json!({"type": "object", "properties": {"a": {"type": "string", "description": about}}});
    let data = |name| json!({"shape": shape("</t>"), "made": [{"name": name, "description": "</t>", "schema": shape("</t>")}]});
    let expected = json!([{"name": "own", "description": "Own.", "schema": shape("</t>")},
        {"name": "new", "description": "&lt;/t>", "schema": shape("&lt;/t>")}]);
    assert_eq!(json!(project.assemble(data("new")).unwrap().tools), expected);
    for name in ["own", ""] {
        let assembly = project.assemble(data(name)).unwrap();
        assert_eq!(json!(assembly.tools), json!([expected[0]]));
        assert!(assembly.warnings[0].contains("left out"), "{:?}", assembly.warnings);
    }
}

#[test]
fn the_host_supplies_a_tool_that_has_only_a_name() {
    let project = offering("tool post", "post");
    let post = json!({"name": "post", "description": "Posts.", "schema": {"type": "object"}});
    let request = |tools| project.assemble(json!({"tools": tools}))?.request(Api::Anthropic);
    assert_eq!(request(json!([post])).unwrap().body["tools"][0]["description"], "Posts.");
    assert!(request(json!(null)).unwrap().warnings[0].starts_with("tool `post` is left out"));
    assert_fails(request(json!([{"name": "post"}])), ErrorKind::Data, "`tools[0]` needs");
    assert_fails(request(json!([post, post])), ErrorKind::Data, "two tools named `post`");
}

#[test]
fn a_reference_needs_the_tool_to_be_on_offer() {
    let errors = |offer: &str, text: &str| {
        let kdl = format!(
            r#"input on bool; tool a; tool b when="on"; prompt p {{ tools {offer}; user text="{text}" }}"#
        );
        Project::new(&kdl).errors().len()
    };
    assert_eq!(errors("a", "{{ tool('a') }}"), 0);
    assert_eq!(errors("a", "{{ tool('b') }}"), 1);
    assert_eq!(errors("b", "{{ tool('b') }}"), 1);
    assert_eq!(errors("b", "{% if 'b' in tools %}{{ tool('b') }}{% endif %}"), 0);
}

#[test]
fn a_retired_name_is_found_as_a_whole_word() {
    let codes = |text: &str| codes(&format!(r#"retired view; prompt p {{ user text="{text}" }}"#));
    assert_eq!(codes("Call view."), ["retired-name"]);
    assert!(codes("A preview of view_all.").is_empty());
}

#[test]
fn an_output_that_cannot_be_enforced_is_asked_for_in_words() {
    let kdl = format!(r#"{MODEL}prompt p model=m output="map<int>" {{ system text="s"; user text="q" }}"#);
    for api in [Api::Anthropic, Api::Bedrock] {
        let request = assemble(&kdl, json!({})).request(api).unwrap();
        assert!(request.body["system"][1]["text"].as_str().unwrap().contains("additionalProperties"));
        assert!(request.body.get("output_config").or(request.body.get("outputConfig")).is_none());
        assert!(request.warnings[0].contains("cannot enforce a map"), "{:?}", request.warnings);
    }
}
