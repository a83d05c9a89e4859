//! Strictness, names, deferred loading, a provider's own tools and `tool-choice`.

use promptplan::Request;

use super::*;

const TOOLS: &str = r#"
    type Listed { name string; description string?; inputSchema json }
    input listed list<Listed> trust=model default="[]"
    tool read description="Reads." { param path string }
"#;

fn request(api: Api, id: &str, kdl: &str, data: Value) -> Result<Request, Error> {
    let model = format!("model m api={} id=\"{id}\" max-output-tokens=9", api.name());
    Project::new(&format!("{model}{TOOLS}{kdl}")).assemble(data)?.request(api)
}

fn listed(tools: &[(&str, Value)]) -> Value {
    json!({"listed": Vec::from_iter(tools.iter().map(|(name, schema)| json!({"name": name, "inputSchema": schema})))})
}

#[test]
fn a_tool_is_strict_only_where_that_changes_nothing_that_it_accepts() {
    let open = json!({"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"]});
    let mut closed = open.clone();
    closed["additionalProperties"] = false.into();
    let strictness = |setting| {
        let kdl = format!("prompt p model=m {{ tools read from=listed {setting}; user text=q }}");
        let data = listed(&[("open", open.clone()), ("closed", closed.clone())]);
        let tools = request(Api::OpenaiResponses, "gpt-5.5", &kdl, data).unwrap().body["tools"].take();
        [0, 1, 2].map(|index| tools[index]["strict"].as_bool().unwrap())
    };
    assert_eq!(strictness(""), [true, false, true]);
    assert_eq!(strictness("strict=#false"), [false; 3]);
    assert_eq!(strictness("strict=#true"), [true; 3]);
}

#[test]
fn an_unusable_tool_is_left_out_if_it_is_data_and_an_error_if_it_is_declared() {
    let bad = json!({"type": "object", "properties": {"a": {"$ref": "#/$defs/gone"}}});
    let kdl = "prompt p model=m { tools read from=listed; user text=q }";
    for api in APIS {
        let request = request(api, "x", kdl, listed(&[("bad", bad.clone()), ("good", json!({}))])).unwrap();
        let sent = request.body.to_string();
        assert!(
            sent.contains("\"good\"") && sent.contains("\"read\"") && !sent.contains("\"bad\""),
            "{sent}"
        );
        assert!(request.warnings[0].starts_with("tool `bad` is left out: its schema refers to"));
    }
    let kdl = "input shape json trust=operator; tool own description=O schema=shape
               prompt p model=m { tools own; user text=q }";
    assert_fails(
        request(Api::Gemini, "x", kdl, json!({"shape": bad})),
        ErrorKind::Target,
        "tool `own`: its schema",
    );
}

#[test]
fn a_name_that_an_api_rejects_is_mapped_in_tools_calls_and_the_choice() {
    let kdl = r#"input h messages trust=user
                 prompt p model=m tool-choice="repo.read" { tools from=listed; history h }"#;
    let mut data = listed(&[("repo.read", json!({})), ("repo_read", json!({})), ("repo/read", json!({}))]);
    let [mut call, result] = exchange("a", "r");
    call["content"][0]["name"] = "repo.read".into();
    data["h"] = json!([user("q"), call, result]);
    let Request { body, tool_names, .. } = request(Api::Anthropic, "claude-haiku-4-5", kdl, data).unwrap();
    let own = |name: &Value| tool_names.get(name.as_str().unwrap()).map(String::as_str);
    assert_eq!(
        [0, 1, 2].map(|index| own(&body["tools"][index]["name"])),
        [Some("repo.read"), None, Some("repo/read")]
    );
    assert_eq!(own(&body["messages"][1]["content"][0]["name"]), Some("repo.read"));
    assert_eq!(own(&body["tool_choice"]["name"]), Some("repo.read"));
}

#[test]
fn a_providers_own_tool_and_deferred_tools() {
    let kdl = r#"
        tool search {
            provider anthropic type=tool_search_tool_bm25_20251119 name=tool_search_tool_bm25
            provider openai-responses type=tool_search
        }
        prompt p model=m { tools search; tools read defer=#true; user text=q }"#;
    let tools =
        |api, id| request(api, id, kdl, json!({})).map(|mut sent| (sent.body["tools"].take(), sent.warnings));
    let (sent, _) = tools(Api::Anthropic, "claude-opus-5-5").unwrap();
    assert_eq!(sent[0], json!({"type": "tool_search_tool_bm25_20251119", "name": "tool_search_tool_bm25"}));
    assert_eq!(sent[1]["defer_loading"], true);
    let (sent, _) = tools(Api::OpenaiResponses, "gpt-5.5").unwrap();
    assert_eq!((&sent[0], &sent[1]["defer_loading"]), (&json!({"type": "tool_search"}), &json!(true)));

    let (sent, warnings) = tools(Api::OpenaiResponses, "gpt-4.1").unwrap();
    assert!(sent[1].get("defer_loading").is_none() && warnings[0].contains("loaded from the start"));
    assert_fails(tools(Api::Gemini, "gemini-3.5-flash"), ErrorKind::Target, "give it `provider gemini …`");
}

#[test]
fn no_key_of_a_hosts_tool_is_dropped_silently() {
    let kdl = "tool web; tool post; prompt p model=m { tools web post; user text=q }";
    let web = json!({"name": "web", "type": "web_search_20250305", "max_uses": 2});
    let post = json!({"name": "post", "description": "Posts.", "input_schema": {"type": "object"}, "colour": "red",
        "provider": {"anthropic": {"input_examples": [{}]}}});
    let request = request(Api::Anthropic, "claude-opus-5-5", kdl, json!({"tools": [web, post]})).unwrap();
    assert_eq!(
        (&request.body["tools"][0], &request.body["tools"][1]["input_examples"]),
        (&web, &json!([{}]))
    );

    let assembly = Project::new(&format!("{MODEL}{kdl}")).assemble(json!({"tools": [post]})).unwrap();
    assert!(assembly.warnings.iter().any(|warning| warning.contains("`post` is sent without its `colour`")));
}

#[test]
fn tool_choice_is_written_for_each_api() {
    let kdl = |choice| format!("prompt p model=m tool-choice={choice} {{ tools read; user text=q }}");
    let expected = [
        ("/tool_choice", json!({"type": "any"}), json!({"type": "tool", "name": "read"})),
        ("/tool_choice", json!("required"), json!({"type": "function", "function": {"name": "read"}})),
        ("/tool_choice", json!("required"), json!({"type": "function", "name": "read"})),
        (
            "/toolConfig/functionCallingConfig",
            json!({"mode": "ANY"}),
            json!({"mode": "ANY", "allowedFunctionNames": ["read"]}),
        ),
        ("/toolConfig/toolChoice", json!({"any": {}}), json!({"tool": {"name": "read"}})),
    ];
    for (api, (pointer, any, named)) in APIS.into_iter().zip(expected) {
        let written =
            |choice| request(api, "x", &kdl(choice), json!({})).unwrap().body.pointer(pointer).cloned();
        assert_eq!((written("required"), written("read")), (Some(any), Some(named)));
    }
    assert_fails(
        request(Api::Anthropic, "claude-opus-5-5", &kdl("read"), json!({})),
        ErrorKind::Target,
        "claude-opus-5-5",
    );
    assert_eq!(codes(&format!("{MODEL}{TOOLS}{}", kdl("raed")))[0], "invalid-value");
}

#[test]
fn a_listed_tool_cannot_take_the_name_of_a_providers_own() {
    let kdl = "tool web { provider anthropic type=web_search_20250305 name=web_search }
               prompt p model=m { tools web from=listed; user text=q }";
    let request = request(Api::Anthropic, "x", kdl, listed(&[("web_search", json!({}))])).unwrap();
    assert_eq!(request.body["tools"], json!([{"type": "web_search_20250305", "name": "web_search"}]));
    assert!(request.warnings[0].starts_with("tool `web_search` is left out"));
}

#[test]
fn geminis_own_tools_are_neither_forced_nor_before_version_3_combined() {
    let sent = |id, settings, tools| {
        let kdl = format!(
            "tool web {{ provider gemini #\"{{\"googleSearch\": {{}}}}\"# }}
             prompt p model=m {settings} {{ tools {tools}; user text=q }}"
        );
        request(Api::Gemini, id, &kdl, json!({}))
    };
    assert_fails(
        sent("gemini-3.5-flash", "tool-choice=web", "web"),
        ErrorKind::Target,
        "cannot make a model call",
    );
    assert_fails(
        sent("gemini-2.5-flash", "", "web read"),
        ErrorKind::Target,
        "no tool of its own beside others",
    );
    assert!(sent("gemini-3.5-flash", "", "web read").is_ok());
    let typed = sent("gemini-2.5-flash", "output=int", "read").unwrap().body;
    assert!(typed["systemInstruction"].to_string().contains("JSON Schema"), "{typed}");
}
